"""This machine and any remote hosts, as one source of views and one place to send requests to.

Each host rules its own threads. A fleet only routes and merges, and with no remote host it does neither.
"""

import asyncio
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from functools import partial
from typing import cast

from msgspec.structs import replace

from tower.core.alerts.runaway import Thresholds
from tower.core.errors import TowerError
from tower.core.events import Event
from tower.core.orders import targets
from tower.core.replay.summaries import Summary
from tower.core.replay.timeline import Timeline
from tower.core.text import line, listing
from tower.core.view import hosts
from tower.core.view.types import View
from tower.fleet import merge_replies, merge_views
from tower.fleet.host import Host
from tower.fleet.undo import UndoHistory
from tower.link import messages as msg
from tower.link.client import R, Unreachable


class Fleet:
    def __init__(self, local: Host, remotes: Sequence[Host], limits: Thresholds) -> None:
        self.hosts, self._local, self._limits = {host.name: host for host in (local, *remotes)}, local, limits
        self.aimed_at = list(self.hosts.values())
        """The hosts that are meant by a target that names none."""
        self.read_only = False
        self._watchers = [merge_views.Watcher(host) for host in self.hosts.values()]
        self._in_order = {host: asyncio.Lock() for host in self.hosts.values()}
        self._history = UndoHistory()

    @property
    def _is_alone(self) -> bool:
        return len(self.hosts) == 1

    def views(self, history: bool) -> AsyncGenerator[View, None]:
        return self._local.views(history) if self._is_alone else merge_views.views(self._watchers, history)

    async def ask(self, request: msg.Request, expected: type[R]) -> R:
        if self.read_only and msg.is_control(request):
            raise TowerError("this tower is read-only")
        if isinstance(request, msg.Undo):
            outcomes = await self._undo()
        elif msg.is_undoable(request):
            outcomes = await self._history.record(partial(self._send, request, expected), isinstance(request, msg.Give))
        else:
            outcomes = await self._send(request, expected)
        if self._is_alone:
            if isinstance(outcome := outcomes[self._local], TowerError):
                raise outcome
            return cast(R, outcome)
        return cast(R, merge_replies.one_answer(request, outcomes))

    async def _send(self, request: msg.Request, expected: type[R]) -> merge_replies.Outcomes:
        where, request = ([self._local], request) if self._is_alone else await self._route(request)
        outcomes = await self._ask_each(dict.fromkeys(where, request), expected)
        if isinstance(request, msg.Hello):
            for watcher in self._watchers:
                watcher.woken.set()
        return outcomes

    async def _undo(self) -> merge_replies.Outcomes:
        async with self._history.newest() as change_ids:
            if not change_ids:
                if len(self.aimed_at) > 1:
                    raise TowerError("each host has its own orders: say which, as in `tower --host local undo`")
                return await self._ask_each({self.aimed_at[0]: msg.Undo()}, msg.Said)
            outcomes = await self._ask_each({host: msg.Undo(id) for host, id in change_ids.items()}, msg.Said)
            for host, outcome in outcomes.items():
                if not isinstance(outcome, TowerError):
                    del change_ids[host]
            return outcomes

    async def _ask_one(self, host: Host, request: msg.Request, expected: type[R]) -> R:
        if isinstance(request, msg.Give | msg.Undo):
            async with self._in_order[host]:
                return await host.ask(request, expected)
        return await host.ask(request, expected)

    async def _ask_each(self, requests: dict[Host, msg.Request], expected: type[R]) -> merge_replies.Outcomes:
        async def outcome(host: Host) -> R | TowerError:
            try:
                return await self._ask_one(host, requests[host], expected)
            except TowerError as error:
                return error

        return dict(zip(requests, await asyncio.gather(*map(outcome, requests)), strict=True))

    async def _route(self, request: msg.Request) -> tuple[list[Host], msg.Request]:
        match request:
            case msg.Look() | msg.Hello():
                return list(self.hosts.values()), request
            case msg.Give():
                where, target = await self._find(request.intent.target)
                return where, msg.Give(replace(request.intent, target=target))
            case msg.Describe() | msg.Answer() | msg.Visit():
                where, target = await self._find(request.thread)
                return where, replace(request, thread=target)
            case msg.Examine() | msg.Preview() | msg.Perform():
                where, target = await self._find(request.target)
                return where, replace(request, target=target)
        return self.aimed_at, request

    async def _find(self, target: str) -> tuple[list[Host], str]:
        """The hosts that a target means, and what it is called there."""
        name, slash, rest = target.partition("/")
        if slash and name in self.hosts:
            return [self.hosts[name]], rest
        if len(self.aimed_at) == 1 or not target or targets.broad(target):
            return self.aimed_at, target
        outcomes: merge_replies.Outcomes = {}
        # This machine first, so that a dead host never delays an order here.
        for some in (
            [h for h in self.aimed_at if h is self._local],
            [h for h in self.aimed_at if h is not self._local],
        ):
            outcomes |= await self._ask_each(dict.fromkeys(some, msg.Locate(target)), msg.Said)
            found = [h for h, o in outcomes.items() if not isinstance(o, targets.UnknownTarget | Unreachable)]
            if len(found) == 1:
                return found, target
        if found:
            names = listing([host.name for host in found])
            raise TowerError(f"{line(target)!r} matches on {names}: write it like {found[0].name}/{line(target)}")
        missed = "".join(
            f"; {host.name} was not reached: {o}" for host, o in outcomes.items() if isinstance(o, Unreachable)
        )
        raise targets.UnknownTarget(f"no thread matches {line(target)!r} on any host{missed}")

    # The past

    async def swarms(self) -> AsyncGenerator[list[Summary], None]:
        """Raises at the end, if a host could not be asked."""
        found: dict[str, list[Summary]] = {}
        missed: list[str] = []
        news = asyncio.Queue[bool]()

        async def take(host: Host) -> None:
            name = "" if self._is_alone else host.name
            try:
                async with aclosing(host.replies(msg.ListSwarms())) as replies:
                    async for reply in replies:
                        swarms = cast(msg.Listed, reply).swarms
                        found[name] = [replace(s, id=hosts.qualified(name, s.id), host=name) for s in swarms]
                        news.put_nowait(False)
            except TowerError as error:
                missed.append(f"{name}: {error}" if name else str(error))
            finally:
                news.put_nowait(True)

        tasks = [asyncio.create_task(take(host)) for host in self.hosts.values()]
        try:
            for _ in tasks:
                while not await news.get():
                    yield [swarm for swarms in found.values() for swarm in swarms]
        finally:
            for task in tasks:
                task.cancel()
        if missed:
            raise TowerError("; ".join(missed))

    async def recording(self, target: str) -> tuple[str, list[Event]]:
        """With the name of its host."""
        (host, *_), target = ([self._local], target) if self._is_alone else await self._find(target)
        try:
            return host.name, await host.recording(target)
        except TowerError as error:
            raise error if self._is_alone else TowerError(f"{host.name}: {error}") from None

    async def timeline(self, target: str) -> Timeline:
        from tower.archive import timeline_of

        return await timeline_of((await self.recording(target))[1], self._limits)

    async def close(self) -> None:
        await asyncio.gather(*(host.close() for host in self.hosts.values()))
