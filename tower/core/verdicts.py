"""What the evidence says of a thread that has ended. Its own words are never part of that."""

from typing import Literal, NamedTuple

from tower.core.events import CUT_OFF
from tower.core.thread import Thread

Verdict = Literal[
    "reverted", "accepted", "cut_off", "overwritten", "tests_failed", "unfinished", "no_answer", "untested",
    "uncommitted", "tested", "no_changes",
]  # fmt: skip
WORDS: dict[Verdict, str] = {
    "reverted": "reverted",
    "accepted": "accepted",
    "cut_off": CUT_OFF,
    "overwritten": "overwritten",
    "tests_failed": "tests failed",
    "unfinished": "unfinished",
    "no_answer": "no answer",
    "untested": "no test since its last edit",
    "uncommitted": "uncommitted",
    "tested": "tests passed",
    "no_changes": "no changes",
}
GRAVE: frozenset[Verdict] = frozenset({"cut_off", "overwritten", "tests_failed", "no_answer"})


class Ruling(NamedTuple):
    """What the operator did about a thread's work, or about a file's lost lines."""

    kind: Literal["accept", "revert", "recover"]
    at: float


def verdicts(thread: Thread, state: str, lost_a_write: bool, ruling: Ruling | None) -> tuple[Verdict, ...]:
    """All that apply, worst first. `lost_a_write` is by the logs, and counts only where the disk could not be asked."""
    if not thread.lives:
        return ()
    finished = state == "done"
    if ruling and ruling.at >= thread.active_at:
        return ("accepted",) if ruling.kind == "accept" else ("reverted",)
    ending, check, found = thread.logged_ending, thread.check, thread.inspection
    passed = check is not None and check.exit_code == 0 and check.at >= thread.edited_at
    failed = check is not None and bool(check.exit_code)
    cut_off = ending is not None and ending.reason == CUT_OFF
    holds: dict[Verdict, bool] = {
        "cut_off": cut_off,
        "overwritten": lost_a_write if found is None or found.intact is None else not found.intact,
        "tests_failed": failed,
        "unfinished": not finished and not cut_off,
        "no_answer": finished and ending is not None and ending.answer == "" and not thread.is_planned,
        "untested": bool(thread.files) and not (passed or failed),
        "uncommitted": found is not None and found.uncommitted,
        "tested": passed,
        "no_changes": not thread.files and not thread.is_planned,
    }
    return tuple(verdict for verdict, true in holds.items() if true)


def in_words(found: tuple[Verdict, ...]) -> str:
    """For a row of the tree, whose state already says that it is unfinished, and whose files include its children's."""
    return ", ".join(WORDS[verdict] for verdict in found if verdict not in ("unfinished", "no_changes"))
