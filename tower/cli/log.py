"""This module is `tower log`."""

import asyncio
import sys
import time

import msgspec
from msgspec.structs import replace

from tower.cli.common import connections
from tower.core.transcript import Entry
from tower.core.view.woven_transcript import EntryStream
from tower.link import messages as msg
from tower.link.documents import entry_as_text, of_entry

_POLL_INTERVAL_S = 0.25
_ENTRIES_AT_ONCE = 500
_FOLLOWED_TAIL = 1000
"""Unless it is told otherwise, --follow begins this many entries before the end."""


def show(thread: str, follow: bool, tail: int | None, as_json: bool) -> None:
    connections.run(_show(thread, follow, tail, as_json))


async def _show(thread: str, follow: bool, tail: int | None, as_json: bool) -> None:
    stream = EntryStream()
    if follow or tail is not None:
        count = _FOLLOWED_TAIL if tail is None else tail
        reply = await _last_pages(thread, count)
        entries = stream.take(reply.excerpt, reply.messages)
        if tail is None and (reply.excerpt.has_earlier or len(entries) > count):
            connections.operator.warn(f"these are the last {count} entries; without --follow it prints all")
        entries = entries[max(0, len(entries) - count) :]
    else:
        reply = await _next_pages(thread, 0)
        entries = stream.take(reply.excerpt, reply.messages)
    _print(entries, reply.notice, as_json)
    while reply.excerpt.has_later or follow:
        if not reply.excerpt.has_later:
            await asyncio.sleep(_POLL_INTERVAL_S)
        before = reply
        reply = await _next_pages(before.thread, before.excerpt.end)
        is_new_source = reply.notice != before.notice
        if is_new_source:
            stream.restart()
        entries = stream.take(reply.excerpt, reply.messages)
        if is_new_source and not before.notice:
            # The log has gone, and the recording would only repeat what has been printed.
            entries = []
        _print(entries, reply.notice if is_new_source else "", as_json)


async def _next_pages(thread: str, position: int) -> msg.Transcribed:
    request = msg.Read(thread, position, forward=True, wanted=_ENTRIES_AT_ONCE)
    return await connections.fleet().ask(request, msg.Transcribed)


async def _last_pages(thread: str, count: int) -> msg.Transcribed:
    """Returns the end of the transcript, with at least this many entries if it has them."""
    fleet = connections.fleet()
    last = await fleet.ask(msg.Read(thread), msg.Transcribed)
    page = last.excerpt
    entries = page.entries
    while len(entries) < count and page.has_earlier:
        request = msg.Read(last.thread, page.start, wanted=count - len(entries))
        page = (await fleet.ask(request, msg.Transcribed)).excerpt
        entries = page.entries + entries
    return replace(last, excerpt=replace(last.excerpt, entries=entries, has_earlier=page.has_earlier))


def _print(entries: list[Entry], notice: str, as_json: bool) -> None:
    if notice:
        entries = [Entry(entries[0].at if entries else time.time(), "note", notice), *entries]
    for entry in entries:
        if as_json:
            sys.stdout.buffer.write(msgspec.json.encode(of_entry(entry)) + b"\n")
        else:
            print(entry_as_text(entry))
    sys.stdout.flush()
