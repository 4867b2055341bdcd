"""This module runs the gate, the copies and the repairs in the test's own process, on real files."""

import asyncio
import subprocess
import time
from contextlib import asynccontextmanager
from itertools import count

import pytest

from tower.core import events as ev
from tower.core.tickets import Ticket
from tower.core.view.snapshot import Surroundings
from tower.daemon.ticket_files import with_files
from tower.host.change_signal import ChangeSignal
from tower.host.changes import Observed, RulingsSet
from tower.host.driver import ModelDriver
from tower.review import evidence, repair
from tower.review.copy_store import open_copy_store
from tower.review.file_copies import FileCopier
from tower.review.program_writes import ProgramWrites
from tower.review.revision_keeper import RevisionKeeper
from tower.runtimes.claude.tools import describe


@asynccontextmanager
async def opened_checkout(top, cap=1 << 30):
    async with open_copy_store(top / "copies.db", cap) as store:
        checkout = Checkout(top.resolve() / "shop", store)
        yield checkout
        await checkout.copier.flush()


class Checkout:
    """A Checkout is a folder in which a test plays the agents, the user and the operator."""

    def __init__(self, folder, store):
        self.folder, self.store = folder, store
        folder.mkdir()
        self.keeper = RevisionKeeper(store, lambda: store.cap, pytest.fail)
        self.copier = FileCopier(self.keeper)
        self.programs = ProgramWrites()
        self.driver = ModelDriver(ChangeSignal(), [self.copier.take_effects, self.programs.take_effects])
        self.threads = self.driver.model.tree.threads
        self._calls = count()

    def sh(self, script):
        environment = {"PATH": "/usr/bin:/bin", "HOME": str(self.folder.parent), "GIT_CONFIG_NOSYSTEM": "1"}
        git = 'git() { command git -c user.name=test -c user.email=test@example.invalid "$@"; }\n'
        subprocess.run(["bash", "-c", git + script], cwd=self.folder, env=environment, capture_output=True)

    def save(self, name, text):
        (self.folder / name).write_bytes(text.encode())

    def text(self, name):
        return (self.folder / name).read_bytes().decode()

    def files(self):
        return {path.name: self.text(path.name) for path in self.folder.iterdir() if path.is_file()}

    def tell(self, kind, thread, *fields, **named):
        self.driver.apply(Observed([kind(thread, time.time(), *fields, **named)]))

    @asynccontextmanager
    async def call(self, thread, tool_call, ends=True, result=""):
        """The block runs between a call's two hooks. Without `ends` there is no second, as after an abort."""
        self.tell(ev.ThreadDescribed, thread, label=thread, cwd=str(self.folder))
        self.tell(ev.TurnStarted, thread)
        ticket = Ticket(thread, "tool", time.time(), str(next(self._calls)), tool_class=tool_call.tool_class)
        self.driver.apply(Observed([], with_files(ticket, tool_call, str(self.folder))))
        await self.copier.flush()
        yield
        if ends:
            self.tell(ev.ToolEnded, thread, ticket.call, result)
        self.tell(ev.TurnEnded, thread, "done")
        await self.copier.flush()

    async def run(self, thread, command):
        async with self.call(thread, describe("Bash", {"command": command})):
            await asyncio.to_thread(self.sh, command)

    def snapshot(self):
        return self.driver.model.snapshot(Surroundings([], [], {}), time.time())

    async def review(self, thread):
        found = await evidence.review([self.threads[thread]], self.snapshot(), self.store)
        return {file.path.removeprefix(f"{self.folder}/"): file for file in found.threads[0].files}

    async def plan_revert(self, thread, only=""):
        return await repair.revert(self.threads[thread], only and str(self.folder / only), self.snapshot(), self.store)

    async def revert(self, thread, only=""):
        return await self.carry_out(await self.plan_revert(thread, only))

    async def recover(self, name):
        return await self.carry_out(await repair.recover(str(self.folder / name), self.snapshot(), self.store))

    async def carry_out(self, planned):
        repair_id = await repair.store(planned, self.store)
        await repair.write(planned)
        await self.store.finish_repair(repair_id)
        self.driver.apply(RulingsSet(await self.store.rulings()))
        return repair_id

    async def undo(self, repair_id):
        await repair.undo(repair_id, self.snapshot(), self.store)
        self.driver.apply(RulingsSet(await self.store.rulings()))
