"""This module raises the alerts on a single thread: questions, errors, damaged logs and conflicts."""

from collections.abc import Iterator, Mapping, Sequence

from tower.core import events as ev
from tower.core.alerts.kinds import Alert
from tower.core.conflicts import Conflict
from tower.core.gate_status import QUOTA_PROBE_INTERVAL_S, Outage, subscription_resets_at
from tower.core.states import Status
from tower.core.text import age, count, file_name, line, listing, relative
from tower.core.thread import Thread
from tower.core.tree import Tree
from tower.core.verdicts import Verdict

_MAX_TOPIC_CHARS = 20


def of_thread(thread: Thread, status: Status, verdicts: tuple[Verdict, ...], is_answerable: bool) -> Iterator[Alert]:
    if status.state == "asking":
        yield Alert("asking", thread.id, status.reason, status.since, is_answerable, about=status.reason)
    if thread.parent and status.state == "done" and "no_answer" in verdicts:
        yield Alert("no_answer", thread.id, "ended without a final answer", status.since)
    if thread.is_planned and status.state in ("done", "failed"):
        yield from _of_plan(thread, status)
    if "write_refused" in verdicts:
        paths = listing([file_name(relative(write.path, thread.cwd)) for write in thread.refused_writes])
        yield Alert("write_refused", thread.id, line(f"ended after protect refused its write to {paths}"), status.since)
    for log in thread.logs.values():
        broken = log.broken
        # A line without its end counts as damage only once nothing is writing it any more.
        if log.torn and not thread.in_turn and thread.process is None:
            broken += 1
        if log.error or broken:
            cause = log.error or f"{count(broken, 'broken line')} skipped"
            yield Alert("unreadable", thread.id, line(f"{cause}: {log.path}", 400), thread.born)


def _of_plan(thread: Thread, status: Status) -> Iterator[Alert]:
    """A run that was interrupted raises nothing, since whoever did that knows."""
    if thread.planned_wave and status.state == "failed":
        yield Alert("task_failed", thread.id, status.reason, status.since)
    elif not thread.planned_wave and not status.reason.startswith(ev.INTERRUPTED):
        words = "every task of this run is done" if status.state == "done" else status.reason
        yield Alert("plan_ended", thread.id, f"the plan has ended; {words}", status.since)


def of_finished_turn(thread: Thread, status: Status) -> Iterator[Alert]:
    """This is for a session that waits for its user. One who has just interrupted it need not be called."""
    ending = thread.ending
    # A provider's refusal has an alert of its own.
    if ending and ending.outcome != "killed" and not ending.trouble:
        words = status.reason if status.state == "done" else f"{status.state}: {status.reason}"
        yield Alert("turn", thread.id, line(words, 400), ending.at, about=f"turn of {ending.at}")


def of_outage(outage: Outage, now: float) -> Alert:
    if outage.resets_at:
        prospect = f"resets in {age(outage.resets_at - now)}"
    else:
        prospect = f"tried every {age(QUOTA_PROBE_INTERVAL_S)}"
    words = f"{outage.order.label} is held, {prospect}: {line(outage.error, 400)}"
    if outage.thread:
        return Alert("quota", outage.thread, words, outage.order.placed_at, answerable=True)
    return Alert("quota", None, words, outage.order.placed_at, about=outage.ref)


def of_provider_error(
    thread: Thread, enforced_outages: Sequence[Outage], subscription_usage: Mapping[str, ev.PlanUsed], now: float
) -> Iterator[Alert]:
    """An outage is enforced if the thread's runtime obeys the gate, so that the hold on its provider is real."""
    outage = next((outage for outage in enforced_outages if outage.thread == thread.id), None)
    if outage:
        yield of_outage(outage, now)
        return
    error = thread.retry if thread.in_turn else thread.ending
    if error and error.trouble:
        usage = subscription_usage.get((thread.provider or "").casefold())
        resets_at = error.resets_at or subscription_resets_at(usage, error.at) or 0
        resets = f", resets in {age(resets_at - now)}" if error.trouble == "quota" and resets_at > now else ""
        verb = "retrying" if error is thread.retry else "failed"
        yield Alert(error.trouble, thread.id, f"{verb}{resets}: {line(error.error, 400)}", error.at)


def of_versions(threads: list[Thread]) -> Iterator[Alert]:
    """Raises one alert for each unknown version of a runtime, on the oldest thread that it wrote."""
    newest_first = sorted(threads, key=lambda thread: (thread.born, thread.id), reverse=True)
    oldest = {log.caveat: thread for thread in newest_first for log in thread.logs.values() if log.caveat}
    return (Alert("unreadable", thread.id, caveat, thread.born) for caveat, thread in oldest.items())


def of_conflict(conflict: Conflict, tree: Tree) -> Alert:
    writers = [tree.threads[name] for name in conflict.threads if name in tree.threads]
    path = file_name(relative(conflict.path, writers[0].cwd))
    what = f"your edit in {path}" if conflict.lost_own_edit else path
    words = line(f"{conflict.kind} of {what} by {listing(party_names(conflict, tree))}", 400)
    return Alert(
        "conflict",
        writers[-1].id,
        words,
        conflict.at,
        scope=_smallest_target(writers, tree),
        lost_from=conflict.path if conflict.kind == "overwrite" else "",
        about=conflict.path,
    )


def party_names(conflict: Conflict, tree: Tree) -> list[str]:
    """Sessions in one folder have the same name, so across sessions each name comes with more that tells them apart."""
    threads = [tree.threads.get(name) for name in conflict.threads]
    sessions = {tree.session(thread).id if thread else None for thread in threads}
    names = []
    for name, thread in zip(conflict.threads, threads, strict=True):
        if thread is None:
            names.append(tree.writes.noted_name(name))
        elif len(sessions) == 1:
            names.append(thread.name)
        else:
            session = tree.session(thread)
            topic = line(session.task, _MAX_TOPIC_CHARS)
            names.append(f'{thread.name} "{topic}" ({name[-8:]})' if topic else f"{thread.name} ({name[-8:]})")
    return names


def _smallest_target(threads: list[Thread], tree: Tree) -> str:
    lineages = [set(tree.lineage(thread)) for thread in threads]
    for ancestor in tree.lineage(threads[0]):
        if all(ancestor in lineage for lineage in lineages):
            return ancestor.id
    return "all"
