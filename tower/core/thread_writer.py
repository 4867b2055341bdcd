"""This module applies events to one thread. Each kind of event has one function, and one row in a table at the end."""

from collections.abc import Callable
from itertools import groupby
from typing import Any

from msgspec.structs import replace

from tower.core import events as ev
from tower.core.burn import Burn
from tower.core.messages import MessageChanged
from tower.core.recent_spend import PERIOD_S, RecentSpend
from tower.core.repeats import Repeat, Streak
from tower.core.thread import Call, Gauge, Life, Startup, Thread

RECENT_CALLS = 20
_MAX_CALLS = 1000
"""Beyond this many, even calls that may still be running are dropped."""


def apply(thread: Thread, event: ev.Event) -> None:
    # Tables are used because a `match` tries its classes one by one, and this runs for every line of a log.
    kind = type(event)
    if fact := _FACTS.get(kind):
        fact(thread, event)
        return
    if event.at > thread.active_at:
        thread.active_at = event.at
    if thread.lost_at is not None and event.at > thread.lost_at:
        thread.lost_at = None
    if activity := _ACTIVITY.get(kind):
        activity(thread, event)


def restore_calls(thread: Thread, reread: Thread) -> None:
    """Takes the single calls, which a skim leaves out, from a full reading of the same lines."""
    newer = {name: call for name, call in thread.calls.items() if call.started > reread.active_at or call.tagged}
    thread.calls = reread.calls | newer
    thread.streak = reread.streak


def move_times(thread: Thread, corrected: Callable[[float], float]) -> None:
    """Corrects the times that later events are compared with, after the wall clock was set back."""
    thread.active_at = corrected(thread.active_at)
    thread.replies = corrected(thread.replies[0]), corrected(thread.replies[1])
    if thread.is_stand_in:
        thread.born = corrected(thread.born)
    if thread.hooked_at:
        thread.hooked_at = corrected(thread.hooked_at)
    if thread.lost_at:
        thread.lost_at = corrected(thread.lost_at)
    if thread.report:
        thread.report = replace(thread.report, at=corrected(thread.report.at))
    if thread.question:
        thread.question = replace(thread.question, at=corrected(thread.question.at))
    if thread.retry:
        thread.retry = replace(thread.retry, at=corrected(thread.retry.at))


def _describe(thread: Thread, event: ev.ThreadDescribed) -> None:
    thread.born = min(thread.born, event.at)
    thread.runtime = event.runtime or thread.runtime
    thread.label = event.label or thread.label
    thread.alias = event.alias or thread.alias
    # The first prompt is the task. Later ones only steer it.
    thread.task = thread.task or event.task or ""
    thread.prompt = event.task or thread.prompt
    thread.title = event.title or thread.title
    thread.cwd = event.cwd or thread.cwd
    thread.branch = event.branch or thread.branch
    thread.is_implied = False
    thread.is_session = event.is_session or thread.is_session
    thread.is_program = event.is_program or thread.is_program
    thread.hold_cost = event.hold_cost or thread.hold_cost
    thread.default_provider = event.default_provider or thread.default_provider
    if event.provider:
        thread.provider = event.provider
        thread.provider_is_named = True
    elif not thread.provider_is_named:
        thread.provider = event.likely_provider or thread.provider or event.default_provider
    thread.model = event.model or thread.model
    thread.context_window = event.context_window or thread.context_window
    thread.spawn_call = event.spawn_call or thread.spawn_call
    if event.planned_wave is not None:
        thread.planned_wave = event.planned_wave
    if event.woken_by_children is not None:
        thread.woken_by_children = event.woken_by_children


def _note_log(thread: Thread, event: ev.LogRead) -> None:
    if before := thread.logs.get(event.key):
        thread.growth.add(event.written_at, max(0, event.size - before.size))
    else:
        # For a log that is new to tower, only the average growth is known.
        thread.growth.add(event.written_at, int(event.size * 60 / max(60, event.written_at - event.at)))
    thread.logs[event.key] = event


def _gauge(before: Gauge | None, load: ev.Load) -> Gauge:
    return Gauge(load, before.peak.peak(load) if before else load)


def _note_commands(thread: Thread, event: ev.CommandsSampled) -> None:
    thread.commands = event.commands
    thread.commands_seen_at = event.at
    if thread.load or event.commands:
        thread.load = _gauge(thread.load, event.load)


def _note_host_load(thread: Thread, event: ev.HostSampled) -> None:
    thread.host_load = _gauge(thread.host_load, event.load)


def _note_inspection(thread: Thread, event: ev.WorkInspected) -> None:
    thread.inspection = event


def _find_process(thread: Thread, event: ev.ProcessFound) -> None:
    thread.process = event.process
    thread.frozen = event.frozen
    thread.direct = event.direct
    thread.lost_at = None


def _lose_process(thread: Thread, event: ev.ProcessLost) -> None:
    thread.process = None
    thread.client = None
    thread.frozen = False
    thread.direct = False
    thread.lost_at = event.at


def _note_client(thread: Thread, event: ev.ClientChanged) -> None:
    thread.client = event.pid


def _await_user(thread: Thread, event: ev.UserAwaited) -> None:
    thread.awaited_turn = event.ended_at


def _dismiss_turn(thread: Thread, event: ev.TurnDismissed) -> None:
    thread.dismissed_turn = event.ended_at


def _note_hook(thread: Thread, event: ev.HookCalled) -> None:
    thread.hooked_at = event.at
    thread.lost_at = None


def _ask(thread: Thread, event: ev.QuestionAsked) -> None:
    # A log reports a question later than the hook that made it answerable.
    if event.ref or not (thread.question and thread.question.ref):
        thread.question = event


def _drop_question(thread: Thread, event: ev.QuestionAnswered | ev.TurnYielded) -> None:
    _close_question(thread, event.at)


def _close_question(thread: Thread, at: float) -> None:
    # Logs lag behind hooks, so only what happened after the question can be its answer.
    if thread.question and at >= thread.question.at:
        thread.question = None
        thread.answered_at = at


def _note_report(thread: Thread, event: ev.EndReported) -> None:
    thread.label = thread.label or event.label
    if event.outcome and (thread.report is None or event.at >= thread.report.at):
        thread.report = event


def _drop_history(thread: Thread, event: ev.HistoryInherited) -> None:
    thread.lives = []
    thread.logged_ending = None
    thread.task = ""
    thread.prompt = ""
    thread.calls = {}
    thread.calls_ended = 0
    thread.streak = Streak()
    thread.files = {}
    thread.check = None
    if event.spend_too:
        thread.startup = None
        thread.tokens = ev.Tokens()
        thread.cost = 0.0
        thread.unpriced = False
        thread.cost_doubt = ""
        thread.burn = Burn()
        thread.recent_spend = RecentSpend()


def _ignore(thread: Thread, event: ev.Event) -> None:
    """The event concerns the gate or the tree, and is no sign that the thread did anything."""


def _start_turn(thread: Thread, event: ev.TurnStarted) -> None:
    if thread.logged_ending or not thread.lives:
        thread.lives.append(Life(event.at))
    thread.logged_ending = None
    thread.inspection = None


def _end_turn(thread: Thread, event: ev.TurnEnded) -> None:
    if thread.lives and thread.logged_ending is None:
        thread.lives[-1].end = event.at
    thread.logged_ending = event
    thread.requested_at = None
    thread.retry = None
    _close_question(thread, event.at)
    for call in thread.calls.values():
        if call.ended is None and call.started <= event.at:
            call.ended = event.at
            call.result = "cut short"


def _start_request(thread: Thread, event: ev.RequestStarted) -> None:
    thread.requested_at = event.at
    _close_question(thread, event.at)


def _retry_request(thread: Thread, event: ev.RequestRetried) -> None:
    # An attempt that gives no cause keeps the cause of the one before.
    thread.retry = replace(thread.retry, at=event.at) if thread.retry and not event.error else event


def _end_request(thread: Thread, event: ev.RequestEnded) -> None:
    thread.requested_at = None
    thread.retry = None
    thread.replies = thread.replies[1], event.at


def _add_spend(thread: Thread, event: ev.TokensSpent) -> None:
    thread.tokens += event.tokens
    if event.at > thread.spent_at:
        thread.spent_at = event.at
    if event.cost is None:
        thread.unpriced = True
    else:
        thread.cost += event.cost
        thread.cost_doubt = thread.cost_doubt or event.doubt
    if not event.side:
        thread.context = event.prompt + event.tokens.output
        thread.startup = thread.startup or Startup(event.tokens.total, event.cost)
        thread.model = event.model or thread.model
        thread.listed_window = event.listed_window


def _spend(thread: Thread, event: ev.TokensSpent) -> None:
    _add_spend(thread, event)
    thread.burn.add(event.at, event.tokens.total)
    thread.recent_spend.add(event.at, event.at, event.tokens.total, event.cost or 0.0)


def _add_folded_steps(thread: Thread, event: ev.StepsFolded) -> None:
    def periods(spent: ev.TokensSpent) -> tuple[float, float]:
        began = min(event.spent[0].at, spent.at) if spent.side else spent.at
        return began // PERIOD_S, spent.at // PERIOD_S

    # A replay folds dozens of requests into one event, and those of one period are noted together.
    for (first, last), requests in groupby(event.spent, periods):
        tokens_before = thread.tokens.total
        cost = 0.0
        for spent in requests:
            _add_spend(thread, spent)
            cost += spent.cost or 0.0
        thread.recent_spend.add(first * PERIOD_S, last * PERIOD_S, thread.tokens.total - tokens_before, cost)
    if event.replied_at is not None:
        thread.replies = thread.replies[1], event.replied_at
    thread.burn.merge(event.burn)
    thread.calls_ended += event.calls


def _start_call(thread: Thread, event: ev.ToolStarted) -> None:
    if thread.retry and thread.retry.at < event.at:
        thread.retry = None
    # A hook and the log both report a call, in either order.
    if known := thread.calls.get(event.call):
        known.tagged = known.tagged or event.tagged
        if event.spawn and event.spawn.place is not None:
            known.spawn = event.spawn
        return
    thread.calls[event.call] = Call(
        event.call, event.summary, event.role, event.command, event.tagged, event.lasting, event.at,
        event.tool, event.tool_class, event.fingerprint, event.spawn,
    )  # fmt: skip
    if event.fingerprint:
        thread.streak.call(event.fingerprint, event.summary, Repeat(event.at, thread.tokens.total))
    if len(thread.calls) > RECENT_CALLS:
        for call in thread.calls.values():
            if call.is_over or len(thread.calls) > _MAX_CALLS:
                del thread.calls[call.id]
                break


def _end_call(thread: Thread, event: ev.ToolEnded) -> None:
    if call := thread.calls.get(event.call):
        if call.ended is None:
            thread.calls_ended += 1
            call.ended = event.at
        if event.result:
            thread.streak.result(call.fingerprint, event.result)
            call.result = event.result
    if thread.question and thread.question.call in (None, event.call):
        _close_question(thread, event.at)


def _add_written_file(thread: Thread, path: str, inferred: bool, at: float) -> None:
    thread.files[path] = inferred and thread.files.get(path, True)
    thread.edited_at = max(thread.edited_at, at)
    if thread.refused_writes:
        thread.refused_writes = tuple(write for write in thread.refused_writes if write.path != path or write.at > at)


def _refuse_write(thread: Thread, event: ev.WriteRefused) -> None:
    thread.refused_writes = (*(write for write in thread.refused_writes if write.path != event.path), event)


def _write_file(thread: Thread, event: ev.FileWritten) -> None:
    _add_written_file(thread, event.path, event.inferred, event.at)


def _use_files(thread: Thread, event: ev.FilesUsed) -> None:
    for file in event.written:
        _add_written_file(thread, file.path, file.inferred, file.last_at)


def _note_check(thread: Thread, event: ev.CheckRan) -> None:
    thread.check = event


_Handlers = dict[type[ev.Event], Callable[[Thread, Any], None]]

_FACTS: _Handlers = {
    ev.ThreadDescribed: _describe,
    ev.LogRead: _note_log,
    ev.CommandsSampled: _note_commands,
    ev.HostSampled: _note_host_load,
    ev.WorkInspected: _note_inspection,
    ev.ProcessFound: _find_process,
    ev.ProcessLost: _lose_process,
    ev.ClientChanged: _note_client,
    ev.UserAwaited: _await_user,
    ev.TurnDismissed: _dismiss_turn,
    ev.HookCalled: _note_hook,
    ev.QuestionAsked: _ask,
    ev.QuestionAnswered: _drop_question,
    ev.TurnYielded: _drop_question,
    ev.EndReported: _note_report,
    ev.HistoryInherited: _drop_history,
    ev.WriteRefused: _refuse_write,
    ev.OverwriteNoted: _ignore,
    ev.ConflictNoted: _ignore,
    ev.PlanUsed: _ignore,
    ev.AgentLaunched: _ignore,
    MessageChanged: _ignore,
}
"""These events tell something about a thread. Every other event shows the thread itself at work."""

_ACTIVITY: _Handlers = {
    ev.TurnStarted: _start_turn,
    ev.TurnEnded: _end_turn,
    ev.RequestStarted: _start_request,
    ev.RequestRetried: _retry_request,
    ev.RequestEnded: _end_request,
    ev.TokensSpent: _spend,
    ev.StepsFolded: _add_folded_steps,
    ev.ToolStarted: _start_call,
    ev.ToolEnded: _end_call,
    ev.FileWritten: _write_file,
    ev.FilesUsed: _use_files,
    ev.CheckRan: _note_check,
}
