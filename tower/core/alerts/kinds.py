"""What needs the operator. Alerts are derived, so each goes away with its cause."""

from collections.abc import Iterator
from typing import Annotated, Literal, get_args

from msgspec import Struct

from tower.core.conflicts import Conflict
from tower.core.events import QuestionAsked
from tower.core.export_policy import PSEUDONYMIZED, WITHHELD, ExportContext, ExportPolicy, Public
from tower.core.gate.quotas import PROBE, Quotas
from tower.core.states import Status
from tower.core.text import age, count, line, listing, relative
from tower.core.thread import Thread
from tower.core.tree import Tree
from tower.core.verdicts import Verdict

Kind = Literal[
    "asking", "unreachable", "unguarded", "low_disk", "budget", "conflict", "quota", "log_growth", "loop", "rate_limit",
    "no_answer", "orphan", "silent", "unreadable",
]  # fmt: skip
URGENCY: tuple[Kind, ...] = get_args(Kind)


def _export_message(message: str, alert: "Alert", context: ExportContext) -> str:
    """A message can quote a title, a question or a command. One on a quota holds only the provider's words."""
    return message if alert.kind == "quota" else f"{alert.kind.replace('_', ' ')} {WITHHELD}"


class Alert(Struct, frozen=True):
    kind: Kind
    thread: Public | None
    message: Annotated[str, ExportPolicy(_export_message)]
    at: float
    answerable: bool = False
    scope: Public = ""
    """Of a conflict: the smallest target that covers all its threads."""
    lost_from: Public = ""
    """Of an overwrite: the file."""
    host: str = ""
    about: Annotated[str, PSEUDONYMIZED] = ""
    """What tells it from others of its kind, if its thread does not."""


def of_thread(
    thread: Thread, status: Status, verdicts: tuple[Verdict, ...], question: QuestionAsked | None
) -> Iterator[Alert]:
    """`question` is one that tower can answer."""
    if status.state == "asking":
        yield Alert("asking", thread.id, status.reason, status.since, question is not None, about=status.reason)
    if thread.parent and status.state == "done" and "no_answer" in verdicts:
        yield Alert("no_answer", thread.id, "ended without a final answer", status.since)
    for log in thread.logs.values():
        # A line without its end is only damage once nothing is writing it any more.
        broken = log.broken + (log.torn and not thread.in_turn and thread.process is None)
        if log.error or broken:
            cause = log.error or f"{count(broken, 'broken line')} skipped"
            yield Alert("unreadable", thread.id, line(f"{cause}: {log.path}", 400), thread.born)


def of_setback(thread: Thread, quotas: Quotas, enforced: bool, now: float) -> Iterator[Alert]:
    """`enforced` says that the thread's runtime obeys the gate, so that a hold on its provider is real."""
    setback = thread.retry if thread.in_turn else thread.ending
    outage = next((outage for outage in quotas.outages(now) if outage.thread == thread.id), None)
    if outage and enforced:
        resets = f"resets in {age(outage.resets_at - now)}" if outage.resets_at else f"tried every {age(PROBE)}"
        words = f"{outage.order.label} is held, {resets}: {line(outage.error, 400)}"
        yield Alert("quota", thread.id, words, outage.order.placed_at, answerable=True)
    elif setback and setback.trouble:
        resets_at = setback.resets_at or quotas.reset_of(thread.provider or "", setback.at) or 0
        resets = f", resets in {age(resets_at - now)}" if setback.trouble == "quota" and resets_at > now else ""
        verb = "retrying" if setback is thread.retry else "failed"
        yield Alert(setback.trouble, thread.id, f"{verb}{resets}: {line(setback.error, 400)}", setback.at)


def of_versions(threads: list[Thread]) -> Iterator[Alert]:
    """One for each version, however many threads it wrote."""
    newest_first = sorted(threads, key=lambda thread: (thread.born, thread.id), reverse=True)
    found = {log.caveat: thread for thread in newest_first for log in thread.logs.values() if log.caveat}
    return (Alert("unreadable", thread.id, caveat, thread.born) for caveat, thread in found.items())


def of_conflict(conflict: Conflict, tree: Tree) -> Alert:
    writers = [tree.threads[thread] for thread in conflict.threads]
    shown = relative(conflict.path, writers[0].cwd)
    names = listing([writer.name for writer in writers])
    lineages = [set(tree.lineage(writer)) for writer in writers]
    common = next((above.id for above in tree.lineage(writers[0]) if all(above in other for other in lineages)), "all")
    lost_from = conflict.path if conflict.kind == "overwrite" else ""
    words = line(f"{conflict.kind} of {shown} by {names}", 400)
    return Alert("conflict", writers[-1].id, words, conflict.at, scope=common, lost_from=lost_from, about=conflict.path)


def by_urgency(alert: Alert) -> tuple[int, float, str]:
    return URGENCY.index(alert.kind), alert.at, alert.thread or ""
