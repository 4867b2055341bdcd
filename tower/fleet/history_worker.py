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
from tower.core.view.types import View
from tower.ingest.indexer import Progress
from tower.link import messages as msg
from tower.paths import Paths

_PROGRESS_INTERVAL_S = 0.2
_NEWEST_S = 3 * 86_400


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


def _list_swarms(settings: config.Config) -> msg.Listed:
    """Sends the newest swarms ahead, since they are at the top of the list and a first reading of all takes seconds."""
    from tower.host.look import look_once
    from tower.runtimes import registry

    runtimes = registry.load(os.environ)

    def look(since: float, progress: Progress) -> View:
        # Each look has an event loop of its own. The threads of an earlier one would keep it from forking workers.
        return asyncio.run(look_once(os.environ, runtimes, settings, True, progress, history_since=since))

    newest = look(time.time() - _NEWEST_S, lambda done, total: None)
    swarms = summarize(newest, newest.rows)
    _send(msg.Listed(swarms, progress=0.0))
    logged = look(-inf, _reporter(lambda share: msg.Listed(swarms, share)))
    if not Paths(os.environ).recordings.exists():
        return msg.Listed(summarize(logged, logged.rows))
    from tower.archive import Archive

    archive = Archive(os.environ, settings)
    complete = asyncio.run(archive.complete(logged))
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
            return _list_swarms(settings)
    raise TowerError("that request is not about the history")


def main() -> None:
    gc.disable()
    try:
        _send(_answer(msg.REQUEST.decode(sys.stdin.buffer.read())))
    except TowerError as error:
        _send(msg.Failed.of(error))
    # A normal exit would free the objects of a long history one by one.
    os._exit(0)


if __name__ == "__main__":
    main()
