"""The files view: who wrote what, conflicts first."""

from rich.text import Text

from tower.core.text import line, listing, relative
from tower.core.view.types import Row, View
from tower.ui.cells import fit
from tower.ui.theme.styles import ink

_MOST = 500


def entries(view: View) -> list[tuple[tuple[str, str], Text]]:
    """Each is keyed by the path and the writer to go to."""
    writers: dict[tuple[str, str], dict[str, str]] = {}
    for row in view.rows.values():
        for file in row.files:
            writers.setdefault((row.host, file.path), {})[row.id] = row.label + (" (inferred)" if file.inferred else "")
    found = []
    for conflict in view.overview.conflicts:
        names = writers.pop((conflict.host, conflict.path), {})
        rows = [view.rows[t] for t in conflict.threads if t in view.rows]
        parties = [names.get(row.id, f"{row.label} (in its worktree)") for row in rows]
        found.append(_entry(conflict.path, rows[-1], conflict.kind, parties))
    found += [
        _entry(path, view.rows[next(iter(n))], "", list(n.values())) for (_, path), n in sorted(writers.items())[:_MOST]
    ]
    return found


def _entry(path: str, writer: Row, kind: str, names: list[str]) -> tuple[tuple[str, str], Text]:
    name = line(f"{writer.host}:" * bool(writer.host) + relative(path, writer.cwd))
    text = Text.assemble(fit(kind, 10, ink("danger", True)), (name, "bold" if kind else ""))
    text.pad_right(max(0, 38 - text.cell_len))
    return (path, writer.id), text.append(f"  {line(listing(names, 12), 400)}", ink("text" if kind else "faint"))
