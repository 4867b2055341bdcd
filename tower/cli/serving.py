"""`tower daemon`, and the daemon that other commands start on demand."""

import asyncio
import os
import sys

from tower.core.errors import TowerError
from tower.daemon import lifecycle
from tower.link import messages as msg
from tower.link.client import Client, R
from tower.paths import Paths


async def _ensure() -> tuple[msg.Welcome, bool]:
    welcome, started = await lifecycle.start(os.environ)
    if started and welcome.warning:
        print(f"tower: {welcome.warning}", file=sys.stderr)
    return welcome, started


async def connect() -> Client:
    await _ensure()
    return Client(Paths(os.environ).socket)


def ask(request: msg.Request, expected: type[R]) -> R:
    async def exchange() -> R:
        return await (await connect()).ask(request, expected)

    return asyncio.run(exchange())


def start() -> None:
    welcome, started = asyncio.run(_ensure())
    print(f"daemon {'started' if started else 'already running'}, pid {welcome.pid}")


def stop() -> None:
    stopped = asyncio.run(lifecycle.stop(Paths(os.environ)))
    print("daemon stopped; every hold is released" if stopped else "no daemon was running")


def run() -> None:
    from tower.daemon import main

    if not asyncio.run(main.run(os.environ)):
        raise TowerError("a daemon is already running")
