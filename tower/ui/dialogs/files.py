"""The files dialog lists who wrote which file, with the conflicts first."""

from typing import NamedTuple

from rich.text import Text

from tower.core.text import line, listing, relative
from tower.core.view.types import Row, View
from tower.ui.cells import fit
from tower.ui.theme.styles import fg

_MAX_FILES = 500
"""This limits the files without a conflict. Every conflict is listed."""
_KIND_WIDTH = 10
_WRITERS_OFFSET_CELLS = 38


class Write(NamedTuple):
    """A Write identifies an entry of the list: the file, and the thread that choosing the entry goes to."""

    path: str
    thread: str


def entries(view: View) -> list[tuple[Write, Text]]:
    writers = _writers_by_file(view)
    found = []
    for conflict in view.overview.conflicts:
        labels = writers.pop((conflict.host, conflict.path), {})
        rows = [view.rows[thread] for thread in conflict.threads if thread in view.rows]
        parties = [labels.get(row.id, f"{row.label} (in its worktree)") for row in rows]
        found.append(_entry(conflict.path, rows[-1], conflict.kind, parties))
    for (_, path), labels in sorted(writers.items())[:_MAX_FILES]:
        first_writer = view.rows[next(iter(labels))]
        found.append(_entry(path, first_writer, "", list(labels.values())))
    return found


def _writers_by_file(view: View) -> dict[tuple[str, str], dict[str, str]]:
    """Maps each host and path to the labels of the file's writers, by their ids."""
    writers: dict[tuple[str, str], dict[str, str]] = {}
    for row in view.rows.values():
        for file in row.files:
            label = f"{row.label} (inferred)" if file.inferred else row.label
            writers.setdefault((row.host, file.path), {})[row.id] = label
    return writers


def _entry(path: str, writer: Row, conflict_kind: str, labels: list[str]) -> tuple[Write, Text]:
    name = relative(path, writer.cwd)
    if writer.host:
        name = f"{writer.host}:{name}"
    kind = fit(conflict_kind, _KIND_WIDTH, fg("danger", bold=True))
    text = Text.assemble(kind, (line(name), "bold" if conflict_kind else ""))
    text.pad_right(max(0, _WRITERS_OFFSET_CELLS - text.cell_len))
    text.append(f"  {line(listing(labels, 12), 400)}", fg("text" if conflict_kind else "faint"))
    return Write(path, writer.id), text
