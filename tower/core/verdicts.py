"""A verdict is what the evidence says of the work of a thread that has ended. The thread's own words never count."""

from typing import Literal, NamedTuple

from tower.core.events import CUT_OFF
from tower.core.thread import Thread

Verdict = Literal[
    "reverted", "accepted", "cut_off", "overwritten", "write_refused", "tests_failed", "unfinished", "no_answer",
    "untested", "uncommitted", "tested", "no_changes",
]  # fmt: skip
WORDS: dict[Verdict, str] = {
    "reverted": "reverted",
    "accepted": "accepted",
    "cut_off": CUT_OFF,
    "overwritten": "overwritten",
    "write_refused": "a write was refused",
    "tests_failed": "tests failed",
    "unfinished": "unfinished",
    "no_answer": "no answer",
    "untested": "no test since its last edit",
    "uncommitted": "uncommitted",
    "tested": "tests passed",
    "no_changes": "no changes",
}
GRAVE: frozenset[Verdict] = frozenset({"cut_off", "overwritten", "write_refused", "tests_failed", "no_answer"})
"""These verdicts mean that the work needs the operator's attention."""
FLAWS: tuple[Verdict, ...] = ("cut_off", "overwritten", "tests_failed", "no_answer", "untested", "uncommitted")
"""These verdicts find fault with the work, and the worst comes first."""


class Ruling(NamedTuple):
    """A Ruling is what the operator did about a thread's work, or about a file's lost lines."""

    kind: Literal["accept", "revert", "recover"]
    at: float


def file_subject(thread: str, path: str) -> str:
    """Returns the subject of a ruling on one thread's change to one file."""
    return f"{thread}\0{path}"


def verdicts(thread: Thread, state: str, lost_a_write: bool, ruling: Ruling | None) -> tuple[Verdict, ...]:
    """Returns all the verdicts that apply, worst first.

    `lost_a_write` is what the logs say, and counts only where the disk could not be asked.
    """
    if not thread.lives:
        return ()
    if ruling and ruling.at >= thread.active_at:
        return ("accepted",) if ruling.kind == "accept" else ("reverted",)
    ending = thread.logged_ending
    # An open session also counts as done after an interrupted turn.
    finished = state == "done" and not (ending and ending.outcome == "killed")
    check = thread.check
    inspection = thread.inspection
    passed = check is not None and check.exit_code == 0 and check.at >= thread.edited_at
    failed = check is not None and bool(check.exit_code)
    cut_off = ending is not None and ending.reason == CUT_OFF
    overwritten = lost_a_write
    if inspection is not None and inspection.intact is not None:
        overwritten = not inspection.intact
    owes_answer = not (thread.is_planned or thread.is_program)
    applies: dict[Verdict, bool] = {
        "cut_off": cut_off,
        "overwritten": overwritten,
        "write_refused": bool(thread.refused_writes),
        "tests_failed": failed,
        "unfinished": not finished and not cut_off,
        "no_answer": finished and ending is not None and ending.answer == "" and owes_answer,
        "untested": bool(thread.files) and not (passed or failed),
        "uncommitted": inspection is not None and inspection.uncommitted,
        "tested": passed,
        "no_changes": not thread.files and not thread.is_planned,
    }
    return tuple(verdict for verdict in applies if applies[verdict])


def in_words(found: tuple[Verdict, ...]) -> str:
    """Words the verdicts for a row of the tree.

    Two are left out: the row's state already says `unfinished`, and its files include its children's changes.
    """
    return ", ".join(WORDS[verdict] for verdict in found if verdict not in ("unfinished", "no_changes"))
