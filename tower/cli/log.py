"""This module is `tower log`."""

import asyncio
import sys
import time
from collections.abc import Iterable

import msgspec
from msgspec.structs import replace

from tower.cli.common import connections
from tower.core.transcript import Entry
from tower.link import messages as msg
from tower.link.documents import entry_as_text, of_entry

_POLL_INTERVAL_S = 0.25
_ENTRIES_AT_ONCE = 500
_FOLLOWED_TAIL = 1000
"""Unless it is told otherwise, --follow begins this many entries before the end."""


def show(thread: str, follow: bool, tail: int | None, as_json: bool) -> None:
    connections.run(_show(thread, follow, tail, _Printer(as_json)))


class _Printer:
    """A _Printer prints each entry once, though a page may repeat the last entries of the one before."""

    def __init__(self, as_json: bool) -> None:
        self._as_json = as_json
        self._printed: set[tuple[int, int]] = set()
        self._notice = ""

    def skip(self, entries: Iterable[Entry]) -> None:
        self._printed.update(entry.key for entry in entries)

    def print_reply(self, reply: msg.Transcribed) -> None:
        page = reply.excerpt
        if reply.notice and not self._notice:
            self._print(Entry(page.entries[0].at if page.entries else time.time(), "note", reply.notice))
        elif self._notice and not reply.notice:
            # The log has appeared, and its keys have nothing to do with those of the recording.
            self._printed.clear()
        self._notice = reply.notice
        for entry in page.entries:
            if entry.key not in self._printed:
                self._print(entry)
        self.skip(page.entries)
        self._printed = {key for key in self._printed if key[0] >= page.end}
        sys.stdout.flush()

    def _print(self, entry: Entry) -> None:
        if self._as_json:
            sys.stdout.buffer.write(msgspec.json.encode(of_entry(entry)) + b"\n")
        else:
            print(entry_as_text(entry))


async def _show(thread: str, follow: bool, tail: int | None, printer: _Printer) -> None:
    fleet = connections.fleet()
    if follow or tail is not None:
        reply = await _last_entries(thread, _FOLLOWED_TAIL if tail is None else tail, printer)
        if tail is None and reply.excerpt.has_earlier:
            connections.operator.warn(f"these are the last {_FOLLOWED_TAIL} entries; without --follow it prints all")
    else:
        reply = await fleet.ask(msg.Read(thread, forward=True, wanted=_ENTRIES_AT_ONCE), msg.Transcribed)
    printer.print_reply(reply)
    while reply.excerpt.has_later or follow:
        if not reply.excerpt.has_later:
            await asyncio.sleep(_POLL_INTERVAL_S)
        request = msg.Read(reply.thread, reply.excerpt.end, forward=True, wanted=_ENTRIES_AT_ONCE)
        reply = await fleet.ask(request, msg.Transcribed)
        printer.print_reply(reply)


async def _last_entries(thread: str, count: int, printer: _Printer) -> msg.Transcribed:
    fleet = connections.fleet()
    last = await fleet.ask(msg.Read(thread), msg.Transcribed)
    page = last.excerpt
    entries = page.entries
    while len(entries) < count and page.has_earlier:
        request = msg.Read(last.thread, page.start, wanted=count - len(entries))
        page = (await fleet.ask(request, msg.Transcribed)).excerpt
        entries = page.entries + entries
    surplus = max(0, len(entries) - count)
    printer.skip(entries[:surplus])
    return replace(last, excerpt=replace(last.excerpt, entries=entries, has_earlier=page.has_earlier or surplus > 0))
