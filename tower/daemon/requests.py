"""Answers the operator's requests."""

import time
from typing import cast

from tower.actions import answer, process_control
from tower.actions.kill import Killer
from tower.core.errors import TowerError
from tower.core.events import ToolClass
from tower.core.orders import resolve, targets
from tower.core.orders.resolve import Intent
from tower.core.thread import Call
from tower.core.view import parts
from tower.daemon.enforcement import Enforcement
from tower.daemon.recorder import Recorder
from tower.daemon.reviews import Reviews
from tower.host.scanner import Observer
from tower.ingest.read_queue import Priority
from tower.link import messages as msg

_FOR_CALLS = 1.0


class RequestHandler:
    def __init__(
        self, observer: Observer, enforcement: Enforcement, killer: Killer, reviews: Reviews, recorder: Recorder
    ) -> None:
        self._observer, self._enforcement, self._book = observer, enforcement, enforcement.book
        self._killer, self._reviews, self._recorder = killer, reviews, recorder

    async def answer(self, request: msg.Request) -> msg.Reply:
        self._enforcement.follow_config()
        match request:
            case msg.Look():
                await self._observer.catch_up(request.history)
                return msg.Update.between(None, self._observer.view(request.history))
            case msg.Locate():
                targets.scope_of(request.target, await self._observer.snapshot_for(request.target))
                return msg.Said([])
            case msg.Describe():
                if thread := self._observer.tree.threads.get(request.thread):
                    if not (thread.calls or self._observer.log_set.queue.unread):
                        await self._observer.read_calls([thread], _FOR_CALLS)
                    return msg.Described(parts.detail(thread, self._observer.snapshot(), self._classify))
                raise TowerError("that thread is gone")
            case msg.ListOrders():
                return msg.Orders(list(parts.standing(self._observer.snapshot())))
            case msg.Give() if request.intent.verb != "kill" or request.intent.off:
                return await self._give(request.intent)
            case msg.Answer():
                return msg.Said([await self._pass_on(request)])
            case msg.Undo():
                async with self._book.lock:
                    undone = await self._book.undo(request.change_id, self._reviews.undo)
                return msg.Said(
                    [f"undone: {undone}" if undone else "that change is already undone, or too old to undo"]
                )
            case msg.Examine():
                return msg.Reviewed(await self._reviews.review(request.target, request.alone))
            case msg.Preview(action="accept" | "revert" | "recover" as verb):
                return await self._reviews.preview(verb, request.target)
            case msg.Perform(action="accept" | "revert" | "recover" as verb):
                return await self._reviews.perform(verb, request.target)
            case msg.Preview():
                return msg.Said(await self._preview(request))
            case msg.Perform(action="kill"):
                return await self._kill(Intent("kill", request.target, seconds=request.seconds))
            case msg.Perform():
                return msg.Said(await self._perform(request))
            case msg.Flush():
                await self._observer.discover()
                await self._observer.read(Priority.FIRST)
                await self._recorder.flush()
                return msg.Said([])
            case msg.Rehook():
                await self._note_hooks()
                return msg.Said(self._defaults())
        raise TowerError("the daemon does not take that request")

    def _classify(self, call: Call) -> ToolClass | None:
        return self._observer.classifier.classify(call.tool, call.command, call.tool_class)

    def _defaults(self) -> list[str]:
        orders = self._observer.gate.orders
        waived = any(order.kind == "budget" and order.scope.kind == "all" and not order.caps for order in orders)
        return [
            f"A {order} is in force. `tower budget all off` switches it off."
            for order in orders
            if order.source == "default" and not waived
        ]

    def _tell_gate(self, ref: str, agreed: bool = True) -> None:
        self._observer.on_decisions(self._observer.gate.answer(ref, agreed, time.time()))
        self._observer.on_change()

    async def _note_hooks(self) -> None:
        self._enforcement.follow_hooks()
        await self._observer.scan_processes()
        await self._observer.look_at_processes()

    async def _pass_on(self, request: msg.Answer) -> str:
        snapshot = await self._observer.snapshot_for(request.thread)
        await self._observer.look_at_processes()
        if (thread := targets.scope_of(request.thread, snapshot).top(snapshot.tree)) is None:
            raise TowerError("an answer goes to one thread, not to a broad target")
        try:
            return await answer.answer(
                thread,
                request.ref,
                request.answers,
                self._observer.snapshot(),
                self._observer.runtimes,
                self._tell_gate,
            )
        finally:
            await self._observer.look_at_processes()

    async def _give(self, intent: Intent) -> msg.Said:
        async with self._book.lock:
            plan = resolve.plan(intent, await self._observer.snapshot_for(intent.target))
            for ref in plan.releases:
                self._tell_gate(ref)
            change_id = await self._book.make(plan.change)
            await self._observer.work_ahead(for_view=False)
            # However briefly it stands, an order is in the recording.
            self._recorder.take_notes()
        return msg.Said([plan.words + self._book.caveat], change_id=change_id)

    async def _preview(self, request: msg.Preview) -> list[str]:
        if request.action == "attach" or request.action == "detach":
            plans = self._observer.attachments.plan(request.target.split(), request.action == "attach")
            if lines := [line for plan in plans for line in plan.describe()]:
                return [f"{request.action.capitalize()} tower's hooks", *lines]
            raise TowerError("already attached" if request.action == "attach" else "not attached")
        await self._observer.make_sure()
        snapshot = await self._observer.snapshot_for(request.target)
        if request.action == "kill":
            return await self._killer.preview(resolve.plan(Intent("kill", request.target), snapshot).change.placed[0])
        return process_control.preview(cast(process_control.Verb, request.action), request.target, snapshot)

    async def _perform(self, request: msg.Perform) -> list[str]:
        observer = self._observer
        if request.action == "attach" or request.action == "detach":
            try:
                plans = observer.attachments.plan(request.target.split(), request.action == "attach")
                lines = [await observer.attachments.carry_out(plan) for plan in plans]
            finally:
                await self._note_hooks()
            return lines + (self._defaults() if request.action == "attach" else [])
        await observer.look_at_processes()
        lines = await process_control.perform(
            cast(process_control.Verb, request.action),
            request.target,
            await self._observer.snapshot_for(request.target),
        )
        await observer.look_at_processes()
        return lines

    async def _kill(self, intent: Intent) -> msg.Said:
        await self._observer.make_sure()
        async with self._book.lock:
            snapshot = await self._observer.snapshot_for(intent.target)
            change, words, _ = resolve.plan(intent, snapshot)
            self._killer.announce(change.placed[0])
            change_id = await self._book.make(change)
        report, grave = await self._killer.carry_out(change.placed[0], snapshot)
        return msg.Said(
            report if change.placed[0].scope.kind == "thread" else [*report, words], grave, change_id=change_id
        )
