"""This module sums a swarm up for the list of past swarms."""

from collections.abc import Container

from msgspec import Struct

from tower.core.states import ENDED, State
from tower.core.text import line, relative
from tower.core.verdicts import WORDS, Verdict
from tower.core.view.totals import Branch, Outline
from tower.core.view.types import Row, View

_MAX_LISTED_FILES = 8


class Figures(Struct, frozen=True, omit_defaults=True):
    """Figures are the totals and the outcome of a swarm."""

    tokens: int
    cost: float | None
    partly_priced: bool
    conflicts: int
    state: State = "done"
    verdict: Verdict | None = None
    """This is the worst verdict on any of its threads."""
    files: int = 0


class Summary(Struct, frozen=True, omit_defaults=True):
    """A Summary is one line in the list of past swarms, with its preview. Its texts are those of the root."""

    id: str
    runtime: str
    label: str
    cwd: str
    start: float
    end: float
    threads: int
    figures: Figures
    logs_gone: bool = False
    host: str = ""
    title: str = ""
    branch: str = ""
    model: str = ""
    first_prompt: str = ""
    last_prompt: str = ""
    """This is empty if there was only one."""
    answer: str = ""
    """This is the last answer, or else the error with which the last turn ended."""
    files: tuple[str, ...] = ()
    """These are the first few of the files that were written."""
    descendants: tuple[str, ...] = ()


def summarize(view: View, with_logs: Container[str]) -> list[Summary]:
    """Sums up each swarm in a view. `with_logs` holds the threads that are known from logs, and not only recorded."""
    return [_summary(root, with_logs) for root in Outline(view).roots]


def _summary(root: Branch, with_logs: Container[str]) -> Summary:
    top = root.row
    rows = [branch.row for branch in root.walk()]
    files = list(dict.fromkeys(file.path for row in rows for file in row.files))
    verdict = _worst_verdict(rows) if top.state in ENDED else None
    return Summary(
        top.id,
        top.runtime,
        top.label,
        top.cwd,
        start=top.born,
        end=max(row.active_at for row in rows),
        threads=len(rows),
        figures=Figures(
            root.tokens, root.cost, root.partly_priced, len(root.conflicts_below), top.state, verdict, len(files)
        ),
        logs_gone=not any(row.id in with_logs for row in rows),
        title=line(top.title),
        branch=line(top.branch),
        model=line(top.model or ""),
        first_prompt=top.first_prompt or top.prompt,
        last_prompt=top.prompt if top.first_prompt else "",
        answer=top.answer,
        files=tuple(line(relative(path, top.cwd)) for path in files[:_MAX_LISTED_FILES]),
        descendants=tuple(row.id for row in rows[1:]),
    )


def _worst_verdict(rows: list[Row]) -> Verdict | None:
    """What the operator has ruled on the root stands for the whole swarm, and on a child for that child alone."""
    found = set(rows[0].verdicts)
    found.update(verdict for row in rows for verdict in row.verdicts if verdict not in ("accepted", "reverted"))
    if any(row.files for row in rows):
        found.discard("no_changes")
    return next((verdict for verdict in WORDS if verdict in found), None)
