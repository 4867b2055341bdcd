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

from tower.actions.keeping import Keeper
from tower.actions.killing import Killer
from tower.core.alerts import Alert
from tower.core.errors import TowerError
from tower.core.orders import Order, with_rules
from tower.daemon import lifecycle
from tower.daemon.book import Book
from tower.daemon.desk import Desk
from tower.daemon.hooks import Hooks
from tower.daemon.observer import Observer
from tower.daemon.recorder import Recorder
from tower.daemon.reviews import Reviews
from tower.daemon.server import Server
from tower.daemon.settings import Settings
from tower.daemon.spawning import clean_environment
from tower.daemon.upkeep import Upkeep
from tower.ingest.agenda import Rank
from tower.link import messages as msg
from tower.paths import Paths
from tower.slices import unwalked
from tower.store.database import Store
from tower.system import files

_FIRST_READ, _FIRST_GLANCE = 2.0, 0.6
"""Seconds that hooks and clients wait for the first read of the live logs: with orders to enforce, and without."""
_BACKLOG = 4096


async def run(environ: Mapping[str, str]) -> bool:
    """Serves until stopped. False if another daemon is running."""
    paths = Paths(environ)
    settings = Settings(paths.config)
    paths.prepare()
    if (lock := lifecycle.take_lock(paths)) is None:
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
    with lock:
        observer = Observer(environ, settings.config, listening_at=time.time())
        async with observer.inspector.opened(settings.config.copies, create=True):
            recorder = Recorder(observer)
            async with recorder.opened(paths.recordings):
                await Daemon(environ, paths, settings, Store(paths.database), observer, recorder).serve()
    return True


class Daemon:
    def __init__(
        self,
        environ: Mapping[str, str],
        paths: Paths,
        settings: Settings,
        store: Store,
        observer: Observer,
        recorder: Recorder,
    ) -> None:
        self._paths, self._environment = paths, clean_environment(environ)
        self._settings, self._store = settings, store
        self._rules: list[Order] = []
        self._is_armed = False
        self._stopping, self._stopped = asyncio.Event(), asyncio.Event()
        self._observer, self._recorder = observer, recorder
        keeper = Keeper(observer.gate.guard, observer.inspector.vault, observer.inspector.complain)
        killer = Killer(observer.runtimes, observer.survey)
        self._hooks = Hooks(observer, killer.notes, keeper)
        self._book = Book(store, self._publish)
        self._upkeep = Upkeep(observer, killer, keeper, recorder, self._tick, self._remember)
        welcome = msg.Welcome(os.getpid(), tuple(map(str, observer.folders)), self._own_up())
        desk = Desk(
            observer,
            self._book,
            killer,
            Reviews(observer, self._book, keeper),
            recorder,
            self._rehook,
            self._follow_rules,
        )
        self._server = Server(observer, self._hooks, desk, welcome, self._stop)
        observer.on_decisions, observer.on_change = self._hooks.decided, self._changed

    async def serve(self) -> None:
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, self._stopping.set)
        self._observer.attachments.refresh()
        self._observer.startups.known = await self._store.load_startups()
        await self._book.load()
        try:
            listener = await asyncio.start_unix_server(self._server.serve, self._paths.socket, backlog=_BACKLOG)
        except OSError as error:
            raise TowerError(f"cannot listen on {self._paths.socket}: {error.strerror}") from None
        self._paths.socket.chmod(0o600)
        async with asyncio.TaskGroup() as group:
            work = group.create_task(self._work())
            await self._stopping.wait()
            work.cancel()
        # Disarmed first, so that no hook takes this for a crash.
        self._paths.armed.unlink(missing_ok=True)
        listener.close()
        self._paths.socket.unlink(missing_ok=True)
        if self._paths.socket.parent != self._paths.state:
            with suppress(OSError):
                self._paths.socket.parent.rmdir()
        self._hooks.release()
        if self._server.calls:
            await asyncio.wait(self._server.calls, timeout=1)
        await self._remember()
        self._observer.feed.save_index()
        await self._recorder.flush()
        await self._recorder.trim()
        self._stopped.set()

    async def _work(self) -> None:
        observer = self._observer
        is_strict = any(order.source != "default" for order in observer.gate.orders)
        with unwalked():
            await observer.open_live_swarms()
            with suppress(TimeoutError):
                await asyncio.wait_for(observer.read(Rank.FIRST), _FIRST_READ if is_strict else _FIRST_GLANCE)
            await observer.look_at_processes()
            self._adopt({reach.runtime for reach in observer.reaches if reach.attached})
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

    def _follow_rules(self) -> None:
        if self._settings.refresh():
            self._observer.configure(self._settings.config)
            self._observer.troubles["config"] = self._settings.trouble
            self._changed()
        if self._observer.rules != self._rules:
            self._book.republish()

    async def _tick(self) -> None:
        await self._book.retry()
        self._observer.gate.rules.utc_offset = time.localtime().tm_gmtoff
        self._book.drop_lapsed()
        self._follow_rules()
        if not self._paths.lock.exists():
            # The state folder was deleted, so nothing can reach this daemon any more.
            self._stopping.set()
        elif self._observer.gate.orders and not self._is_armed:
            self._book.republish()
        elif self._paths.abandoned.exists():
            self._own_up()
            self._book.republish()

    def _publish(self, given: list[Order]) -> None:
        self._rules, self._observer.gate.rules.utc_offset = self._observer.rules, time.localtime().tm_gmtoff
        orders = with_rules(given, self._rules)
        with suppress(OSError):
            if orders and not self._stopping.is_set():
                entries = (os.fsencode(f"{name}={value}") for name, value in self._environment.items())
                if not (self._is_armed and self._paths.armed.exists()):
                    files.replace(self._paths.armed, b"\0".join(entries))
                    self._is_armed = True
            else:
                self._paths.armed.unlink(missing_ok=True)
        self._hooks.decided(self._observer.gate.set_orders(orders, time.time()))
        self._changed()

    def _rehook(self) -> None:
        before = {reach.runtime for reach in self._observer.reaches if reach.attached}
        self._observer.refresh_reaches()
        after = {reach.runtime for reach in self._observer.reaches if reach.attached}
        self._follow_rules()
        self._adopt(after - before)
        for runtime in before - after:
            self._hooks.release(runtime)

    def _adopt(self, runtimes: set[str]) -> None:
        survey = self._observer.survey()
        threads = survey.tree.threads.values()
        survey.gate.adopt(t for t in threads if t.runtime in runtimes and survey.obeys(t, "throttle"))

    def _own_up(self) -> str:
        """Says so if hooks gave up on a daemon while orders stood."""
        try:
            since = time.strftime("%H:%M:%S on %d %b", time.localtime(self._paths.abandoned.stat().st_mtime))
            self._paths.abandoned.unlink()
        except OSError:
            return ""
        warning = f"no daemon answered from {since} until now, so agents ran free of the standing orders"
        self._observer.alerts.append(Alert("unguarded", None, warning, time.time()))
        return warning
