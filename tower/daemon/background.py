"""This module lists the daemon's background jobs, and when each runs."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from functools import partial
from math import inf
from pathlib import Path

from tower.actions.kill import Killer
from tower.core.alerts.runaway import ORPHAN_GRACE_S
from tower.core.orders.types import Kill, covering, of_kind
from tower.core.thread import Thread, has_commands, is_hosted, is_in_turn
from tower.daemon.hooks import HookHandler
from tower.daemon.messages import MessageService
from tower.daemon.notifier import Notifier
from tower.daemon.orders import OrderService
from tower.daemon.panes import PaneNotifier
from tower.daemon.recorder import Recorder
from tower.daemon.remote_hosts import RemoteHosts
from tower.daemon.scheduler import Scheduler
from tower.host.changes import Tick
from tower.host.inspector import Inspector
from tower.host.monitor import Monitor
from tower.ingest.read_queue import Priority
from tower.ingest.watch import watch
from tower.slices import in_slices

_TICK_S = 0.5
_INSPECT_S = 1.0
_NOTIFY_S = 1.0
_STORE_S = 2.0
_SAMPLE_S = 2.0
_SAMPLE_WITHOUT_COMMANDS_S = 10.0
_SHORTEST_SWEEP_S = 20.0
_LONGEST_SWEEP_S = 180.0
_SWEEP_COST_FACTOR = 1200
"""Between the two limits above, sweeps take no more than one part in this many of a core."""
_LOW_PRIORITY_SLICE_S = 0.02
_LOGS_CHECKED_PER_TICK = 50
_INSPECTED_WHILE_READING = 20


class Background:
    """Background is the set of jobs that keep the daemon's model current while nobody asks it anything."""

    def __init__(
        self,
        monitor: Monitor,
        inspector: Inspector,
        orders: OrderService,
        hooks: HookHandler,
        killer: Killer,
        messages: MessageService,
        recorder: Recorder,
        remote_hosts: RemoteHosts,
        save_startups: Callable[[], Awaitable[None]],
        scheduler: Scheduler,
    ) -> None:
        self._monitor = monitor
        self._tree = monitor.tree
        self._logs = monitor.logs
        self._log_set = monitor.logs.log_set
        self._inspector = inspector
        self._orders = orders
        self._hooks = hooks
        self._killer = killer
        self._messages = messages
        self._recorder = recorder
        self._remote_hosts = remote_hosts
        self._save_startups = save_startups
        self._scheduler = scheduler

        self._has_log_to_read = asyncio.Event()
        self._is_in_first_read = asyncio.Event()
        self._may_have_missed_logs = asyncio.Event()
        self._must_check_processes = asyncio.Event()
        self._must_poll_databases = asyncio.Event()
        self._threads_at_last_check = 0
        self._unrecorded_at_last_read = 0
        self._next_log_to_check = 0
        self._last_hook_at = 0.0
        self._changed_threads = monitor.tree.cursor()
        self._needed_since = monitor.needed_since()
        self._sampled_at = -inf
        self._had_work_at = -inf
        self._hooks_reloaded_for: set[str] = set()

    def start(self) -> None:
        scheduler = self._scheduler
        monitor = self._monitor
        folders = [folder for runtime in monitor.runtimes.values() for folder in runtime.folders()]
        notifier = Notifier(monitor, self._remote_hosts.alerts)
        panes = PaneNotifier(monitor)
        any_change = monitor.changed.subscribe()
        any_change.set()
        scheduler.forever(partial(watch, folders, self._file_changed, self._may_have_missed_logs.set))
        scheduler.on(any_change, self._follow_change, rest_s=0.005)
        scheduler.on(self._has_log_to_read, self._read_logs)
        scheduler.on(self._is_in_first_read, partial(monitor.prepare, for_view=False), _LOW_PRIORITY_SLICE_S)
        scheduler.on(self._may_have_missed_logs, self._find_missed_logs, rest_s=0.5)
        scheduler.on(self._must_poll_databases, self._poll_databases, rest_s=0.02)
        scheduler.on(self._must_check_processes, self._check_processes, rest_s=0.2)
        scheduler.on(monitor.changed.subscribe(), self._recorder.follow_gate)
        scheduler.every(_TICK_S, self._tick, is_urgent=lambda: self._log_set.polls)
        scheduler.every(_TICK_S, self._messages.follow, is_urgent=self._messages.has_work)
        scheduler.every(_TICK_S, panes.update, is_urgent=panes.has_work)
        scheduler.every(_INSPECT_S, self._inspect_work)
        scheduler.every(_SAMPLE_S, self._sample, is_urgent=lambda: bool(self._tree.select(_runs_a_command)))
        scheduler.every(_STORE_S, self._recorder.store)
        scheduler.every(_NOTIFY_S, notifier.look)
        scheduler.forever(notifier.deliver)
        scheduler.forever(self._sweep, after_s=_SHORTEST_SWEEP_S)
        self._remote_hosts.start(scheduler)

    def _file_changed(self, path: Path) -> None:
        self._log_set.notice(path)
        self._wake_jobs()

    async def _follow_change(self) -> None:
        # A hook is a sign that its thread's log has grown, and a lease may be waiting for those lines.
        if callers := self._hooks.take_callers():
            self._log_set.check(callers)
            if self._log_set.polls and self._monitor.model.has_waiting_tickets():
                self._must_poll_databases.set()
        self._wake_jobs()

    def _wake_jobs(self) -> None:
        if self._log_set.queue:
            self._has_log_to_read.set()
        if self._logs.unread:
            self._is_in_first_read.set()
        if self._threads_at_last_check != len(self._tree.threads):
            self._must_check_processes.set()
        last_hook_at = self._monitor.hooks.last_call_at
        if self._log_set.queue or self._monitor.model.has_waiting_tickets() or last_hook_at != self._last_hook_at:
            self._last_hook_at = last_hook_at
            self._scheduler.note_activity()

    async def _read_logs(self) -> float:
        await self._logs.read(Priority.HISTORY)
        if self._logs.unrecorded not in (0, self._unrecorded_at_last_read):
            # More logs have been skimmed. The live threads among them need their single calls.
            self._unrecorded_at_last_read = self._logs.unrecorded
            await self._logs.index.save()
            await self._monitor.processes.check()
            self._log_set.reread([thread.id for thread in self._tree.select(is_in_turn)], Priority.CALLS)
        await self._logs.read(Priority.CALLS)
        if not self._log_set.queue:
            return 0
        # Nobody waits for the recording of a log that was skimmed, so that takes half of a core at most.
        await self._logs.read(Priority.RECORDING, _LOW_PRIORITY_SLICE_S)
        self._wake_jobs()
        return _LOW_PRIORITY_SLICE_S

    async def _poll_databases(self) -> None:
        await self._log_set.refresh(self._monitor.needed_since())
        self._wake_jobs()

    async def _find_missed_logs(self) -> None:
        await self._logs.discover(self._monitor.needed_since())
        self._monitor.hooks.refresh()
        self._wake_jobs()

    async def _tick(self) -> None:
        self._monitor.driver.apply(Tick(time.localtime().tm_gmtoff, logs_are_read=not self._logs.unread))
        if self._log_set.polls:
            self._must_poll_databases.set()
        # Leases end on lines in these logs, and macOS reports no change to a file until it is closed.
        in_turn = self._next_threads_in_turn()
        self._log_set.check([*self._monitor.model.threads_in_model_step()[:_LOGS_CHECKED_PER_TICK], *in_turn])
        self._log_set.reread(in_turn, Priority.CALLS)
        self._wake_jobs()
        await self._orders.tick()
        needed_since = self._monitor.needed_since()
        if needed_since < self._needed_since:
            # A daily budget has come, or the config keeps more in view.
            self._may_have_missed_logs.set()
        self._needed_since = needed_since

    def _next_threads_in_turn(self) -> list[str]:
        """Goes round the threads that are in a turn, a few at each call."""
        threads = self._tree.select(is_in_turn)
        start = self._next_log_to_check if self._next_log_to_check < len(threads) else 0
        self._next_log_to_check = start + _LOGS_CHECKED_PER_TICK
        return [thread.id for thread in threads[start : self._next_log_to_check]]

    async def _inspect_work(self) -> None:
        # Processes come and go with no event to say so.
        self._must_check_processes.set()
        if not self._log_set.polls:
            # A runtime may have made its database since the last look.
            self._must_poll_databases.set()
        most = _INSPECTED_WHILE_READING if self._logs.unread else None
        await self._inspector.inspect_ended(self._monitor.since(), again=False, most=most)

    async def _sample(self) -> None:
        """A sample looks at every process of the user, so it is rare unless a command is running."""
        now = time.monotonic()
        if self._changed_threads.take() or self._tree.select(is_hosted) or self._tree.select(has_commands):
            self._had_work_at = now
        may_have_commands = self._had_work_at > self._sampled_at - _SAMPLE_WITHOUT_COMMANDS_S
        is_due = now - self._sampled_at >= _SAMPLE_WITHOUT_COMMANDS_S * self._scheduler.slowdown
        if self._tree.select(_runs_a_command) or (may_have_commands and is_due):
            self._sampled_at = now
            await self._monitor.processes.sample()

    async def _check_processes(self) -> None:
        self._threads_at_last_check = len(self._tree.threads)
        await self._monitor.processes.check()
        await self._reload_hooks_for_late_children()
        # A kill stands long after its threads are gone, and should cost nothing then.
        kills = of_kind(self._monitor.model.orders, Kill)
        if kills and any(covering(kills, self._tree, thread) for thread in self._tree.select(is_in_turn)):
            await self._killer.enforce()

    async def _reload_hooks_for_late_children(self) -> None:
        """A child of a turn that began before an attach gets hooks only if they are loaded once more."""
        attached = self._monitor.hooks.attached()
        runtimes = set()
        for thread in self._tree.select(_lacks_hooks):
            if thread.runtime in attached and thread.id not in self._hooks_reloaded_for:
                self._hooks_reloaded_for.add(thread.id)
                runtimes.add(thread.runtime)
        for name in runtimes:
            await self._monitor.runtimes[name].reload()

    async def _sweep(self) -> float:
        """Does what is rarely needed. A watcher can miss a change, so the logs are looked at in turn too."""
        began = time.process_time()
        await in_slices(self._log_set.sweep(self._monitor.since()))
        await self._poll_databases()
        self._monitor.hooks.refresh()
        if any(not thread.direct for thread in self._tree.select(is_in_turn)):
            await self._monitor.processes.open_running_swarms()
        await self._save_startups()
        await self._recorder.trim()
        await self._inspector.inspect_ended(self._monitor.since(), again=True)
        await self._monitor.prepare(for_view=False)
        self._monitor.evict()
        self._hooks_reloaded_for.intersection_update(self._tree.threads)
        cost = time.process_time() - began
        return min(max(_SHORTEST_SWEEP_S, _SWEEP_COST_FACTOR * cost), _LONGEST_SWEEP_S)


def _runs_a_command(thread: Thread) -> bool:
    if not thread.in_turn:
        # Its last commands are followed until it is clear whether they have outlived it.
        return bool(thread.commands) and thread.commands_seen_at - thread.active_at < 2 * ORPHAN_GRACE_S
    return bool(thread.commands or any(call.command for call in thread.open_calls()))


def _lacks_hooks(thread: Thread) -> bool:
    return thread.direct and thread.in_turn and not thread.hooked_at
