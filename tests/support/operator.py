"""This module gives orders to a daemon from the tests' own process, while the SDK runs in that process too."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

from tests.support.home import until
from tower.core.orders import parse
from tower.link import messages as msg
from tower.link.client import Client


class Operator:
    """An Operator makes a scratch home the home of this process, and speaks to its daemon with no command."""

    def __init__(self, home, monkeypatch):
        self.home = home
        monkeypatch.setenv("HOME", str(home.path))
        monkeypatch.delenv("TOWER_THREAD", raising=False)
        monkeypatch.chdir(home.project)

    def ask(self, request, expected=msg.TextReply):
        # The caller may be inside an event loop.
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(asyncio.run, Client(self.home.state / "daemon.sock").ask(request, expected)).result()

    def order(self, text):
        self.ask(msg.Give(parse.parse(text)))

    def kill(self, thread, reason=""):
        self.ask(msg.Perform("kill", thread, reason=reason))

    def rows(self):
        return self.ask(msg.Look(), msg.Update).onto(None).rows

    def row(self, thread):
        return self.rows()[thread.id]

    def state(self, thread):
        row = self.rows().get(thread.id)
        return row and row.state

    def until_state(self, thread, *states):
        until(lambda: self.state(thread) in states, lambda: f"{states}, but {thread.name} is {self.state(thread)}")

    async def sees(self, thread, *states):
        await asyncio.to_thread(self.until_state, thread, *states)
