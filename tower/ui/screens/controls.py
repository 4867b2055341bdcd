"""Turns the operator's keys into requests, asks before those that cannot be taken back, and shows the answers."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence

from msgspec.structs import replace
from textual.screen import Screen

from tower.core.alerts.kinds import Alert
from tower.core.control import HookStatus
from tower.core.errors import TowerError
from tower.core.orders.parse import parse
from tower.core.orders.resolve import Intent
from tower.core.orders.types import Kind
from tower.core.view.totals import Branch
from tower.core.view.types import Row
from tower.link import messages as msg
from tower.link.client import Source
from tower.ui import keys
from tower.ui.dialogs import base as dialogs
from tower.ui.dialogs.question import Question
from tower.ui.dialogs.review import page
from tower.ui.screens.drafts import SELECTED
from tower.ui.tree.lines import EVERYTHING
from tower.ui.tree.widget import ThreadTree


class Controls:
    """Each key takes its targets at once, before the next key can move the cursor. The rest runs in a worker."""

    def __init__(self, screen: Screen[None], tree: ThreadTree, source: Source, say: Callable[[str, str], None]) -> None:
        self._screen, self._tree, self._source, self._say = screen, tree, source, say
        self.reaches: Sequence[HookStatus] = ()

    def pause(self) -> None:
        stopped = self._all_have("pause", "kill")
        self._give_each(lambda target: Intent("resume" if stopped else "pause", target))

    def pause_all(self) -> None:
        self.give(Intent("pause", EVERYTHING, off=self._has(EVERYTHING, "pause")))

    def throttle(self, by: int) -> None:
        self._give_each(lambda target: Intent("throttle", target, off=not by, by=by))

    def auto(self) -> None:
        on = all(any(s.order.auto for s in self._tree.orders_on(target)) for target in self._tree.targets())
        self._give_each(lambda target: Intent("throttle", target, off=on, auto=not on))

    def serialize(self) -> None:
        serial = self._all_have("serialize")
        self._give_each(lambda target: Intent("serialize", target, off=serial))

    def protect(self) -> None:
        protected = self._all_have("guard")
        self._give_each(lambda target: Intent("guard", target, off=protected))

    def settle(self, conflict: Alert | None, remedy: int) -> None:
        """The remedies are numbered as the alert offers them."""
        if conflict is None or (remedy == 3 and not conflict.lost_from):
            self._say("no overwrite is in sight" if conflict else "no conflict is in sight", "warning")
        elif remedy == 3:
            self._do(self._confirmed("recover", [conflict.lost_from]))
        else:
            self.give(Intent("guard" if remedy == 1 else "serialize", conflict.scope))

    def review(self) -> None:
        self._do(self._review(self._tree.branch.row if self._tree.branch else None))

    def visit(self) -> None:
        self._do(self._visit(self._tree.branch))

    def kill(self) -> None:
        if targets := self._targets():
            self._do(self._confirmed("kill", targets))

    def undo(self) -> None:
        self._do(self._send([msg.Undo()]))

    def process(self) -> None:
        self._do(self._process(self._tree.branch.row if self._tree.branch else None))

    def answer(self) -> None:
        if branch := self._tree.branch or self._tree.waves_parent:
            self._do(self._answer(branch.row))

    def hooks(self) -> None:
        self._do(self._hooks())

    def restart(self) -> None:
        self._do(self._source.ask(msg.Hello(), msg.Welcome))

    def typed(self, text: str) -> None:
        self._do(self._typed(text, self._tree.targets()))

    def give(self, *intents: Intent) -> None:
        self._do(self._send([msg.Give(intent) for intent in intents]))

    def _targets(self) -> list[str]:
        if not (targets := self._tree.targets()):
            self._say("select a thread first", "warning")
        return targets

    def _has(self, target: str, *kinds: Kind) -> bool:
        return any(standing.order.kind in kinds for standing in self._tree.orders_on(target))

    def _all_have(self, *kinds: Kind) -> bool:
        return all(self._has(target, *kinds) for target in self._tree.targets())

    def _give_each(self, intent: Callable[[str], Intent]) -> None:
        if targets := self._targets():
            self.give(*map(intent, targets))

    def _do(self, exchange: Awaitable[object]) -> None:
        async def reported() -> None:
            try:
                await exchange
            except TowerError as error:
                if error.is_report:
                    await self._choose(
                        "Not done" + " everywhere" * str(error).startswith("reached "), str(error).splitlines()
                    )
                else:
                    self._say(str(error), "danger")

        self._screen.run_worker(reported())

    async def _send(self, requests: Sequence[msg.Request]) -> None:
        replies = await asyncio.gather(*(self._source.ask(request, msg.Said) for request in requests))
        self._say("; ".join(line for reply in replies for line in reply.lines), "held")

    async def _choose(
        self, title: str, lines: Sequence[str], answers: dialogs.Hints = (), diff: str = ""
    ) -> str | None:
        return await self._screen.app.push_screen_wait(dialogs.message(title, lines, answers, diff))

    async def _review(self, row: Row | None) -> None:
        if row is None:
            raise TowerError("select a thread first")
        text = page((await self._source.ask(msg.Examine(row.id, alone=True), msg.Reviewed)).review)
        offers = [] if keys.is_read_only() else [("a", "accept"), ("r", "revert")]
        key = await self._screen.app.push_screen_wait(dialogs.Page("Review", lambda: text, offers))
        if key:
            await (self._send([msg.Perform("accept", row.id)]) if key == "a" else self._confirmed("revert", [row.id]))

    async def _visit(self, branch: Branch | None) -> None:
        if branch is None:
            raise TowerError("select a thread first")
        # A thread that has ended or is still queued has no process, but its swarm may.
        if (row := next((above.row for above in branch.lineage() if above.row.pid), None)) is None:
            raise TowerError(f"no process is known for {branch.row.label}")
        visited = await self._source.ask(msg.Visit(row.id, row.pid or 0, row.cwd), msg.Visited)
        self._say(visited.words, "held")
        if visited.is_covered:
            self._screen.app.exit()

    async def _typed(self, text: str, selected: list[str]) -> None:
        intent = parse(text)
        if not (targets := selected if intent.target == SELECTED else [intent.target]):
            raise TowerError("select a thread first")
        requests = [msg.Give(replace(intent, target=target)) for target in targets]
        await (self._confirmed("kill", targets) if intent.verb == "kill" else self._send(requests))

    async def _confirmed(self, action: msg.Action, targets: Sequence[str]) -> None:
        previews = [await self._source.ask(msg.Preview(action, target), msg.Said) for target in targets]
        lines = [line for preview in previews for line in preview.lines]
        if not await self._choose(
            f"{action.capitalize()}?", lines, [("y", action)], "".join(preview.diff for preview in previews)
        ):
            self._say("nothing was changed", "held")
            return
        self._say(f"{action}: under way", "held")
        reports = await asyncio.gather(*(self._source.ask(msg.Perform(action, target), msg.Said) for target in targets))
        # What comes with a diff has been read in the preview.
        lines = [line for report in reports for line in report.lines[: 1 if report.diff else None]]
        self._say(" ".join(line if line.endswith(":") else f"{line}." for line in lines), "held")
        if any(report.grave for report in reports):
            await self._choose("Left behind", lines)

    async def _process(self, row: Row | None) -> None:
        if row is None or row.pid is None:
            raise TowerError("select a thread whose process is alive")
        first: msg.Action = "thaw" if row.frozen else "freeze"
        about = f"{row.label} lives in process {row.pid}. This hits every swarm in it; tower lists them first."
        if key := await self._choose("The whole process", [about], [(first[0], first), ("e", "end")]):
            await self._confirmed("end" if key == "e" else first, [row.id])

    async def _answer(self, row: Row) -> None:
        question = (await self._source.ask(msg.Describe(row.id), msg.Described)).detail.question
        if question is None:
            where = ("pane", ": {} goes to its own pane") if row.state == "asking" else ("next_alert", ": {} finds one")
            raise TowerError(f"{row.label} has no question that tower can answer{keys.hint(*where)}")
        answers = []
        for prompt in question.prompts:
            if (given := await self._screen.app.push_screen_wait(Question(row.label, prompt))) is None:
                return
            answers.append(given)
        await self._send([msg.Answer(row.id, answers, question.ref)])

    async def _hooks(self) -> None:
        key: str | None = "a"
        if any(reach.attached for reach in self.reaches):
            about = [f"{reach.title}: {'attached' if reach.attached else 'not attached'}" for reach in self.reaches]
            offers = [] if all(reach.attached for reach in self.reaches) else [("a", "attach")]
            key = await self._choose("Hooks", about, [*offers, ("d", "detach")])
        if key:
            await self._confirmed("attach" if key == "a" else "detach", [""])
