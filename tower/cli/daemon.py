"""This module is `tower daemon`, which starts, stops or runs the daemon."""

import asyncio
import os

from tower.cli.common import connections
from tower.core.errors import TowerError
from tower.daemon import lifecycle
from tower.paths import Paths


def start() -> None:
    connections.tolerate_bad_config()
    welcome, started = asyncio.run(connections.local().start())
    print(f"daemon {'started' if started else 'already running'}, pid {welcome.pid}")


def stop() -> None:
    connections.tolerate_bad_config()
    stopped = asyncio.run(lifecycle.stop(Paths(os.environ)))
    print("daemon stopped; every hold is released" if stopped else "no daemon was running")


def run() -> None:
    from tower.daemon import main

    if not main.run(os.environ):
        raise TowerError("a daemon is already running")
