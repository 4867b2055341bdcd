"""This module looks at the processes of a host's threads, and passes what it finds to the model."""

import asyncio
import time
from collections.abc import Mapping

from tower.core.events import Event
from tower.core.thread import Thread, has_commands, is_hosted
from tower.host.changes import Observed
from tower.host.driver import ModelDriver
from tower.host.log_scanner import LogScanner
from tower.host.open_sessions import OpenSessions
from tower.host.process_matcher import ProcessMatcher
from tower.host.sampler import Sampler
from tower.paths import Paths
from tower.runtimes.base import Runtime
from tower.system.processes import LocalMachine


class ProcessScanner:
    """A ProcessScanner runs the probes that tell what no log can: which process runs a thread, and how it fares."""

    def __init__(self, runtimes: Mapping[str, Runtime], driver: ModelDriver, logs: LogScanner, paths: Paths) -> None:
        self._runtimes = runtimes
        self._driver = driver
        self._model = driver.model
        self._logs = logs
        tree = driver.model.tree
        self._matchers = {name: ProcessMatcher(runtime, LocalMachine(), tree) for name, runtime in runtimes.items()}
        self._changed = tree.cursor()
        self._seen_runtimes: set[str] = set()
        self._open_sessions = OpenSessions(runtimes, LocalMachine(), tree, paths.dismissals)
        self._sampler = Sampler(runtimes)
        self._checking = asyncio.Lock()
        self._sampling = asyncio.Lock()

    async def open_running_swarms(self) -> None:
        """Goes over every process of the user. A swarm with an old log can be live, as when it waits for an answer."""
        for matcher in self._matchers.values():
            running = await matcher.scan(time.time())
            self._logs.log_set.open(running)
            self._logs.log_set.prioritize(running)

    async def check(self) -> None:
        """Finds the processes of new threads, notices those that have gone, and asks the rest for their prompts."""
        tree = self._model.tree
        async with self._checking:
            blocked = self._model.blocked_threads()
            for name, matcher in self._matchers.items():
                if self._has_had_threads(name):
                    self._apply(await matcher.check(time.time(), blocked, is_reading=self._logs.unread > 0))
            hosted = tree.select(_may_have_prompts)
            for runtime in self._runtimes.values():
                threads = [each for each in hosted if each.runtime == runtime.name]
                if threads:
                    self._apply(await runtime.inspect(tree, threads, time.time()))
            self._apply(await self._open_sessions.check(time.time()))

    def _has_had_threads(self, runtime: str) -> bool:
        """The matcher of any other runtime would go over all the changes for nothing."""
        changed = filter(None, map(self._model.tree.threads.get, self._changed.take()))
        self._seen_runtimes.update(thread.runtime for thread in changed)
        return runtime in self._seen_runtimes

    async def dismiss(self, sessions: list[Thread]) -> None:
        """Stops showing that these sessions wait for their user, until each has finished another turn."""
        async with self._checking:
            self._apply(await self._open_sessions.dismiss(sessions, time.time()))

    async def sample(self) -> None:
        """Measures the load of each thread's commands."""
        tree = self._model.tree
        async with self._sampling:
            hosted = [thread.copy() for thread in tree.select(is_hosted)]
            # These threads must also hear that they have no command left, since that frees their slots.
            wanted = [thread.id for thread in tree.select(has_commands)]
            wanted += [name for name in self._model.threads_with_tool_slots() if name in tree.threads]
            events = await asyncio.to_thread(self._sampler.sample, hosted, set(tree.threads), wanted, time.time())
            self._apply(events)

    def _apply(self, events: list[Event]) -> None:
        if events:
            self._driver.apply(Observed(self._logs.enrich(events)))


def _may_have_prompts(thread: Thread) -> bool:
    return thread.process is not None and not (thread.frozen or thread.is_program)
