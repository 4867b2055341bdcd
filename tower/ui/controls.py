"""Turns the operator's keys into requests, asks before those that cannot be taken back, and shows the answers."""

import asyncio
from collections.abc import Callable, Sequence

from textual.app import App

from tower.core.control import Reach
from tower.core.errors import TowerError
from tower.core.intents import Intent, parse
from tower.core.views import Row
from tower.link import messages as msg
from tower.link.client import Source
from tower.ui import dialogs

_NAMES = {"kill": "Kill", "freeze": "Freeze", "thaw": "Thaw", "end": "End", "attach": "Attach", "detach": "Detach"}


class Controls:
    """Each method is one exchange with the operator, and runs as a worker. Failures are TowerErrors."""

    def __init__(self, app: App[str], source: Source, say: Callable[[str], None]) -> None:
        self._app, self._source, self._say = app, source, say
        self._in_order = asyncio.Lock()

    async def _ask(self, request: msg.Request) -> list[str]:
        return (await self._source.ask(request, msg.Said)).lines

    async def give(self, intents: Sequence[Intent]) -> None:
        async with self._in_order:
            said = [line for intent in intents for line in await self._ask(msg.Give(intent))]
        self._say("; ".join(said))

    async def undo(self) -> None:
        async with self._in_order:
            self._say("; ".join(await self._ask(msg.Undo())))

    async def typed(self, text: str) -> None:
        intent = parse(text)
        await (self.confirmed("kill", [intent.target]) if intent.verb == "kill" else self.give([intent]))

    async def confirmed(self, action: msg.Action, targets: Sequence[str]) -> None:
        preview = [line for target in targets for line in await self._ask(msg.Preview(action, target))]
        if not await self._app.push_screen_wait(dialogs.message(f"{_NAMES[action]}?", preview, [("y", action)])):
            self._say("nothing was changed")
            return
        self._say(f"{action}: under way")
        reports = await asyncio.gather(*(self._ask(msg.Perform(action, target)) for target in targets))
        lines = [line for report in reports for line in report]
        self._say(lines[0].rstrip(":"))
        if action in ("kill", "attach", "detach"):
            await self._app.push_screen_wait(dialogs.message(f"{_NAMES[action]}: done", lines))

    async def process(self, row: Row | None) -> None:
        if row is None or row.pid is None:
            raise TowerError("select a thread whose process is alive")
        first: msg.Action = "thaw" if row.frozen else "freeze"
        about = [
            f"{row.label} lives in process {row.pid}, with its whole swarm and perhaps others.",
            "Tower lists them first.",
        ]
        answers = [(first[0], first), ("e", "end")]
        if key := await self._app.push_screen_wait(dialogs.message("The whole process", about, answers)):
            await self.confirmed("end" if key == "e" else first, [row.id])

    async def hooks(self, reaches: Sequence[Reach]) -> None:
        key: str | None = "a"
        if any(reach.attached for reach in reaches):
            about = [f"{reach.title}: {'attached' if reach.attached else 'not attached'}" for reach in reaches]
            answers = [("a", "attach"), ("d", "detach")][all(reach.attached for reach in reaches) :]
            key = await self._app.push_screen_wait(dialogs.message("Hooks", about, answers))
        if key:
            await self.confirmed("attach" if key == "a" else "detach", [""])
