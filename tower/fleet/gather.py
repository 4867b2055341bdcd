"""This module asks all hosts about their history, and merges their replies as they come."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Iterable, Mapping
from contextlib import aclosing
from typing import TypeVar, cast

from msgspec.structs import replace

from tower.core.errors import TowerError
from tower.core.view.hosts import qualified
from tower.fleet.host import Host
from tower.link import messages as msg

R = TypeVar("R", msg.Listed, msg.Expenses, msg.Found)


async def gather(
    hosts: Mapping[str, Host], request: msg.Request, merge: Callable[[dict[str, R]], R]
) -> AsyncGenerator[R, None]:
    """Yields the latest replies of the hosts as one, each time that a host says more. Raises at the end if one failed.

    `hosts` has them by name. The name is empty if this machine is the only one.
    """
    latest: dict[str, R] = {}
    missed: list[str] = []
    news = asyncio.Queue[bool]()  # An item is True when a host has finished, and False when it has replied.

    async def collect(name: str, host: Host) -> None:
        try:
            async with aclosing(host.replies(request)) as replies:
                async for reply in replies:
                    latest[name] = cast(R, reply)
                    news.put_nowait(False)
        except TowerError as error:
            missed.append(f"{name}: {error}" if name else str(error))
        finally:
            news.put_nowait(True)

    tasks = [asyncio.create_task(collect(name, host)) for name, host in hosts.items()]
    unfinished = len(tasks)
    try:
        while unfinished:
            has_finished = await news.get()
            if has_finished:
                unfinished -= 1
            else:
                yield latest[""] if "" in latest else merge(latest)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    if missed:
        raise TowerError("; ".join(missed))


def merge_swarms(replies: dict[str, msg.Listed]) -> msg.Listed:
    swarms = [
        replace(swarm, id=qualified(host, swarm.id), host=host)
        for host, reply in replies.items()
        for swarm in reply.swarms
    ]
    return msg.Listed(swarms, _slowest(reply.progress for reply in replies.values()))


def merge_expenses(replies: dict[str, msg.Expenses]) -> msg.Expenses:
    expenses = [replace(expense, host=host) for host, reply in replies.items() for expense in reply.expenses]
    return msg.Expenses(expenses, _slowest(reply.progress for reply in replies.values()))


def merge_hits(limit: int, replies: dict[str, msg.Found]) -> msg.Found:
    hits = [replace(hit, host=host) for host, reply in replies.items() for hit in reply.hits]
    hits.sort(key=lambda hit: -hit.at)
    more = sum(reply.more for reply in replies.values()) + len(hits[limit:])
    return msg.Found(hits[:limit], more, _slowest(reply.progress for reply in replies.values()))


def _slowest(shares: Iterable[float | None]) -> float | None:
    return min((share for share in shares if share is not None), default=None)
