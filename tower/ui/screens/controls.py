"""The live screen's keys become typed requests here, and leave `ui/` through `Source.ask`.

Large dialogs and screens are imported when they are opened, so that the tree does not wait for them.
"""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from msgspec.structs import replace

from tower.core.alerts.kinds import Alert
from tower.core.control import HookStatus
from tower.core.errors import TowerError
from tower.core.orders.intent import Intent
from tower.core.orders.parse import parse
from tower.core.states import ENDED
from tower.core.text import listing
from tower.core.view.totals import Branch
from tower.core.view.types import Row
from tower.link import messages as msg
from tower.link.client import Source
from tower.ui import cells
from tower.ui.dialogs.inbox import Inbox, asking
from tower.ui.screens.base import BaseScreen
from tower.ui.screens.exchange import Exchange
from tower.ui.screens.order_forms import SELECTION_TARGET
from tower.ui.tree.lines import ALL_TARGET
from tower.ui.tree.widget import ThreadTree

_NO_SELECTION = "select a thread first"
_MAX_REVIEWED_THREADS = 300
"""The review of a larger subtree would take long, and is of its top thread alone."""


class Controls:
    """A Controls object sends the operator's requests, confirms those that cannot be undone, and shows the replies.

    Each public method reads the selection at once, before the next key can move the cursor. The exchange with the
    source then runs in a worker.
    """

    def __init__(self, screen: BaseScreen, tree: ThreadTree, source: Source) -> None:
        self._screen = screen
        self._tree = tree
        self._source = source
        self._exchange = Exchange(screen, source)

    # Orders

    def toggle_pause(self) -> None:
        is_stopped = self._tree.selection_has_order("pause", "kill")
        self._give_to_selection(lambda target: Intent("resume" if is_stopped else "pause", target))

    def toggle_pause_all(self) -> None:
        self.give(Intent("pause", ALL_TARGET, off=self._tree.has_order(ALL_TARGET, "pause")))

    def step_throttle(self, step: int) -> None:
        self._give_to_selection(lambda target: Intent("throttle", target, by=step))

    def lift_throttle(self) -> None:
        self._give_to_selection(lambda target: Intent("throttle", target, off=True))

    def toggle_auto_throttle(self) -> None:
        is_auto = all(self._has_auto_throttle(target) for target in self._tree.targets())
        self._give_to_selection(lambda target: Intent("throttle", target, off=is_auto, auto=not is_auto))

    def toggle_serialize(self) -> None:
        is_serialized = self._tree.selection_has_order("serialize")
        self._give_to_selection(lambda target: Intent("serialize", target, off=is_serialized))

    def toggle_protect(self) -> None:
        is_protected = self._tree.selection_has_order("guard")
        self._give_to_selection(lambda target: Intent("guard", target, off=is_protected))

    def give(self, *intents: Intent) -> None:
        self._exchange.start(self._exchange.send([msg.Give(intent) for intent in intents]))

    def give_typed(self, text: str, selection: list[str]) -> None:
        self._exchange.start(self._give_typed(text, selection))

    async def _give_typed(self, text: str, selection: list[str]) -> None:
        intent = parse(text)
        targets = selection if intent.target == SELECTION_TARGET else [intent.target]
        if not targets:
            raise TowerError(_NO_SELECTION)
        if intent.verb == "kill":
            await self._exchange.confirm_and_perform("kill", targets)
        else:
            await self._exchange.send([msg.Give(replace(intent, target=target)) for target in targets])

    def dismiss_turns(self) -> None:
        if targets := self._targets_or_warn():
            self._exchange.start(self._exchange.send([msg.Dismiss(target) for target in targets]))

    def undo(self) -> None:
        self._exchange.start(self._exchange.send([msg.Undo()]))

    def _give_to_selection(self, intent_for: Callable[[str], Intent]) -> None:
        if targets := self._targets_or_warn():
            self.give(*map(intent_for, targets))

    def _targets_or_warn(self) -> list[str]:
        targets = self._tree.targets()
        if not targets:
            self._screen.show_message(_NO_SELECTION, "warning")
        return targets

    def _has_auto_throttle(self, target: str) -> bool:
        return any(status.order.is_adaptive for status in self._tree.orders_on(target))

    # Requests that open a dialog first

    def kill(self) -> None:
        if targets := self._targets_or_warn():
            self._exchange.start(self._exchange.confirm_and_perform("kill", targets))

    def remedy_conflict(self, intent: Intent) -> None:
        self._exchange.start(self._remedy_conflict(intent))

    async def _remedy_conflict(self, intent: Intent) -> None:
        """No subtree holds the threads of two sessions, and an order on everything is not given without a question."""
        if intent.target.rpartition("/")[2] == ALL_TARGET:
            verb = "protect" if intent.verb == "guard" else intent.verb
            words = f"These threads are in different sessions, so this would {verb} every thread of every swarm."
            if not await self._exchange.show_dialog(f"{verb.capitalize()} all?", [words], [("y", f"{verb} all")]):
                self._screen.show_message("nothing was changed")
                return
        await self._exchange.send([msg.Give(intent)])

    async def tell(self, thread: str | None = None) -> None:
        """Opens the dialog before it returns, so that the letters typed next cannot act as keys of the screen."""
        from tower.ui.dialogs.tell import TellDialog

        targets = [thread] if thread else self._targets_or_warn()
        if not targets:
            return
        branches = [branch for target in targets if (branch := self._tree.outline.branches.get(target))]
        below = {each for branch in branches for each in branch.walk() if each.row.state not in ENDED} - set(branches)
        dialog = TellDialog(listing([branch.row.label for branch in branches]) or "every live thread", len(below))

        def send(text: str | None) -> None:
            if text is None:
                return
            chosen = _topmost(branches) if dialog.includes_below else branches
            requests = [msg.Tell(branch.row.id, text, alone=not dialog.includes_below) for branch in chosen]
            self._exchange.start(self._exchange.send(requests or [msg.Tell(target, text) for target in targets]))

        await self._screen.app.push_screen(dialog, send)

    def recover(self, conflict: Alert) -> None:
        """Merges the lines that an overwrite lost back into the file."""
        if conflict.lost_from:
            self._exchange.start(self._exchange.confirm_and_perform("recover", [conflict.lost_from]))
        else:
            self._screen.show_message("this conflict has no lost lines to merge", "warning")

    def review(self) -> None:
        self._exchange.start(self._review(self._tree.branch))

    async def _review(self, branch: Branch | None) -> None:
        from tower.ui.screens.live_review import LiveReviewScreen

        if branch is None:
            raise TowerError(_NO_SELECTION)
        request = msg.Examine(branch.row.id, alone=branch.states.total() > _MAX_REVIEWED_THREADS)
        with self._screen.app.type_ahead.opening():
            review = (await self._source.ask(request, msg.Reviewed)).review
        screen = LiveReviewScreen(cells.breadcrumb(branch), review, request, self._source, time.time)
        await self._screen.app.push_screen(screen)

    def control_process(self) -> None:
        """Offers to freeze, thaw or end the whole process in which the selected thread runs."""
        branch = self._tree.branch
        self._exchange.start(self._control_process(branch.row if branch else None))

    async def _control_process(self, row: Row | None) -> None:
        if row is None or row.pid is None:
            raise TowerError("select a thread whose process is alive")
        actions: dict[str, msg.Action] = {"t": "thaw"} if row.frozen else {"f": "freeze"}
        actions["e"] = "end"
        warning = f"{row.label} runs in process {row.pid}. This affects every swarm in it; tower lists them first."
        if key := await self._exchange.show_dialog("The whole process", [warning], list(actions.items())):
            await self._exchange.confirm_and_perform(actions[key], [row.id])

    def answer(self) -> None:
        """Opens the inbox at the selected thread if that asks, and otherwise at the first that tower can answer."""
        branch = self._tree.branch_or_wave_parent
        selected = branch.row.id if branch else None
        alerts = sorted(asking(self._tree), key=lambda alert: (alert.thread != selected, not alert.answerable))
        if alerts and alerts[0].thread:
            self._screen.app.push_screen(
                Inbox(self._screen.show_message, self._tree, self._source, alerts[0].thread), self._leave_inbox
            )
        else:
            self._screen.show_message("no thread is asking anything")

    def _leave_inbox(self, to_pane_of: str | None) -> None:
        if to_pane_of:
            self._exchange.start(self._jump_to_pane(self._tree.outline.branches.get(to_pane_of)))

    def attach_or_detach(self, runtimes: Sequence[HookStatus]) -> None:
        self._exchange.start(self._attach_or_detach(runtimes))

    async def _attach_or_detach(self, runtimes: Sequence[HookStatus]) -> None:
        if not any(runtime.attached for runtime in runtimes):
            await self._exchange.confirm_and_perform("attach", [""])
            return
        actions: dict[str, msg.Action] = {}
        if not all(runtime.attached for runtime in runtimes):
            actions["a"] = "attach"
        actions["d"] = "detach"
        lines = [f"{runtime.title}: {'attached' if runtime.attached else 'not attached'}" for runtime in runtimes]
        if key := await self._exchange.show_dialog("Hooks", lines, list(actions.items())):
            await self._exchange.confirm_and_perform(actions[key], [""])

    # Requests that change nothing about an agent

    def jump_to_pane(self) -> None:
        self._exchange.start(self._jump_to_pane(self._tree.branch))

    async def _jump_to_pane(self, branch: Branch | None) -> None:
        if branch is None:
            raise TowerError(_NO_SELECTION)
        if self._screen.keys.allows_control:
            # The pane can be found without a daemon, and then no hook is held either.
            with suppress(TowerError):
                await self._source.ask(msg.LeaveToPane(branch.row.id), msg.TextReply)
        # A thread that has ended or is still queued has no process, but one of its ancestors may.
        row = next((ancestor.row for ancestor in branch.lineage() if ancestor.row.pid), None)
        if row is None or row.pid is None:
            raise TowerError(f"no process is known for {branch.row.label}")
        *_, session = (ancestor.row for ancestor in branch.lineage() if ancestor.row.pid == row.pid)
        request = msg.Visit(row.id, row.pid, row.cwd, client=session.client, title=session.title)
        reply = await self._source.ask(request, msg.Visited)
        self._screen.show_message(reply.words)
        if reply.is_covered:
            # Tower runs in a tmux popup, which would hide the pane.
            self._screen.app.exit()

    def reconnect(self) -> None:
        self._exchange.start(self._source.ask(msg.Hello(), msg.Welcome))


def _topmost(branches: list[Branch]) -> list[Branch]:
    """Leaves out each branch that lies in another, since its threads would get a message twice."""
    chosen = set(branches)
    return [branch for branch in branches if branch.parent is None or chosen.isdisjoint(branch.parent.lineage())]
