"""This module sends messages to threads, and sees that each is handed over once.

A message leaves by the first route that opens: a direct call, where the runtime takes one, or the answer to a hook.
Its state is in the host's model. Each change is stored too, so that a restart neither loses nor repeats it.
"""

import asyncio
import os
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from weakref import WeakValueDictionary

from msgspec.structs import replace

from tower.actions import tell
from tower.core import messages
from tower.core.errors import TowerError
from tower.core.messages import AgentMessage, MessageChanged, Sender
from tower.core.text import listing
from tower.core.thread import Thread
from tower.host.changes import Logged, Observed
from tower.host.monitor import Monitor
from tower.store.database import Store

_GRACE_S = 5.0
"""A log shows a thread's end before its last hook has run, and a spawn's row can go before its child appears."""
_LOCK_TIMEOUT_S = 2.0
"""A hook, or a daemon that is stopping, waits this long for a direct call that is under way."""
_REPLY_TIMEOUT_S = 2.0
"""The reply to the operator waits this long for the direct calls, and for an idle session to take its message."""


class MessageService:
    """A MessageService takes the operator's messages, hands them to their threads, and stores each outcome."""

    def __init__(self, monitor: Monitor, store: Store, held_requests: Callable[[], dict[str, bool]]) -> None:
        """`held_requests` says, of each thread that is held before a request, whether that hook can carry a message."""
        self._monitor = monitor
        self._tree = monitor.tree
        self._store = store
        self._held_requests = held_requests
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        """A route holds its thread's lock while it carries messages, so that no other takes the same ones."""
        self._direct_calls: set[asyncio.Task[None]] = set()
        self._tried_in: dict[str, tuple[int, bool]] = {}
        """A direct call that was refused is made again when its thread has begun or ended a turn."""
        self._stranded_at: dict[str, float] = {}
        self._unsaved: dict[str, AgentMessage] = {}
        self._saving = asyncio.Lock()
        self._caveat = ""

    async def load(self) -> None:
        stored = await self._store.load_messages()
        self._monitor.driver.apply(Logged([MessageChanged.of(message, message.sent_at) for message in stored]))

    async def tell(self, target: str, text: str, alone: bool) -> list[str]:
        """Sends the operator's text to the threads in a target, and returns the lines that say how that went."""
        text = messages.checked(text)
        audience = tell.audience(target, alone, await self._monitor.snapshot_with(target))
        caveats = tell.caveats(audience.reached, self._monitor.runtimes)
        sent = []
        for thread in audience.reached:
            spawn = tell.queued_spawn(thread, self._tree)
            sent.append(replace(_new(thread.id, text, "operator"), reason=caveats[thread.id], spawn=spawn))
        for thread, obstacle in audience.missed.items():
            sent.append(_new(thread.id, text, "operator").settled("undeliverable", time.time(), obstacle))
        held = self._held_requests()
        self._put(sent)
        await self._save()
        calls = self._call_directly()
        with suppress(TimeoutError):
            async with asyncio.timeout(_REPLY_TIMEOUT_S):
                await asyncio.shield(asyncio.gather(*calls))
                await self._until_taken([each for each in audience.reached if not (each.in_turn or caveats[each.id])])
        ids = {message.id for message in sent}
        current = [each for message in sent for each in self._tree.messages.to(message.thread) if each.id in ids]
        lines = tell.report(current, self._tree)
        if late := [thread.name for thread in audience.reached if held.get(thread.id) is False]:
            lines.append(f"the request at which tower holds {listing(late)} is made up already, so the next one has it")
        return [*lines, self._caveat] if self._caveat else lines

    async def _until_taken(self, idle: Sequence[Thread]) -> None:
        changed = self._monitor.changed.subscribe()
        try:
            while any(map(self._tree.waiting_messages, idle)):
                await changed.wait()
                changed.clear()
        finally:
            self._monitor.changed.unsubscribe(changed)

    def leave_notes(self, notes: Iterable[tuple[str, str]]) -> None:
        """Takes tower's own notes, each with its thread. A hook can carry them from now on."""
        self._put([_new(thread, text, "tower") for thread, text in notes])

    async def take(self, thread: Thread, is_connected: Callable[[], bool]) -> str:
        """Returns the text for a hook's answer, which the caller must write at once. Mostly there is none."""
        if not thread.tokens.total:
            self._readdress()
        if not self._tree.waiting_messages(thread):
            return ""
        lock = self._lock(thread.id)
        try:
            await asyncio.wait_for(lock.acquire(), _LOCK_TIMEOUT_S)
        except TimeoutError:
            return ""
        try:
            batch = self._next_batch(thread)
            await self._store_as_delivered(batch)
            if not is_connected():
                await self._store_as_waiting(batch)
                return ""
            self._put([message.settled("delivered", time.time()) for message in batch])
            return messages.wording(batch)
        finally:
            lock.release()

    def has_work(self) -> bool:
        return bool(self._unsaved or self._tree.messages.waiting())

    async def follow(self) -> None:
        """Makes the direct calls that are due, and gives up on the messages whose thread has ended."""
        if not self.has_work():
            return
        self._readdress()
        self._call_directly()
        if not self._monitor.logs.unread:
            self._give_up_on_stranded()
        await self._save()

    async def flush(self) -> None:
        """Lets the direct calls end, since a later daemon would take a refused one for delivered."""
        if self._direct_calls:
            await asyncio.wait(self._direct_calls, timeout=_LOCK_TIMEOUT_S)
        await self._save()

    def _readdress(self) -> None:
        """Moves the messages of a queued spawn to the child that has come of it."""
        for message in self._tree.messages.waiting():
            if child := tell.started_child(message, self._tree):
                self._put([replace(message, thread=child.id, spawn=None)])

    def _give_up_on_stranded(self) -> None:
        snapshot = self._monitor.snapshot()
        now = time.monotonic()
        stranded = {}
        for message in self._tree.messages.waiting():
            if reason := tell.why_stranded(message.thread, snapshot):
                stranded[message.id] = self._stranded_at.get(message.id, now)
                if now - stranded[message.id] >= _GRACE_S and not self._lock(message.thread).locked():
                    self._put([message.settled("undeliverable", time.time(), reason)])
        self._stranded_at = stranded

    def _call_directly(self) -> list[asyncio.Task[None]]:
        """Starts a call for each thread that has a message and can be reached, and returns those calls."""
        snapshot = self._monitor.snapshot()
        held = self._held_requests()
        waiting = self._tree.messages.waiting()
        self._tried_in = {each.id: self._tried_in[each.id] for each in waiting if each.id in self._tried_in}
        due: dict[Thread, None] = {}
        for message in waiting:
            thread = self._tree.threads.get(message.thread)
            # A held hook comes before the next request, which a direct call would miss.
            if thread is None or held.get(thread.id) or self._tried_in.get(message.id) == _phase(thread):
                continue
            if tell.takes_direct_call(thread, message, snapshot, self._monitor.runtimes[thread.runtime]):
                self._tried_in[message.id] = _phase(thread)
                due[thread] = None
        calls = [asyncio.create_task(self._call(thread)) for thread in due]
        for call in calls:
            self._direct_calls.add(call)
            call.add_done_callback(self._direct_calls.discard)
        return calls

    async def _call(self, thread: Thread) -> None:
        runtime = self._monitor.runtimes[thread.runtime]
        async with self._lock(thread.id):
            while batch := self._next_batch(thread):
                await self._store_as_delivered(batch)
                outcome = await runtime.tell(thread, messages.wording(batch))
                if outcome == "refused":
                    await self._store_as_waiting(batch)
                    return
                if outcome == "taken":
                    self._put([message.settled("delivered", time.time()) for message in batch])
                else:
                    doubt = f"{runtime.title} did not answer in time, so it may have arrived or not"
                    self._put([message.settled("undeliverable", time.time(), doubt) for message in batch])
        await self._save()

    def _next_batch(self, thread: Thread) -> list[AgentMessage]:
        batch = messages.first_batch(self._tree.waiting_messages(thread))
        return [replace(message, thread=thread.id) for message in batch]

    def _lock(self, thread: str) -> asyncio.Lock:
        return self._locks.setdefault(thread, asyncio.Lock())

    async def _store_as_delivered(self, batch: Sequence[AgentMessage]) -> None:
        """This comes before a handover. Otherwise a crash just after it would have the messages sent again."""
        self._unsaved.update((message.id, message.settled("delivered", time.time())) for message in batch)
        await self._save()

    async def _store_as_waiting(self, batch: Sequence[AgentMessage]) -> None:
        self._unsaved.update((message.id, message) for message in batch)
        await self._save()

    def _put(self, changed: Sequence[AgentMessage]) -> None:
        now = time.time()
        self._monitor.driver.apply(Observed([MessageChanged.of(message, now) for message in changed]))
        self._unsaved.update((message.id, message) for message in changed)

    async def _save(self) -> None:
        """A full disk must not keep a message from its thread, so a failure only leaves the changes for later."""
        async with self._saving:
            saving = list(self._unsaved.values())
            if not saving:
                return
            try:
                await self._store.save_messages(saving)
            except TowerError as error:
                self._caveat = f"it would not outlast the daemon yet: {error}"
                return
            self._caveat = ""
            for message in saving:
                if self._unsaved[message.id] is message:
                    del self._unsaved[message.id]


def _phase(thread: Thread) -> tuple[int, bool]:
    return len(thread.lives), thread.in_turn


def _new(thread: str, text: str, sender: Sender) -> AgentMessage:
    return AgentMessage(os.urandom(8).hex(), thread, text, time.time(), sender)
