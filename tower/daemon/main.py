"""This module builds the parts of the daemon and connects them. `process.py` has its life as a process."""

import asyncio
import os
import time
from collections.abc import Mapping
from contextlib import suppress

from tower.actions.kill import Killer
from tower.core.errors import TowerError
from tower.daemon.background import Upkeep
from tower.daemon.config_watcher import Settings
from tower.daemon.enforcement import Enforcement
from tower.daemon.hooks import Hooks
from tower.daemon.process import DaemonProcess
from tower.daemon.recorder import Recorder
from tower.daemon.requests import RequestHandler
from tower.daemon.reviews import Reviews
from tower.daemon.server import Server
from tower.host.scanner import Observer
from tower.link import messages as msg
from tower.paths import Paths
from tower.review.file_copies import FileCopier
from tower.slices import unwalked
from tower.store.database import Store


async def run(environ: Mapping[str, str]) -> bool:
    """Serves until the daemon is stopped. Returns False if another daemon is running."""
    paths = Paths(environ)
    process = DaemonProcess(paths, environ)
    if not process.claim():
        return False
    with process.running():
        settings = Settings(paths)
        observer = Observer(environ, settings.config, listening_at=time.time())
        async with observer.inspector.opened(settings.config.copies, create=True):
            recorder = Recorder(observer)
            async with recorder.opened(paths.recordings):
                await Daemon(process, paths, settings, observer, recorder).serve()
    return True


class Daemon:
    """A Daemon is the set of parts that watch one host and answer its hooks and commands."""

    def __init__(
        self, process: DaemonProcess, paths: Paths, settings: Settings, observer: Observer, recorder: Recorder
    ) -> None:
        self._process = process
        self._observer = observer
        self._recorder = recorder
        self._store = Store(paths.database)
        copier = FileCopier(observer.gate.guard, observer.inspector.copy_store, observer.inspector.complain)
        killer = Killer(observer.runtimes, observer.snapshot)
        hooks = Hooks(observer, killer.notes, copier)
        enforcement = Enforcement(observer, hooks, settings, process.crash_flags, self._store)
        self._enforcement = enforcement
        self._upkeep = Upkeep(observer, killer, copier, recorder, enforcement.tick, self._save_startups)
        welcome = msg.Welcome(os.getpid(), tuple(map(str, observer.folders)), enforcement.own_up())
        requests = RequestHandler(observer, enforcement, killer, Reviews(observer, enforcement.book, copier), recorder)
        self._server = Server(observer, hooks, requests, settings, welcome, process.stop)
        observer.on_decisions = hooks.decided
        observer.on_change = self._changed

    async def serve(self) -> None:
        self._observer.attachments.refresh()
        self._observer.startups.known = await self._store.load_startups()
        await self._enforcement.book.load()
        async with asyncio.TaskGroup() as group:
            work = group.create_task(self._work())
            await self._process.serve(self._server.handle_connection)
            work.cancel()
        await self._server.release_hooks()
        await self._save_startups()
        self._observer.log_set.save_index()
        await self._recorder.flush()
        await self._recorder.trim()

    async def _work(self) -> None:
        with unwalked():
            await self._observer.take_stock()
            self._enforcement.adopt()
        self._server.ready.set()
        await self._upkeep.run()

    def _changed(self) -> None:
        self._server.changed()
        self._recorder.stale.set()
        self._upkeep.nudge()

    async def _save_startups(self) -> None:
        if self._observer.startups.learn():
            with suppress(TowerError):
                await self._store.save_startups(self._observer.startups.known)
