"""This module runs a real Valkey or Redis server on loopback, and hosts that share limits through it in one process."""

import asyncio
import os
import shutil
import socket
import time
from contextlib import suppress

from tests.support.home import free_port, missing, until
from tests.support.world import ATTACHED
from tower.core import events as ev
from tower.core.orders import parse
from tower.core.orders.resolve import resolve
from tower.core.tickets import Granted, Ticket
from tower.core.view.snapshot import Surroundings
from tower.host import changes
from tower.host.change_signal import ChangeSignal
from tower.host.driver import ModelDriver
from tower.shared.member import Member
from tower.shared.memory import ServerMemory


class Valkey:
    """A Valkey is a server that keeps nothing on disk, so it is empty after a restart."""

    def __init__(self, home, password=""):
        self._home = home
        self._program = os.environ.get("VALKEY_SERVER") or shutil.which("valkey-server") or shutil.which("redis-server")
        if not self._program:
            missing("neither valkey-server nor redis-server is installed: see docs/development.md")
        self._options = ["--requirepass", password] if password else []
        self.port = free_port()
        self.url = f"valkey://{f':{password}@' if password else ''}127.0.0.1:{self.port}/0"
        self.start()

    def start(self):
        options = ["--bind", "127.0.0.1", "--port", self.port, "--save", "", *self._options]
        # The server would overwrite its environment with its title, and the home could then not find it.
        self._process = self._home.start(self._program, *options, "--set-proc-title", "no")
        until(self._listens, "the server to listen")

    def _listens(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def kill(self):
        self._process.kill()
        self._process.wait()


class CountingMember(Member):
    """A CountingMember is a Member that counts its exchanges with the server."""

    exchanges = 0

    async def _exchange(self, server, report):
        settled = await super()._exchange(server, report)
        self.exchanges += 1
        return settled


class SmallHost:
    """A SmallHost is a real gate and a real member of a server, with coroutines in the place of agents."""

    def __init__(self, url, name, folder):
        self.lock = asyncio.Lock()
        self.trouble = ""
        self._waiting = {}
        self.driver = ModelDriver(ChangeSignal(), [self._answer])
        self.driver.apply(changes.OrdersSet([]))
        memory = ServerMemory(host=name)
        self.member = CountingMember(url, memory, folder / name, self.driver, self, self._note_trouble)
        self._task = asyncio.create_task(self.member.run())

    def _note_trouble(self, words):
        self.trouble = words

    def _answer(self, effects):
        for effect in effects:
            if isinstance(effect, Granted) and not (waiting := self._waiting.pop(effect.ticket)).done():
                waiting.set_result(None)

    @property
    def orders(self):
        return [str(order) for order in self.driver.model.orders]

    def snapshot(self):
        return self.driver.model.snapshot(Surroundings([ATTACHED], [], {}), time.time())

    async def take_over(self, change):
        self.driver.apply(changes.OrdersSet(change.onto(self.driver.model.orders)))

    async def order(self, text):
        resolution = resolve(parse.parse(text), self.snapshot())
        for ref in resolution.approvals:
            self.driver.apply(changes.Answered(ref))
        await self.take_over(resolution.change)
        await self.member.flush()

    def tell(self, kind, thread, *fields, **named):
        self.driver.apply(changes.Observed([kind(thread, time.time(), *fields, **named)]))

    def start(self, thread, provider="zai"):
        self.tell(ev.ThreadDescribed, thread, runtime="sim", provider=provider)
        self.tell(ev.TurnStarted, thread)
        self.tell(ev.HookCalled, thread)

    def ask(self, thread):
        """Returns a future that is done once the thread may call the model."""
        ticket = Ticket(thread, "model", time.time())
        granted = self._waiting[ticket] = asyncio.get_running_loop().create_future()
        self.driver.apply(changes.Observed([], ticket))
        return granted

    def reply(self, thread, tokens=10):
        self.tell(ev.TokensSpent, thread, ev.Tokens(tokens, 0, 0, 0))
        self.tell(ev.RequestEnded, thread)

    async def die(self):
        """Stops speaking to the server, and gives nothing back."""
        self._task.cancel()
        with suppress(asyncio.CancelledError):
            await self._task


async def soon(condition, limit=30):
    """Waits on the event loop until the condition is true."""
    async with asyncio.timeout(limit):
        while not condition():
            await asyncio.sleep(0.01)
