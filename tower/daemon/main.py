"""This module builds the parts of the daemon and connects them. `process.py` has its life as a process."""

import asyncio
import os
import time
from collections.abc import Mapping
from contextlib import suppress
from functools import partial

from tower.actions.kill import Killer
from tower.core import startup
from tower.core.errors import TowerError
from tower.core.replay.buffer import EventBuffer
from tower.core.startup import Project
from tower.core.thread import Startup
from tower.cycle_collector import gc_suspended
from tower.daemon.answers import AnswerService
from tower.daemon.attachments import AttachService
from tower.daemon.config_watcher import ConfigWatcher
from tower.daemon.file_changes import FileChanges
from tower.daemon.hooks import HookHandler, OpenCalls
from tower.daemon.messages import MessageService
from tower.daemon.orders import OrderService
from tower.daemon.process import DaemonProcess
from tower.daemon.prompts import HeldPrompts
from tower.daemon.recorder import Recorder, opened_recordings
from tower.daemon.remote_hosts import RemoteHosts
from tower.daemon.requests import RequestHandler
from tower.daemon.reviews import ReviewService
from tower.daemon.scheduler import Scheduler
from tower.daemon.server import Server
from tower.daemon.sharing import SharingService
from tower.host.change_signal import ChangeSignal
from tower.host.copies import COPIES, opened_copy_store
from tower.host.driver import ModelDriver
from tower.host.inspector import Inspector
from tower.host.monitor import Monitor
from tower.host.troubles import Troubles
from tower.link import messages as msg
from tower.paths import Paths
from tower.review.copy_store import CopyStore
from tower.review.file_copies import FileCopier
from tower.review.program_writes import ProgramWrites
from tower.review.revision_keeper import RevisionKeeper
from tower.slices import GateLoop
from tower.store.database import Store
from tower.store.recordings import Recordings

_PROMPT_REVIEW_REST_S = 0.05
_FOLLOW_CONFIG_S = 2.0
_FIRST_READ_TIMEOUT_S = 0.9
"""Clients wait this long for the first reading of the live logs."""
_FIRST_READ_UNDER_ORDERS_TIMEOUT_S = 2.0
"""With orders to enforce, it matters more to know whom they cover."""


def run(environ: Mapping[str, str]) -> bool:
    """Serves until the daemon is stopped. Returns False if another daemon is running."""
    with asyncio.Runner(loop_factory=GateLoop) as runner:
        return runner.run(_serve(environ))


async def _serve(environ: Mapping[str, str]) -> bool:
    paths = Paths(environ)
    process = DaemonProcess(paths, environ)
    if not process.claim():
        return False
    with process.running():
        config = ConfigWatcher(paths)
        changed = ChangeSignal()
        troubles = Troubles(changed)
        async with (
            opened_copy_store(paths.copy_store, config.config.copies, troubles) as copy_store,
            opened_recordings(paths.recordings, troubles) as recordings,
        ):
            await Daemon(environ, process, config, changed, troubles, copy_store, recordings).serve()
    return True


class Daemon:
    """A Daemon is the set of parts that watch one host and answer its hooks and commands."""

    def __init__(
        self,
        environ: Mapping[str, str],
        process: DaemonProcess,
        config: ConfigWatcher,
        changed: ChangeSignal,
        troubles: Troubles,
        copy_store: CopyStore | None,
        recordings: Recordings | None,
    ) -> None:
        self._process = process
        self._store = Store(Paths(environ).database)
        self._startups: dict[Project, Startup] = {}

        # These carry out the model's effects. The copier comes before the calls that must wait for it.
        keeper = RevisionKeeper(copy_store, lambda: config.config.copies, partial(troubles.report, COPIES))
        self._copier = FileCopier(keeper)
        program_writes = ProgramWrites()
        open_calls = OpenCalls()
        buffer = EventBuffer()
        parts = (self._copier, program_writes, open_calls, buffer)
        driver = ModelDriver(changed, [part.take_effects for part in parts])

        self._monitor = monitor = Monitor(environ, config.config, driver, troubles, buffer, listening_at=time.time())
        self._inspector = Inspector(driver, copy_store, troubles)
        self._recorder = Recorder(monitor, buffer, recordings)
        self._killer = Killer(monitor.runtimes, monitor.snapshot)
        self._messages = MessageService(monitor, self._store, open_calls.held_requests)
        self._prompts = HeldPrompts(driver)
        self._hooks = HookHandler(monitor, open_calls, self._copier, self._messages, self._prompts)
        self._orders = OrderService(monitor, self._store, config, process.crash_flags)
        self._sharing = SharingService(environ, monitor, self._orders)
        self._attachments = AttachService(monitor, self._orders, self._hooks)
        self._file_changes = FileChanges(monitor, self._copier, keeper, program_writes)
        self._reviews = reviews = ReviewService(monitor, self._inspector, self._orders, self._file_changes, copy_store)
        requests = RequestHandler(
            monitor, self._inspector, self._orders, self._attachments, reviews, self._killer, self._messages,
            self._recorder, AnswerService(monitor, self._prompts, self._messages), self._sharing,
        )  # fmt: skip
        welcome = msg.Welcome(os.getpid(), tuple(map(str, monitor.folders)), self._orders.report_lapse())
        self._remotes = remotes = RemoteHosts(environ, monitor)
        self._server = Server(monitor, self._hooks, self._prompts, requests, config, remotes, welcome, process.stop)

    async def serve(self) -> None:
        self._monitor.attachments.refresh()
        self._startups = await self._store.load_startups()
        self._monitor.set_startups(self._startups)
        await self._inspector.load_rulings()
        await self._orders.load()
        await self._reviews.report_unfinished()
        await self._messages.load()
        async with asyncio.TaskGroup() as group:
            work = group.create_task(self._work())
            await self._process.serve(self._server.handle_connection)
            work.cancel()
        await self._sharing.leave()
        await self._server.release_hooks()
        await self._messages.flush()
        await self._save_startups()
        await self._monitor.logs.index.save()
        await self._copier.flush()
        await self._recorder.flush()
        # Before the live swarms are known, any of them could be taken for ended.
        if self._server.ready.is_set():
            await self._recorder.trim()

    async def _work(self) -> None:
        has_orders = any(order.source != "default" for order in self._monitor.model.orders)
        timeout_s = _FIRST_READ_UNDER_ORDERS_TIMEOUT_S if has_orders else _FIRST_READ_TIMEOUT_S
        with gc_suspended(), self._monitor.logs.index.preloading():
            await self._monitor.refresh(timeout_s=timeout_s, bulk=True)
            self._attachments.adopt_running_threads()
        # This comes after the requests in flight are known, since the server takes this host's word for them.
        await self._sharing.follow_config()
        self._server.ready.set()
        # To load and start the background jobs would delay the first frame of the screen that started this daemon.
        await self._server.first_view_sent()
        from tower.daemon.background import Background

        async with asyncio.TaskGroup() as jobs:
            scheduler = Scheduler(jobs)
            self._file_changes.start(scheduler)
            background = Background(
                self._monitor, self._inspector, self._orders, self._hooks, self._killer, self._messages,
                self._recorder, self._remotes, self._save_startups, scheduler,
            )  # fmt: skip
            background.start()
            scheduler.every(_FOLLOW_CONFIG_S, self._sharing.follow_config)
            Scheduler(jobs).on(self._monitor.changed.subscribe(), self._prompts.review, _PROMPT_REVIEW_REST_S)

    async def _save_startups(self) -> None:
        learned = startup.learn(self._monitor.tree, self._startups)
        if learned != self._startups:
            self._startups = learned
            self._monitor.set_startups(learned)
            with suppress(TowerError):
                await self._store.save_startups(learned)
