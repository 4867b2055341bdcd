"""This module shows the operator what a thread asks, and delivers the answer to whoever waits for it."""

import asyncio
import time
from contextlib import suppress

from tower.actions.answer import checked
from tower.core import events as ev
from tower.core.answers import InboxEntry, OperatorAnswer, Permission, is_permission
from tower.core.errors import TowerError
from tower.core.orders.types import Order
from tower.core.text import line
from tower.core.thread import Thread
from tower.core.view.snapshot import Snapshot
from tower.daemon.messages import MessageService
from tower.daemon.prompts import HeldPrompts
from tower.host import thread_logs
from tower.host.changes import Answered, Observed
from tower.host.monitor import Monitor
from tower.link import messages as msg
from tower.runtimes.base import Rewritten
from tower.runtimes.common.transcript import last_words

_MAX_SAID_CHARS = 1000


class AnswerService:
    """An AnswerService answers a question through the gate, a held hook or the runtime, whichever has asked it."""

    def __init__(self, monitor: Monitor, prompts: HeldPrompts, messages: MessageService) -> None:
        self._monitor = monitor
        self._prompts = prompts
        self._messages = messages

    async def entry(self, target: str) -> InboxEntry | None:
        """Returns None if the thread asks nothing."""
        snapshot = await self._monitor.snapshot_with(target)
        thread = _one_thread(target, snapshot)
        # To ask the runtimes takes a while. A question that is known is checked again when it is answered.
        if snapshot.question(thread) is None:
            thread, snapshot = await self._current(target)
        question = snapshot.question(thread) or _unanswerable_question(thread, snapshot)
        if question is None:
            return None
        return InboxEntry(
            question,
            await self._permission(thread, question),
            thread.task or thread.likely_task,
            await self._last_words(thread),
            "" if question.ref else self._obstacle(thread),
        )

    async def answer(self, request: msg.Answer) -> str:
        """Returns a line for the operator. With a `ref`, the answer never goes to a question that came later."""
        thread, snapshot = await self._current(request.thread)
        question = snapshot.question(thread)
        if question is None:
            why = f": {self._obstacle(thread)}" if _unanswerable_question(thread, snapshot) else ""
            raise TowerError(f"{thread.name} has no question that tower can answer{why}")
        if request.ref not in (None, question.ref):
            raise TowerError(f"{thread.name} is asking something else by now")
        answer = checked(thread.name, question, request.answers, request.reason)
        try:
            await self._deliver(thread, question, answer)
        finally:
            await self._monitor.processes.check()
        return f"answered {thread.name}: {line(', '.join(answer.choices))} ({question.text})"

    async def deny_killed(self, kill: Order) -> list[str]:
        """Denies the held prompts that a kill covers. Returns a warning for each dialog that tower cannot reach."""
        await self._prompts.review()
        tree = self._monitor.tree
        asking = [thread for thread in kill.scope.members(tree) if thread.question and not thread.question.ref]
        # An interrupt closes the dialog of a thread that can be reached directly.
        return [
            f"{thread.name} still has a prompt in its own pane. Reject it there, or its call can run"
            for thread in asking
            if thread.in_turn and not thread.direct
        ]

    async def leave_to_pane(self, target: str) -> None:
        self._prompts.reveal_dialogs(_one_thread(target, await self._monitor.snapshot_with(target)))

    async def _current(self, target: str) -> tuple[Thread, Snapshot]:
        """Looks at the runtimes first, since a prompt may have been answered in its own pane a moment ago."""
        await self._monitor.snapshot_with(target)
        await self._monitor.processes.check()
        await self._prompts.review()
        snapshot = self._monitor.snapshot()
        return _one_thread(target, snapshot), snapshot

    async def _deliver(self, thread: Thread, question: ev.QuestionAsked, answer: OperatorAnswer) -> None:
        if question is not thread.question:
            if not answer.rejects:
                self._prompts.note_gate_approval(question)
            self._monitor.driver.apply(Answered(question.ref or "", not answer.rejects, answer.reason))
            return
        if not self._prompts.answer(question, answer):
            await self._answer_directly(thread, question, answer)
        if answer.rejects and question.call and is_permission(question.prompts[0]):
            # No hook follows a rejection, and the call's slots and files must not wait for the log.
            self._monitor.driver.apply(Observed([ev.ToolEnded(thread.id, time.time(), question.call, "refused")]))

    async def _answer_directly(self, thread: Thread, question: ev.QuestionAsked, answer: OperatorAnswer) -> None:
        runtime = self._monitor.runtimes[thread.runtime]
        if answer.reason and not runtime.answer_takes_reason:
            # The message goes first, so that it is there when the thread takes its next step.
            await self._messages.tell(thread.id, f'I said no to "{question.text}" {answer.reason}', alone=True)
        if not await runtime.answer(thread, question.ref or "", answer):
            raise TowerError(f"{thread.name} did not take the answer: it may have been answered elsewhere")

    async def _permission(self, thread: Thread, question: ev.QuestionAsked) -> Permission | None:
        runtime = self._monitor.runtimes.get(thread.runtime)
        if runtime and question is thread.question and (permission := runtime.permission(thread)):
            return permission
        describe = self._prompts.permission(question)
        return await asyncio.to_thread(describe) if describe else None

    async def _last_words(self, thread: Thread) -> str:
        log_set = self._monitor.logs.log_set
        followers = log_set.followers_of([thread.id, *thread_logs.owners_above(thread, self._monitor.tree, log_set)])
        logs = [follower for follower in followers if follower.runtime.has_transcript(follower.log, thread.id)]
        if newest := max(logs, key=lambda follower: follower.log.about.at, default=None):
            with suppress(OSError, Rewritten):
                transcript = newest.runtime.transcript(newest.log, thread.id, brief=True)
                return line(await asyncio.to_thread(last_words, transcript), _MAX_SAID_CHARS)
        return ""

    def _obstacle(self, thread: Thread) -> str:
        runtime = self._monitor.runtimes[thread.runtime]
        if runtime.name not in self._monitor.hooks.attached():
            return f"answer in its own pane. After `tower attach {runtime.name}`, later prompts can be answered here"
        return f"answer in its own pane. {runtime.why_unanswerable(thread)}"


def _one_thread(target: str, snapshot: Snapshot) -> Thread:
    thread = snapshot.scope_of(target).top(snapshot.tree)
    if thread is None:
        raise TowerError("an answer goes to one thread, not to a broad target")
    return thread


def _unanswerable_question(thread: Thread, snapshot: Snapshot) -> ev.QuestionAsked | None:
    status = snapshot.status(thread.id)
    if status.state != "asking":
        return None
    return thread.question or ev.QuestionAsked(thread.id, status.since, status.reason)
