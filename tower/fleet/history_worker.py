"""This is the process that `history_client.py` starts. It reads one request, and prints the replies."""

import asyncio
import gc
import os
import sys
import time
from collections.abc import Callable
from math import inf

from tower import config
from tower.core.errors import TowerError
from tower.core.replay.summaries import summarize
from tower.ingest.indexer import Progress
from tower.link import messages as msg
from tower.paths import Paths

_PROGRESS_INTERVAL_S = 0.2
_NEWEST_S = 3 * 86_400
_NICENESS = 5
"""The screen and the agents get the cores first."""


def _send(reply: msg.Reply) -> None:
    sys.stdout.buffer.write(msg.encode(reply))
    sys.stdout.buffer.flush()


def _warn(words: str) -> None:
    _send(msg.TextReply([words]))


def _reporter(reply: Callable[[float], msg.Reply]) -> Progress:
    """Returns a callback that sends such a reply now and then. Short work sends none."""
    due_at = inf

    def report(done: int, total: int) -> None:
        nonlocal due_at
        now = time.monotonic()
        if now >= due_at:
            _send(reply(done / max(total, 1)))
        if now >= due_at or due_at == inf:
            due_at = now + _PROGRESS_INTERVAL_S

    return report


async def _list_swarms(settings: config.Config) -> msg.Listed:
    """Sends the newest swarms ahead, since they are at the top of the list and a first reading of all takes seconds."""
    from tower.archive import Archive
    from tower.host.look import look_once
    from tower.runtimes import registry

    runtimes = registry.load(os.environ)
    since = time.time() - _NEWEST_S
    newest = await look_once(os.environ, runtimes, settings, True, lambda done, total: None, history_since=since)
    swarms = summarize(newest, newest.rows)
    _send(msg.Listed(swarms, progress=0.0))
    logged = await look_once(os.environ, runtimes, settings, True, _reporter(lambda share: msg.Listed(swarms, share)))
    archive = Archive(os.environ, settings)
    complete = await archive.complete(logged)
    for warning in sorted(archive.warnings):
        _warn(warning)
    return msg.Listed(summarize(complete, logged.rows))


def _answer(request: msg.Request) -> msg.Reply:
    settings, _ = config.load_or_fall_back(Paths(os.environ))
    match request:
        case msg.ListExpenses():
            from tower.history.spend import expenses

            progress = _reporter(lambda share: msg.Expenses([], share))
            return msg.Expenses(expenses(os.environ, settings, request.since, request.until, progress, _warn))
        case msg.Search():
            from tower.history.search import search

            progress = _reporter(lambda share: msg.Found([], 0, share))
            return msg.Found(*search(os.environ, settings, request.text, request.limit, progress, _warn))
        case msg.ListSwarms():
            return asyncio.run(_list_swarms(settings))
    raise TowerError("that request is not about the history")


def main() -> None:
    gc.disable()
    os.nice(_NICENESS)
    try:
        _send(_answer(msg.REQUEST.decode(sys.stdin.buffer.read())))
    except TowerError as error:
        _send(msg.Failed.of(error))
    # A normal exit would free the objects of a long history one by one.
    os._exit(0)


if __name__ == "__main__":
    main()
