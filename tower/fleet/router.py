"""This module sends each request to the hosts that its class declares, and hands back one reply."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import aclosing, suppress
from functools import partial
from typing import TYPE_CHECKING, assert_never, cast

from tower.core.alerts.runaway import Thresholds
from tower.core.errors import TowerError
from tower.core.events import Event
from tower.core.orders import targets
from tower.core.text import line, listing
from tower.core.view.hosts import bare
from tower.core.view.types import View
from tower.fleet import gather, merge_replies, merge_views
from tower.fleet.host import Host, Outcomes
from tower.fleet.undo import UndoHistory
from tower.link import messages as msg
from tower.link.client import ExaminePast, R, ReadTranscript, Unreachable

if TYPE_CHECKING:
    from tower.core.replay.timeline import Timeline


class Fleet:
    """A Fleet is the set of hosts that one client talks to: this machine and any remote ones.

    Each host controls its own threads, so a fleet only routes requests and merges replies. With no remote host it does
    neither, and ids carry no host name.
    """

    def __init__(
        self,
        local: Host,
        remotes: Sequence[Host],
        thresholds: Thresholds,
        *,
        selected: Sequence[Host] = (),
        read_only: bool = False,
        is_for_screen: bool = False,
        holds_prompts: bool = True,
    ) -> None:
        """A target that names no host means the `selected` ones, or all if none is selected."""
        self.hosts = {host.name: host for host in (local, *remotes)}
        self._local = local
        self._thresholds = thresholds
        self._named_selection = list(selected)
        self._read_only = read_only
        self._is_for_screen = is_for_screen
        self._takes_prompts = holds_prompts and is_for_screen and not read_only
        self._watchers = {host: merge_views.HostWatcher(host) for host in self.hosts.values()}
        self._waits_for_view: set[asyncio.Timeout] = set()
        self._order_locks: defaultdict[Host, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._undo_history = UndoHistory()

    async def set_remotes(self, remotes: Sequence[Host]) -> None:
        """Replaces the remote hosts, and closes those that go. An open stream of views goes on with the new ones."""
        removed = [host for host in self.hosts.values() if host is not self._local and host not in remotes]
        # With no remote host this machine's watcher is not in use, so its view is out of date.
        kept = {} if self._is_local_only else self._watchers
        self.hosts = {host.name: host for host in (self._local, *remotes)}
        self._watchers = {host: kept.get(host) or merge_views.HostWatcher(host) for host in self.hosts.values()}
        for wait in self._waits_for_view:
            if not wait.expired():
                wait.reschedule(0)
        for host in removed:
            self._undo_history.forget(host)
        await asyncio.gather(*(host.close() for host in removed))

    @property
    def _selected(self) -> list[Host]:
        return self._named_selection or list(self.hosts.values())

    @property
    def _is_local_only(self) -> bool:
        return len(self.hosts) == 1

    @property
    def _named_hosts(self) -> dict[str, Host]:
        return {"": self._local} if self._is_local_only else self.hosts

    async def views(self, history: bool) -> AsyncGenerator[View, None]:
        is_first_stream = True
        while True:
            hosts = self.hosts
            async with aclosing(self._views_of_present_hosts(history)) as views:
                while hosts is self.hosts:
                    view = await self._next_view(views)
                    if hosts is not self.hosts:
                        break
                    if view is None:
                        return
                    # The threads of this machine must not leave the screen for a moment because a host was added.
                    if is_first_stream or self._is_local_only or not self._watchers[self._local].link.is_connecting:
                        yield view
            is_first_stream = False

    async def _next_view(self, views: AsyncGenerator[View, None]) -> View | None:
        """Returns None if the stream ends, or if `set_remotes` cuts the wait short."""
        with suppress(TimeoutError):
            async with asyncio.timeout(None) as wait:
                self._waits_for_view.add(wait)
                try:
                    return await anext(views, None)
                finally:
                    self._waits_for_view.remove(wait)
        return None

    def _views_of_present_hosts(self, history: bool) -> AsyncGenerator[View, None]:
        if self._is_local_only:
            return self._local.views(history, self._takes_prompts)
        return merge_views.views(list(self._watchers.values()), msg.Watch(history, self._takes_prompts))

    async def ask(self, request: msg.Request, expected: type[R]) -> R:
        if self._read_only and request.is_control:
            raise TowerError("this tower is read-only")
        if request.route is msg.Route.LAST_CHANGE:
            outcomes = await self._undo()
        elif request.is_undoable:
            outcomes = await self._undo_history.record(partial(self._send, request, expected), request.is_ordered)
        else:
            outcomes = await self._send(request, expected)
        # The last remote host may have been removed while it was being asked.
        if not self._is_local_only or list(outcomes) != [self._local]:
            return cast(R, merge_replies.merge(request, outcomes))
        outcome = outcomes[self._local]
        if isinstance(outcome, TowerError):
            raise outcome
        return cast(R, outcome)

    async def _send(self, request: msg.Request, expected: type[R]) -> Outcomes:
        recipients, request = await self._address(request)
        outcomes = await self._ask_each(dict.fromkeys(recipients, request), expected)
        if request.reconnects:
            for watcher in self._watchers.values():
                watcher.retry_now()
        return outcomes

    async def _undo(self) -> Outcomes:
        """Undoes this client's last change on each host that it reached."""
        async with self._undo_history.newest() as change_ids:
            if not change_ids:
                return await self._undo_hosts_newest()
            requests = {host: msg.Undo(change_id) for host, change_id in change_ids.items()}
            outcomes = await self._ask_each(requests, msg.TextReply)
            for host, outcome in outcomes.items():
                if not isinstance(outcome, TowerError):
                    change_ids.pop(host, None)
            return outcomes

    async def _undo_hosts_newest(self) -> Outcomes:
        """Undoes the newest change on the one selected host, whoever made it. `tower undo` always does this."""
        if len(self._selected) > 1:
            raise TowerError("each host has its own orders: say which, as in `tower --host local undo`")
        host = self._selected[0]
        outcome = await self._ask_one(host, msg.Undo(), msg.TextReply)
        if self._is_for_screen and isinstance(outcome, msg.TextReply):
            outcome = msg.TextReply(["that change was not made on this screen", *outcome.lines])
        return {host: outcome}

    async def _ask_one(self, host: Host, request: msg.Request, expected: type[R]) -> R | TowerError:
        try:
            if not request.is_ordered:
                return await host.ask(request, expected)
            async with self._order_locks[host]:
                return await host.ask(request, expected)
        except TowerError as error:
            return error

    async def _ask_each(self, requests: Mapping[Host, msg.Request], expected: type[R]) -> Outcomes:
        outcomes = await asyncio.gather(*(self._ask_one(host, request, expected) for host, request in requests.items()))
        return dict(zip(requests, outcomes, strict=True))

    async def _address(self, request: msg.Request) -> tuple[list[Host], msg.Request]:
        """Returns the hosts that get a request, and the request with its target as those hosts spell it."""
        if self._is_local_only and request.route is not msg.Route.BY_TARGET:
            return [self._local], request
        match request.route:
            case msg.Route.EVERY_HOST:
                return list(self.hosts.values()), request
            case msg.Route.SELECTED_HOSTS:
                return self._selected, request
            case msg.Route.BY_TARGET:
                recipients, target = await self._resolve(request.routing_target())
                return recipients, request.with_target(target)
            case msg.Route.ONE_HOST | msg.Route.LAST_CHANGE:
                if len(self._selected) > 1:
                    raise TowerError("this goes to one host only: say which, as in `tower --host local ...`")
                return self._selected, request
        assert_never(request.route)

    async def _resolve(self, target: str) -> tuple[list[Host], str]:
        """Returns the hosts that a target means, and the target without its host name."""
        if self._is_local_only:
            # A dialog may have been opened before the last remote host was removed.
            return [self._local], bare(self._local.name, target)
        name, slash, rest = target.partition("/")
        if slash and name in self.hosts:
            return [self.hosts[name]], rest
        if len(self._selected) == 1 or not target or targets.broad(target):
            return self._selected, target
        return [await self._host_of_thread(target)], target

    async def _host_of_thread(self, target: str) -> Host:
        here = [host for host in self._selected if host is self._local]
        elsewhere = [host for host in self._selected if host is not self._local]
        outcomes: Outcomes = {}
        # This machine is asked first, so that a dead host never delays an order here.
        for candidates in (here, elsewhere):
            outcomes |= await self._ask_each(dict.fromkeys(candidates, msg.Locate(target)), msg.TextReply)
            matches = [
                host
                for host, outcome in outcomes.items()
                if not isinstance(outcome, targets.UnknownTarget | Unreachable)
            ]
            if len(matches) == 1:
                return matches[0]
        if matches:
            names = listing([host.name for host in matches])
            raise TowerError(f"{line(target)!r} matches on {names}: write it like {matches[0].name}/{line(target)}")
        problem = f"no thread matches {line(target)!r} on any host"
        for host, outcome in outcomes.items():
            if isinstance(outcome, Unreachable):
                problem += f"; {host.name} was not reached: {outcome}"
        raise targets.UnknownTarget(problem)

    def swarms(self) -> AsyncGenerator[msg.Listed, None]:
        return gather.gather(self._named_hosts, msg.ListSwarms(), gather.merge_swarms)

    def expenses(self, since: float | None, until: float | None) -> AsyncGenerator[msg.Expenses, None]:
        return gather.gather(self._named_hosts, msg.ListExpenses(since, until), gather.merge_expenses)

    def search(self, text: str, limit: int) -> AsyncGenerator[msg.Found, None]:
        return gather.gather(self._named_hosts, msg.Search(text, limit), partial(gather.merge_hits, limit))

    async def recording(self, target: str) -> tuple[str, list[Event]]:
        """Returns the name of the host that has a swarm, and the swarm's events."""
        candidates, target = await self._resolve(target)
        host = candidates[0]
        try:
            return host.name, await host.recording(target)
        except TowerError as error:
            if self._is_local_only:
                raise
            raise TowerError(f"{host.name}: {error}") from None

    async def timeline(self, target: str) -> "Timeline":
        from tower.archive import timeline_of

        _, events = await self.recording(target)
        return await timeline_of(events, self._thresholds)

    def transcripts(self, host: str) -> ReadTranscript:
        return partial(self.hosts.get(host, self._local).ask, expected=msg.Transcribed)

    def reviews(self, host: str) -> ExaminePast:
        return partial(self.hosts.get(host, self._local).ask, expected=msg.Reviewed)

    async def close(self) -> None:
        await asyncio.gather(*(host.close() for host in self.hosts.values()))
