"""This module answers the operator's requests."""

from tower.actions import process_control
from tower.actions.kill import Killer
from tower.core import messages, waiting
from tower.core.errors import TowerError
from tower.core.orders.intent import Intent
from tower.core.orders.resolve import resolve
from tower.core.orders.types import ChildModel, of_kind
from tower.core.text import listing
from tower.core.view import parts
from tower.daemon import child_models
from tower.daemon.answers import AnswerService
from tower.daemon.attachments import AttachService
from tower.daemon.messages import MessageService
from tower.daemon.orders import OrderService
from tower.daemon.plan_tasks import PlanTaskService
from tower.daemon.recorder import Recorder
from tower.daemon.reviews import ReviewService
from tower.daemon.sharing import SharingService
from tower.host import thread_logs
from tower.host.changes import Answered
from tower.host.inspector import Inspector
from tower.host.monitor import Monitor
from tower.ingest.read_queue import Priority
from tower.link import messages as msg

_READ_CALLS_TIMEOUT_S = 1.0
_READ_BEFORE_ACTION_TIMEOUT_S = 0.5


class RequestHandler:
    """A RequestHandler gives each request of a client to the part of the daemon that can answer it."""

    def __init__(
        self,
        monitor: Monitor,
        inspector: Inspector,
        orders: OrderService,
        attachments: AttachService,
        reviews: ReviewService,
        killer: Killer,
        messages: MessageService,
        recorder: Recorder,
        answers: AnswerService,
        sharing: SharingService,
    ) -> None:
        self._monitor = monitor
        self._inspector = inspector
        self._orders = orders
        self._attachments = attachments
        self._reviews = reviews
        self._tasks = PlanTaskService(monitor)
        self._killer = killer
        self._messages = messages
        self._recorder = recorder
        self._answers = answers
        self._sharing = sharing

    async def answer(self, request: msg.Request) -> msg.Reply:
        self._orders.follow_config()
        if isinstance(request, msg.Preview | msg.Perform | msg.Tell) and (reply := await self._tasks.answer(request)):
            return reply
        match request:
            case msg.Give() if request.intent.verb != "kill" or request.intent.off:
                return await self._give(request.intent)
            case msg.Undo():
                return await self._undo(request.change_id)
            case msg.Answer():
                return msg.TextReply([await self._answers.answer(request)])
            case msg.ShowQuestion():
                return msg.QuestionShown(await self._answers.entry(request.thread))
            case msg.LeaveToPane():
                await self._answers.leave_to_pane(request.thread)
                return msg.TextReply([])
            case msg.Tell():
                # A child that has only just begun or ended must count as such.
                await self._monitor.refresh(timeout_s=_READ_BEFORE_ACTION_TIMEOUT_S, find_running=False)
                return msg.TextReply(await self._messages.tell(request.target, request.text, request.alone))
            case msg.Preview():
                return await self._preview(request)
            case msg.Perform():
                return await self._perform(request)
            case msg.Look():
                await self._monitor.refresh(request.history and not request.in_memory, find_running=False)
                if request.history:
                    await self._monitor.logs.read(Priority.HISTORY)
                await self._monitor.add_details(self._inspector)
                return msg.Update.between(None, self._monitor.view(request.history))
            case msg.Locate():
                snapshot = await self._monitor.snapshot_with(request.target)
                snapshot.scope_of(request.target)
                return msg.TextReply([])
            case msg.Describe():
                return await self._describe(request.thread)
            case msg.FindLogs():
                return thread_logs.find(request.thread, self._monitor.tree, self._monitor.logs.log_set)
            case msg.ListOrders():
                return msg.Orders(list(parts.order_statuses(self._monitor.snapshot())))
            case msg.Examine():
                return msg.Reviewed(await self._tasks.with_branch(await self._reviews.review(request)))
            case msg.Flush():
                await self._monitor.logs.discover(self._monitor.since())
                await self._monitor.logs.read(Priority.FIRST)
                await self._recorder.flush()
                return msg.TextReply([])
            case msg.Dismiss():
                return await self._dismiss(request.target)
            case msg.Poll():
                return await self._poll(request)
            case msg.Rehook():
                await self._attachments.follow()
                return msg.TextReply(self._attachments.describe_defaults())
        raise TowerError("the daemon does not take that request")

    async def _give(self, intent: Intent) -> msg.TextReply:
        if intent.shared:
            await self._sharing.follow_config()
            if not intent.off:
                self._sharing.require_server()
        async with self._orders.lock:
            resolution = resolve(intent, await self._monitor.snapshot_with(intent.target))
            notes: list[str] = []
            for order in of_kind(resolution.change.placed, ChildModel):
                notes += await child_models.check(order, self._monitor)
            for ref in resolution.approvals:
                self._monitor.driver.apply(Answered(ref))
            change_id = await self._orders.make(resolution.change)
            # However briefly an order stands, it must be in the recording.
            await self._recorder.take_notes()
        words = resolution.words + self._orders.caveat + await self._sharing.publish(resolution.change)
        return msg.TextReply([words, *notes], change_id=change_id)

    async def _undo(self, change_id: str) -> msg.TextReply:
        async with self._orders.lock:
            undone = await self._orders.undo(change_id, self._reviews.undo)
        if undone is None:
            return msg.TextReply(["that change is already undone, or too old to undo"])
        return msg.TextReply([f"undone: {undone}{await self._sharing.publish(undone)}"])

    async def _describe(self, name: str) -> msg.Described:
        thread = self._monitor.tree.threads.get(name)
        if thread and not self._monitor.logs.unread:
            await self._monitor.logs.read_calls([name], _READ_CALLS_TIMEOUT_S)
        thread = self._monitor.tree.threads.get(name)
        if thread is None:
            raise TowerError("that thread is gone")
        return msg.Described(parts.detail(thread, self._monitor.snapshot(), self._monitor.classify))

    async def _dismiss(self, target: str) -> msg.TextReply:
        snapshot = await self._monitor.snapshot_with(target)
        members = snapshot.scope_of(target).members(snapshot.tree)
        sessions = [thread for thread in members if snapshot.statuses[thread.id].is_open and not thread.is_dismissed]
        if not sessions:
            return msg.TextReply(["no session there is waiting for you"])
        await self._monitor.processes.dismiss(sessions)
        return msg.TextReply([f"dismissed {listing([session.name for session in sessions])}"])

    async def _poll(self, request: msg.Poll) -> msg.Outlook:
        if request.is_first:
            await self._monitor.refresh(timeout_s=_READ_BEFORE_ACTION_TIMEOUT_S, find_running=False)
        snapshot = await self._monitor.snapshot_with(request.target)
        scope = snapshot.scope_of(request.target)
        return msg.Outlook(waiting.needs(scope, snapshot), waiting.unfinished(scope, snapshot))

    async def _preview(self, request: msg.Preview) -> msg.TextReply:
        action, target = request.action, request.target
        match action:
            case "attach" | "detach":
                return msg.TextReply(self._attachments.preview(target.split(), action == "attach"))
            case "accept" | "revert" | "recover":
                return await self._reviews.preview(action, request)
            case "kill":
                await self._monitor.refresh(timeout_s=_READ_BEFORE_ACTION_TIMEOUT_S)
                resolution = resolve(Intent("kill", target), await self._monitor.snapshot_with(target))
                return msg.TextReply(await self._killer.preview(resolution.change.placed[0]))
            case "freeze" | "thaw" | "end":
                await self._monitor.refresh(timeout_s=_READ_BEFORE_ACTION_TIMEOUT_S)
                return msg.TextReply(process_control.preview(action, target, await self._monitor.snapshot_with(target)))

    async def _perform(self, request: msg.Perform) -> msg.TextReply:
        action, target = request.action, request.target
        match action:
            case "attach" | "detach":
                return msg.TextReply(await self._attachments.perform(target.split(), action == "attach"))
            case "accept" | "revert" | "recover":
                return await self._reviews.perform(action, request)
            case "kill":
                reason = messages.checked(request.reason, "reason") if request.reason.strip() else ""
                return await self._kill(Intent("kill", target, seconds=request.seconds, reason=reason))
            case "freeze" | "thaw" | "end":
                await self._monitor.processes.check()
                lines = await process_control.perform(action, target, await self._monitor.snapshot_with(target))
                await self._monitor.processes.check()
                return msg.TextReply(lines)

    async def _kill(self, intent: Intent) -> msg.TextReply:
        # A kill cannot be undone, so it must act on current facts.
        await self._monitor.refresh(timeout_s=_READ_BEFORE_ACTION_TIMEOUT_S)
        async with self._orders.lock:
            snapshot = await self._monitor.snapshot_with(intent.target)
            resolution = resolve(intent, snapshot)
            (order,) = resolution.change.placed
            # The notes come before the order, since a parent may take its next step at once.
            self._messages.leave_notes(self._killer.notes_for_parents(order))
            change_id = await self._orders.make(resolution.change)
        still_asking = await self._answers.deny_killed(order)
        report = await self._killer.carry_out(order, snapshot, self._messages.follow)
        lines = report.lines if order.scope.kind == "thread" else [*report.lines, resolution.words]
        top = order.scope.top(snapshot.tree)
        if intent.reason and top and snapshot.tree.session(top) is top:
            lines.append(f"{top.name} has no parent to be told the reason")
        return msg.TextReply(lines + still_asking, report.needs_attention or bool(still_asking), change_id=change_id)
