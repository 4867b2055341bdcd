"""This module answers requests on this machine, with or without a daemon."""

import asyncio
import time
from collections.abc import AsyncGenerator, Callable, Iterator, Mapping
from contextlib import aclosing, contextmanager, suppress
from typing import TYPE_CHECKING

from tower import config
from tower.core.errors import TowerError
from tower.core.events import Event
from tower.core.orders.targets import UnknownTarget
from tower.core.orders.types import with_rules
from tower.core.view.hosts import LOCAL
from tower.core.view.types import OrderStatus, View
from tower.cycle_collector import in_bulk
from tower.daemon import lifecycle
from tower.fleet import history_client
from tower.fleet.host import Host
from tower.link import messages as msg
from tower.link.client import Client
from tower.paths import Paths

if TYPE_CHECKING:
    from tower.archive import Archive
    from tower.archive.transcripts import TranscriptService


class LocalHost(Host):
    """A LocalHost is this machine as a host of the fleet.

    It answers what it can from the logs and the store, so that looking needs no daemon and leaves none behind. It
    passes the other requests to the daemon. Heavy modules are imported where they are used, since an order needs none.
    """

    name = LOCAL

    def __init__(
        self,
        environ: Mapping[str, str],
        warn: Callable[[str], None],
        progress: Callable[[int, int], None] | None = None,
    ) -> None:
        """`progress` is told how a long reading of logs gets on. Such a reading then keeps the event loop busy."""
        self._progress = progress
        self._environ = environ
        self._paths = Paths(environ)
        self._warn = warn
        self._warned: set[str] = set()
        self._daemon = Client(self._paths.socket)
        self._transcripts: TranscriptService | None = None

    async def replies(self, request: msg.Request) -> AsyncGenerator[msg.Reply, None]:
        match request:
            case msg.Look():
                yield msg.Update.between(None, await self._look(request))
            case msg.ListOrders():
                yield await self._orders()
            case msg.Locate():
                yield await self._locate(request)
            case msg.Visit():
                from tower.actions.tmux_jump import visit

                yield await asyncio.to_thread(visit, request, self._environ)
            case msg.ExaminePast():
                with self._archive() as archive:
                    review = await archive.review(request.target, request.until)
                yield msg.Reviewed(review)
            case msg.Read():
                self._transcripts = self._transcripts or await asyncio.to_thread(self._new_transcript_service)
                yield await self._transcripts.read(request)
            case msg.ListSwarms() | msg.ListExpenses() | msg.Search():
                async with aclosing(history_client.replies(request, self._environ, self._warn_once)) as replies:
                    async for reply in replies:
                        yield reply
            case _:
                if request.starts_daemon:
                    await self.start()
                async with aclosing(self._daemon.replies(request)) as replies:
                    async for reply in replies:
                        if isinstance(reply, msg.Delegated):
                            from tower.fleet import delegated

                            reply = await delegated.run(reply, self._environ)
                        yield reply
                        if not request.is_streamed:
                            return

    async def start(self) -> tuple[msg.Welcome, bool]:
        """Starts the daemon unless it runs. Returns its welcome, and whether this call started it."""
        welcome, started = await lifecycle.start(self._environ)
        if started and welcome.warning:
            self._warn(welcome.warning)
        return welcome, started

    async def note_moved_logs(self) -> None:
        """Has a running daemon list the logs now. If it does not answer, it still does so at its next sweep."""
        with suppress(TowerError):
            if await lifecycle.greet(self._paths):
                await self._daemon.ask(msg.Look(False, in_memory=True), msg.Update)

    def _warn_once(self, words: str) -> None:
        """The screen asks about the history again and again, and gets the same warnings each time."""
        if words not in self._warned:
            self._warned.add(words)
            self._warn(words)

    def _usable_config(self) -> config.Config:
        """Orders must work on a broken config. The command has already warned of it, or has failed."""
        return config.load_or_fall_back(self._paths)[0]

    def _new_transcript_service(self) -> "TranscriptService":
        """This runs off the event loop, since the screen must not wait for its imports."""
        from tower.archive.transcripts import TranscriptService

        return TranscriptService(self._environ)

    @contextmanager
    def _archive(self) -> Iterator["Archive"]:
        from tower.archive import Archive

        archive = Archive(self._environ, self._usable_config())
        try:
            yield archive
        finally:
            for warning in sorted(archive.warnings):
                self._warn(warning)

    async def recording(self, target: str) -> list[Event]:
        with self._archive() as archive:
            return await archive.recording(target)

    async def _locate(self, request: msg.Locate) -> msg.TextReply:
        if await lifecycle.greet(self._paths):
            with suppress(UnknownTarget):
                return await self._daemon.ask(request, msg.TextReply)
        with self._archive() as archive:
            await archive.find(request.target)
        return msg.TextReply([])

    async def _look(self, request: msg.Look) -> View:
        if request.at is not None:
            with self._archive() as archive:
                return await archive.view(request.at, request.history)
        view = await self._current_view(request.history)
        if request.history and self._paths.recordings.exists():
            with self._archive() as archive:
                return await archive.complete(view)
        return view

    async def _current_view(self, history: bool) -> View:
        from tower.runtimes import registry

        settings = config.load(self._paths.config)
        runtimes = registry.load(self._environ)
        folders = tuple(str(folder) for runtime in runtimes.values() for folder in runtime.folders())
        # A daemon that was started with another CODEX_HOME, say, cannot answer for this shell.
        welcome = await lifecycle.greet(self._paths)
        from_daemon = None
        if welcome and welcome.folders == folders:
            from_daemon = (await self._daemon.ask(msg.Look(history, in_memory=True), msg.Update)).onto(None)
            if not history:
                return from_daemon

        from tower.host.look import look_once

        with in_bulk():
            return await look_once(self._environ, runtimes, settings, history, self._progress, from_daemon)

    async def _orders(self) -> msg.Orders:
        paths = self._paths
        if await lifecycle.greet(paths):
            return await self._daemon.ask(msg.ListOrders(), msg.Orders)

        from tower.actions.attach import Attachments
        from tower.runtimes import registry
        from tower.store.database import Store

        stored, _ = await Store(paths.database).load()
        attached = any(
            status.attached for status in Attachments(paths, registry.load(self._environ)).hook_statuses(None)
        )
        given = [order for order in stored if not order.has_lapsed(time.time())]
        found = with_rules(given, self._usable_config().standing(attached))
        return msg.Orders([OrderStatus.unenforced(order, str(order.scope)) for order in found], False)
