"""This module sums up all runs of a plan: from their journals, from their agents' logs, and from the plan's branch."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from tower.archive import Archive, timeline_of
from tower.core import events as ev
from tower.core.alerts.runaway import Thresholds
from tower.core.errors import TowerError
from tower.core.orders.targets import UnknownTarget
from tower.core.replay.gate_log import Governed
from tower.core.replay.timeline import Timeline
from tower.core.text import line
from tower.core.view.types import OrderStatus
from tower.journals.journal import JournalEntry
from tower.plans.task_work import PastRun, TaskWork
from tower.system.repository import Diffstat


@dataclass
class Spent:
    """Spent is what some agents have used. The cost leaves out the tokens that have no known price."""

    tokens: ev.Tokens = field(default_factory=ev.Tokens)
    cost: float = 0.0
    is_partly_priced: bool = False

    def __add__(self, other: "Spent") -> "Spent":
        is_partly_priced = self.is_partly_priced or other.is_partly_priced
        return Spent(self.tokens + other.tokens, self.cost + other.cost, is_partly_priced)


@dataclass
class TaskSummary:
    """A TaskSummary is one task over all runs of its plan."""

    name: str
    state: str = "queued"
    cause: str = ""
    output: str = ""
    attempts: int = 0
    """A start that the provider refused is not counted."""
    seconds: float = 0.0
    spent: Spent = field(default_factory=Spent)
    diffstat: Diffstat | None = None
    is_unchanged: bool = False


@dataclass
class Refusals:
    """Refusals are all the requests that one provider turned down with the same kind of error."""

    provider: str
    trouble: ev.Trouble
    words: str
    first_at: float
    last_at: float
    count: int = 0
    tasks: list[str] = field(default_factory=list)


class LimitChange(NamedTuple):
    """A LimitChange is an order that was given, lifted or moved while the plan ran."""

    at: float
    words: str


class PlanReport:
    """A PlanReport gathers the figures of a plan, one run after the other."""

    def __init__(self, names: list[str]) -> None:
        """`names` are the plan's tasks. One that has since been taken out of the file is added when a run names it."""
        self.tasks = {name: TaskSummary(name) for name in names}
        self.refusals: dict[tuple[str, ev.Trouble], Refusals] = {}
        self.limit_changes: list[LimitChange] = []

    @property
    def spent(self) -> Spent:
        return sum((task.spent for task in self.tasks.values()), Spent())

    async def add_run(self, run: PastRun, archive: Archive) -> None:
        self._add_journal(run)
        # A journal that has just begun may not be known as a swarm yet, and then has spent nothing.
        with suppress(UnknownTarget):
            events = await archive.recording(run.header.thread)
            self._add_agents(run, events, await timeline_of(events, Thresholds()))

    def add_work(self, work: TaskWork) -> None:
        """Corrects a task's last outcome by the plan's branch, which has the final word."""
        task = self.tasks[work.name]
        task.diffstat = work.diffstat()
        if work.is_done:
            task.state = "done"
            task.is_unchanged = work.record.is_unchanged and not work.record.commits
            task.cause = work.record.mark or ("changed nothing" if task.is_unchanged else "")
            task.output = ""
        elif work.record.state == "dropped":
            task.state = "dropped"
            task.cause = task.cause if task.output else ""
        elif task.state == "done":
            task.state = "queued"
            task.cause = "its work is no longer on the plan's branch"

    def _add_journal(self, run: PastRun) -> None:
        for thread, name in run.names.items():
            task = self.tasks.setdefault(name, TaskSummary(name))
            own = [entry for entry in run.entries if entry.thread == thread]
            if started := next((entry for entry in own if entry.type == "start"), None):
                task.seconds += own[-1].at - started.at
            task.attempts += sum(entry.type == "step" and entry.call.startswith("work") for entry in own)
            task.attempts -= sum(entry.trouble is not None for entry in own)
            self._add_ending(task, own[-1], has_started=started is not None)

    def _add_ending(self, task: TaskSummary, last: JournalEntry, has_started: bool) -> None:
        # A later run that never got to a task does not hide why it had failed.
        if task.state == "failed" and not has_started:
            return
        task.output = last.printed
        if last.type == "end":
            task.state = "failed" if last.true_outcome == "killed" else last.true_outcome
            task.cause = last.text.removeprefix("skipped: ")
        else:
            task.state = "unfinished" if has_started else "queued"
            task.cause = last.text if last.type == "retry" else ""

    def _add_agents(self, run: PastRun, events: list[ev.Event], timeline: Timeline) -> None:
        tree = timeline.tree
        task_of: dict[str, str] = {}
        for thread, name in run.names.items():
            for member in tree.subtree(tree.threads[thread]) if thread in tree.threads else ():
                task_of[member.id] = name
                self.tasks[name].spent += Spent(member.tokens, member.cost, member.unpriced)
        for event in events:
            if isinstance(event, ev.RequestRetried | ev.TurnEnded) and event.trouble and event.thread in task_of:
                agent = tree.threads[event.thread]
                self._add_refusal(agent.provider or agent.runtime, event.trouble, event, task_of[event.thread])
        self.limit_changes += _limit_changes([event for event in events if isinstance(event, Governed)])

    def _add_refusal(
        self, provider: str, trouble: ev.Trouble, event: ev.RequestRetried | ev.TurnEnded, task: str
    ) -> None:
        found = self.refusals.setdefault((provider, trouble), Refusals(provider, trouble, "", event.at, event.at))
        found.count += 1
        found.last_at = event.at
        found.words = line(event.error, 400) or found.words
        if task not in found.tasks:
            found.tasks.append(task)


def _limit_changes(notes: list[Governed]) -> Iterator[LimitChange]:
    before: dict[object, OrderStatus] = {}
    for note in notes:
        if note.unwatched:
            yield LimitChange(note.at, "the daemon stopped, so no order applied from here on")
            before = {}
            continue
        now: dict[object, OrderStatus] = {status.order.key: status for status in note.orders}
        for key, status in now.items():
            earlier = before.get(key)
            if earlier is None or earlier.order != status.order:
                yield LimitChange(max(status.order.placed_at, notes[0].at), str(status.order))
            elif status.reaches and earlier.limit != status.limit:
                why = f": {status.note}" if status.note else ""
                yield LimitChange(note.at, f"{status.order} went from {earlier.limit} to {status.limit}{why}")
        yield from (LimitChange(note.at, f"{before[key].order} ended") for key in before if key not in now)
        before = now


async def last_ending(archive: Archive, agent: str) -> ev.TurnEnded | None:
    """Returns how an agent's last turn ended. If that only says that it failed, its last error says why."""
    try:
        own = [event for event in await archive.recording(agent) if event.thread == agent]
    except TowerError:
        return None
    endings = [event for event in own if isinstance(event, ev.TurnEnded | ev.RequestRetried | ev.RequestEnded)]
    if not endings or isinstance(last := endings[-1], ev.RequestEnded):
        return None
    resets = [event.resets_at for event in endings if not isinstance(event, ev.RequestEnded) and event.resets_at]
    outcome = last.outcome if isinstance(last, ev.TurnEnded) else "failed"
    reason = last.reason if isinstance(last, ev.TurnEnded) else ""
    return ev.TurnEnded(agent, last.at, outcome, reason, "", last.error, last.trouble, max(resets, default=None))
