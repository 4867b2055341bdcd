"""Puts the daemon together, runs it, and takes it down."""

import asyncio
import gc
import logging
import os
import resource
import signal
import sys
import time
from collections.abc import Mapping
from contextlib import suppress

from tower.actions.kill import Killer
from tower.core.errors import TowerError
from tower.daemon import lifecycle
from tower.daemon.background import Upkeep
from tower.daemon.config_watcher import Settings
from tower.daemon.crash_flags import CrashFlags
from tower.daemon.enforcement import Enforcement
from tower.daemon.hooks import Hooks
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
    """Serves until stopped. False if another daemon is running."""
    paths = Paths(environ)
    settings = Settings(paths.config)
    paths.prepare()
    if not lifecycle.claim(paths):
        return False
    logging.basicConfig(format="%(asctime)s %(levelname)s %(name)s: %(message)s", level=logging.WARNING)
    # Every held thread keeps a socket open.
    with suppress(ValueError, OSError):
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 10_240 if hard < 0 else min(hard, 10_240)), hard))
    # A worker thread would otherwise keep a hook waiting for five milliseconds at a time.
    sys.setswitchinterval(0.0005)
    # The tree has no cycles to speak of, and a collection that walks it would stall every hook.
    gc.set_threshold(100_000, 20, 100)
    observer = Observer(environ, settings.config, listening_at=time.time())
    async with observer.inspector.opened(settings.config.copies, create=True):
        recorder = Recorder(observer)
        async with recorder.opened(paths.recordings):
            await Daemon(environ, paths, settings, observer, recorder).serve()
    return True


class Daemon:
    def __init__(
        self, environ: Mapping[str, str], paths: Paths, settings: Settings, observer: Observer, recorder: Recorder
    ) -> None:
        self._paths, self._observer, self._recorder = paths, observer, recorder
        self._store, self._crash_flags = Store(paths.database), CrashFlags(paths, environ)
        self._stopping, self._stopped = asyncio.Event(), asyncio.Event()
        copier = FileCopier(observer.gate.guard, observer.inspector.copy_store, observer.inspector.complain)
        killer = Killer(observer.runtimes, observer.snapshot)
        self._hooks = Hooks(observer, killer.notes, copier)
        self._enforcement = enforcement = Enforcement(observer, self._hooks, settings, self._crash_flags, self._store)
        self._upkeep = Upkeep(observer, killer, copier, recorder, self._tick, self._remember)
        welcome = msg.Welcome(os.getpid(), tuple(map(str, observer.folders)), enforcement.own_up())
        desk = RequestHandler(observer, enforcement, killer, Reviews(observer, enforcement.book, copier), recorder)
        self._server = Server(observer, self._hooks, desk, welcome, self._stop)
        observer.on_decisions, observer.on_change = self._hooks.decided, self._changed

    async def serve(self) -> None:
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, self._stopping.set)
        self._observer.attachments.refresh()
        self._observer.startups.known = await self._store.load_startups()
        await self._enforcement.book.load()
        async with self._server.listening(self._paths), asyncio.TaskGroup() as group:
            work = group.create_task(self._work())
            await self._stopping.wait()
            work.cancel()
            # Before the socket goes, so that no hook takes this for a crash.
            self._crash_flags.retire()
        await self._remember()
        self._observer.log_set.save_index()
        await self._recorder.flush()
        await self._recorder.trim()
        self._stopped.set()

    async def _work(self) -> None:
        with unwalked():
            await self._observer.take_stock()
            self._enforcement.adopt()
        self._server.informed.set()
        await self._upkeep.run()

    async def _stop(self) -> None:
        self._stopping.set()
        await self._stopped.wait()

    def _changed(self) -> None:
        self._server.changed()
        self._recorder.stale.set()
        self._upkeep.nudge()

    async def _remember(self) -> None:
        if self._observer.startups.learn():
            with suppress(TowerError):
                await self._store.save_startups(self._observer.startups.known)

    async def _tick(self) -> None:
        if self._paths.lock.exists():
            await self._enforcement.tick()
        else:
            # The state folder was deleted, so nothing can reach this daemon any more.
            self._stopping.set()
