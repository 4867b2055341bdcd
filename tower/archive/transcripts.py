"""This module answers requests for transcripts. It runs in the client or the bridge, where it can delay no hook."""

import asyncio
import threading
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from operator import attrgetter
from pathlib import Path

from msgspec.structs import replace

from tower.archive.catalog import Catalog
from tower.archive.transcript_chain import TranscriptChain
from tower.core.errors import TowerError
from tower.core.orders import targets
from tower.core.text import line
from tower.core.transcript import Entry, Excerpt
from tower.core.view import recorded_transcript
from tower.host import thread_logs
from tower.journals import runtime as journals
from tower.link import messages as msg
from tower.link.client import Client, Unreachable
from tower.paths import Paths
from tower.runtimes import registry
from tower.runtimes.base import Log, Rewritten
from tower.slices import in_slices
from tower.store.database import Store
from tower.store.recordings import StoredStream, open_recordings

_MAX_KEPT = 16
"""This many transcripts stay open, so that to follow one reads only what is new."""


@dataclass
class _Opened:
    """An _Opened is the transcript in some logs. Its lock keeps out the worker of a request that was given up."""

    logs: list[msg.LogPlace]
    chain: TranscriptChain | None = None
    lock: threading.Lock = field(default_factory=threading.Lock)


class TranscriptService:
    """A TranscriptService finds a thread's logs on this machine, with or without a daemon, and reads them."""

    def __init__(self, environ: Mapping[str, str]) -> None:
        self._environ = environ
        self._paths = Paths(environ)
        self._runtimes = {**registry.load(environ), **journals.load(environ)}
        self._opened: dict[str, _Opened] = {}
        self._listed: dict[str, msg.LogsFound] = {}
        """These targets were found without the daemon, which takes a listing of every log."""

    async def read(self, request: msg.Read) -> msg.Transcribed:
        if targets.broad(request.thread):
            raise TowerError(f"{line(request.thread)!r} is not one thread: `tower ls` lists their ids")
        found = await self._find(request.thread)
        try:
            return await self._read(found, request)
        except FileNotFoundError:
            # The log may have been archived or compressed a moment ago.
            with suppress(targets.UnknownTarget, FileNotFoundError):
                listed = await self._list(found.thread)
                return await self._read(replace(found, logs=listed.logs), request)
        return await self._recorded(found, recorded_transcript.GONE)

    async def _find(self, target: str) -> msg.LogsFound:
        with suppress(Unreachable, targets.UnknownTarget):
            return await Client(self._paths.socket).ask(msg.FindLogs(target), msg.LogsFound)
        found = self._listed.get(target) or await self._list(target)
        with suppress(TowerError):
            found = replace(found, messages=await Store(self._paths.database).load_messages(found.thread))
        return found

    async def _list(self, target: str) -> msg.LogsFound:
        catalog = Catalog(self._environ)
        await in_slices(catalog.list_logs())
        catalog.group_into_swarms(await self._stored_streams())
        try:
            lineage = [targets.resolve(target, catalog.by_thread).name]
        except targets.UnknownTarget:
            lineage = await asyncio.to_thread(_guest_and_owner, target, catalog)
        swarms = [catalog.by_thread[name] for name in lineage if name in catalog.by_thread]
        swarm_logs = swarms[0].logs if swarms else []
        logs = {name: [log for log in swarm_logs if log.thread == name] for name in lineage}
        found = msg.LogsFound(lineage[0], thread_logs.places(lineage, logs.__getitem__), [])
        self._listed[target] = self._listed[found.thread] = found
        return found

    async def _stored_streams(self) -> list[StoredStream]:
        if self._paths.recordings.exists():
            with suppress(TowerError):
                async with open_recordings(self._paths.recordings) as recordings:
                    return await recordings.streams()
        return []

    async def _read(self, found: msg.LogsFound, request: msg.Read) -> msg.Transcribed:
        if not found.logs:
            return await self._recorded(found, recorded_transcript.NO_LOG)
        opened = self._opened.pop(found.thread, None)
        if opened is None or opened.logs != found.logs:
            opened = _Opened(found.logs)
        self._opened[found.thread] = opened
        if len(self._opened) > _MAX_KEPT:
            del self._opened[next(iter(self._opened))]
        try:
            excerpt = await asyncio.to_thread(self._excerpt, opened, found.thread, request)
        except FileNotFoundError:
            raise
        except OSError as error:
            notice = f"The log cannot be read: {error.strerror}. This is what tower recorded."
            return await self._recorded(found, notice)
        return msg.Transcribed(found.thread, excerpt, messages=found.messages)

    def _excerpt(self, opened: _Opened, thread: str, request: msg.Read) -> Excerpt:
        with opened.lock:
            opened.chain = opened.chain or self._chain(opened.logs, thread)
            try:
                return opened.chain.excerpt(request)
            except Rewritten:
                opened.chain = self._chain(opened.logs, thread)
                return opened.chain.excerpt(msg.Read(thread, forward=True))

    def _chain(self, logs: list[msg.LogPlace], thread: str) -> TranscriptChain:
        return TranscriptChain([self._runtimes[place.runtime].transcript(_log(place), thread) for place in logs])

    async def _recorded(self, found: msg.LogsFound, notice: str) -> msg.Transcribed:
        entries: list[Entry] = []
        if self._paths.recordings.exists():
            async with open_recordings(self._paths.recordings) as recordings:
                streams = await recordings.chunks([found.thread])
                events = [event for chunks in streams.values() for event in recordings.unpack(chunks)]
            own = [event for event in events if event.thread == found.thread]
            entries = recorded_transcript.from_events(sorted(own, key=attrgetter("at")))
            if notice == recorded_transcript.NO_LOG and any(stream.key for stream in streams):
                notice = recorded_transcript.GONE
        return msg.Transcribed(found.thread, Excerpt(entries, 0, 0, False, False), notice, found.messages)


def _guest_and_owner(target: str, catalog: Catalog) -> list[str]:
    """Finds a thread that is named only inside another's log, as a plan's task is."""
    owners = catalog.guest_owners()
    try:
        guest = targets.resolve(target, owners).name
    except targets.UnknownTarget:
        raise targets.UnknownTarget(f"no thread matches {line(target)!r}: `tower ls --all` lists the ids") from None
    return [guest, owners[guest]]


def _log(place: msg.LogPlace) -> Log:
    return Log(Path(place.path), place.key, place.about, place.swarm, place.framed)
