"""This module makes the row and the detail of one thread, for a live view and for a recording alike."""

from collections.abc import Callable
from typing import NamedTuple

from tower.core.burn import IDLE
from tower.core.control import Control
from tower.core.events import ToolClass
from tower.core.export_policy import WITHHELD
from tower.core.messages import unwrapped
from tower.core.states import ENDED, Status
from tower.core.text import line
from tower.core.thread import Call, Thread
from tower.core.verdicts import Verdict
from tower.core.view.fanout import Fanout
from tower.core.view.types import CallView, Detail, File, Row

_PROMPT_CHARS = 400
"""Only this much of a prompt is made into a line, since a row is built often."""


class Position(NamedTuple):
    """A Position is where a thread stands in the tree and in its parent's waves."""

    has_parent: bool
    """Its parent is in the tree."""
    wave: int | None
    fanout: Fanout | None


def row(
    thread: Thread,
    status: Status,
    control: tuple[Control, str],
    verdicts: tuple[Verdict, ...],
    position: Position,
    now: float | None,
) -> Row:
    """Without a time, the rates are left at zero."""
    state, reason, since = status
    kind, why = control
    if thread.hold_cost and state in ("held", "queued", "paused"):
        why = f"{why}; {thread.hold_cost}"
    logs = thread.logs.values()
    needs_no_log = thread.is_stand_in or thread.is_implied or thread.is_planned or kind == "past"
    unread = not (logs or thread.lives or thread.hooked_at or needs_no_log)
    ending = None if position.has_parent else thread.ending
    return Row(
        id=thread.id,
        parent=thread.parent if position.has_parent else None,
        spawn_call=thread.spawn_call,
        runtime=thread.runtime,
        label=thread.name,
        cwd=thread.cwd,
        model=thread.model,
        born=thread.born,
        state=state,
        unread=unread,
        reason="not read yet" if unread else line(reason),
        since=since,
        control=kind,
        control_reason=why,
        tokens=thread.tokens,
        burn=IDLE if now is None else thread.burn.by_minute(now),
        cost=cost(thread),
        context=thread.context,
        context_window=thread.context_window or thread.listed_window,
        files=files(thread),
        log_bytes=thread.log_bytes,
        skipped_lines=sum([log.broken + log.unknown + (log.torn and state in ENDED) for log in logs]),
        pid=thread.process.pid if thread.process and kind != "past" else None,
        frozen=thread.frozen,
        log_growth=0 if now is None else thread.growth.by_minute(now)[-1],
        verdicts=verdicts,
        wave=position.wave,
        fanout=position.fanout,
        load=thread.load,
        host_load=thread.host_load,
        title=thread.title,
        branch=thread.branch,
        cost_doubt=thread.cost_doubt and line(thread.cost_doubt),
        prompt=_start_of(unwrapped(thread.prompt)),
        first_prompt="" if position.has_parent or thread.task == thread.prompt else _start_of(thread.task),
        answer=_start_of(ending.answer or ending.error) if ending else "",
        active_at=max(thread.active_at, thread.born, since if state in ENDED else 0),
    )


def cost(thread: Thread) -> float | None:
    return None if thread.unpriced or not thread.tokens.total else thread.cost


def files(thread: Thread) -> tuple[File, ...]:
    return tuple([File(*entry) for entry in sorted(thread.files.items())])


def _start_of(text: str) -> str:
    return "" if text in ("", WITHHELD) else line(unwrapped(text[:_PROMPT_CHARS]))


def texts(thread: Thread, classify: Callable[[Call], ToolClass | None]) -> Detail:
    """Returns the detail without the parts that only the gate knows."""
    setback = thread.retry or thread.ending
    calls = (CallView(c.summary, c.started, c.ended, c.result, classify(c)) for c in thread.calls.values())
    return Detail(
        thread=thread.id,
        task=thread.task or thread.likely_task,
        calls=tuple(calls),
        answer=thread.ending.answer if thread.ending else "",
        error=setback.error if setback else "",
        question=None,
        logs=tuple(line(log.path, 1000) for log in thread.logs.values()),
        commands=thread.commands,
        startup="",
        prompt="" if thread.prompt == thread.task else unwrapped(thread.prompt),
    )
