"""This module reads a rollout for its sums alone, many times faster than for each of its events.

Every line is parsed in full, if into fewer fields, so the order and spacing of its keys does not matter. Runs of the
records that make up ordinary steps are then read by column. Any other line goes to the plain reader.
"""

from collections.abc import Callable
from contextlib import suppress
from io import BytesIO
from itertools import islice
from operator import sub
from typing import Any

import msgspec

from tower.core import events as ev
from tower.runtimes.base import BrokenRecord, Log, Skimmer
from tower.runtimes.codex.reader import CALL_TYPES, OUTPUT_TYPES, RolloutReader
from tower.runtimes.codex.records import Totals, Usage
from tower.runtimes.codex.slim_records import LINE, TOTALS, USAGE, EventLine, ResponseLine, UsageLine
from tower.runtimes.common import checks, shell
from tower.runtimes.common.records import decode, parse_time, parse_times, read_each
from tower.runtimes.common.request_run import RequestRun

_SUMMABLE_TYPES = frozenset({*CALL_TYPES, *OUTPUT_TYPES, USAGE, "reasoning", "token_count", "item_completed"})
_DECODE_ERRORS = (msgspec.DecodeError, ValueError, RecursionError)
_LOOK_AHEAD_LINES = 16
_KEPT_TOTALS_BYTES = 16 << 20
"""This holds about as many running totals as the plain reader remembers."""


def _first_step_logs_a_command(block: bytes, start: int) -> bool:
    """Says whether the next lines have a command's item before any call ends, after which no call needs reading."""
    lines = BytesIO(block)
    lines.seek(start)
    with suppress(*_DECODE_ERRORS):
        for record in map(LINE.decode, islice(lines, _LOOK_AHEAD_LINES)):
            if record.payload.type in OUTPUT_TYPES:
                break
            item = record.payload.item if type(record) is EventLine else None
            if item and record.payload.type == "item_completed" and item.is_command:
                return True
    return False


class RolloutSkimmer(RolloutReader, Skimmer):
    """A RolloutSkimmer is a reader that counts the calls of ordinary steps, instead of making events for each."""

    _keeps_response_ids = True

    def __init__(self, log: Log, totals_of: Callable[[str], set[Usage] | None]):
        super().__init__(log, totals_of)
        self._events: list[ev.Event] = []
        self._failures: list[Exception] = []
        self._pending_totals = bytearray()
        """These are running totals, a line each. They are decoded only if a turn without usage records follows."""
        self._limits: Any = None
        self._shell: list[str] | None = None
        """These are the words before the script, in the last command that had one."""

    def skim(self, block: bytes, skipped: Callable[[Exception], None]) -> list[ev.Event]:
        self._read_block(block)
        while self._failures:
            skipped(self._failures.pop())
        events = self._events
        self._events = []
        return events

    @property
    def _is_past_inherited(self) -> bool:
        return self._inherited is not None and self._inherited.is_over

    def _read_block(self, block: bytes) -> None:
        lines = BytesIO(block)
        # Sums are safe only once no line can be inherited, and the rollout is known to log commands as items.
        has_looked_ahead = False
        while not (self._logs_commands and self._is_past_inherited):
            if self._is_past_inherited and not has_looked_ahead:
                has_looked_ahead = True
                self._logs_commands = _first_step_logs_a_command(block, lines.tell())
            elif line := lines.readline():
                self._read_plainly(line)
            else:
                return
        try:
            records = LINE.decode_lines(memoryview(block)[lines.tell() :])
        except _DECODE_ERRORS:
            records = []
            for line in lines:
                try:
                    records.append(LINE.decode(line))
                except _DECODE_ERRORS:
                    self._read_records(records)
                    self._read_plainly(line)
                    records = []
        self._read_records(records)

    def _read_plainly(self, line: bytes) -> None:
        self._events += read_each(self.read, [line], self._failures.append)

    def _read_records(self, records: list[Any]) -> None:
        position = 0
        while position < len(records):
            record = records[position]
            if record.payload.type in _SUMMABLE_TYPES and (length := self._add_up(records, position)):
                position += length
            else:
                self._dispatch_plainly(record)
                position += 1

    def _dispatch_plainly(self, record: Any) -> None:
        self._at = parse_time(record.timestamp, self._at)
        try:
            self._add(self._dispatch(record.__struct_config__.tag, record.payload.whole()))
        except Exception as failure:
            self._failures.append(failure)

    def _add(self, events: list[ev.Event]) -> None:
        self._events += events
        if events and self._last_line_in_turn_at is not None:
            self._last_line_in_turn_at = max(self._last_line_in_turn_at, self._at)

    def _add_up(self, records: list[Any], start: int) -> int:
        """Reads the run of ordinary steps that begins with this record, and returns its length."""
        spent: list[UsageLine] = []
        counts: list[EventLine] = []
        items: list[EventLine] = []
        calls = 0
        has_spoken = False
        # A running total counts as spend unless its turn has usage records.
        has_records = self._usage.turn_has_records
        # The plain reader always finds an event in a call, an output or a usage record, but not in the others.
        last_active = None
        end = len(records)
        for place in range(start, end):
            record = records[place]
            # Python reads a field several times faster in a line of code that meets only one class.
            line_type = type(record)
            if line_type is ResponseLine:
                kind = record.payload.type
                if kind in OUTPUT_TYPES:
                    calls += 1
                    last_active = record
                    continue
                if kind in CALL_TYPES:
                    has_spoken = True
                    last_active = record
                    continue
                if kind == "reasoning":
                    has_spoken = True
                    continue
            elif line_type is EventLine:
                kind = record.payload.type
                if kind == "token_count" and has_records:
                    counts.append(record)
                    continue
                if kind == "item_completed":
                    items.append(record)
                    continue
            elif line_type is UsageLine and record.payload.type == USAGE:
                spent.append(record)
                has_records = has_records or record.payload.thread_id in (self._thread, None)
                last_active = record
                continue
            end = place
            break
        if end == start:
            return 0
        if spent:
            self._add_requests(spent)
        self._add_counts(counts)
        self._add_items(items)
        self._usage.model_has_spoken |= has_spoken
        if last_active:
            self._at = parse_time(last_active.timestamp, self._at)
            self._add([ev.StepsFolded(self._thread, self._at, calls=calls)])
        self._at = parse_time(records[end - 1].timestamp, self._at)
        return end - start

    def _add_requests(self, spent: list[UsageLine]) -> None:
        payloads = [record.payload for record in spent]
        usages = [payload.usage for payload in payloads]
        # Any count may be null, which stands for 0.
        read = [usage.cached_input_tokens or 0 for usage in usages]
        written = [usage.cache_write_input_tokens or 0 for usage in usages]
        output = [usage.output_tokens or 0 for usage in usages]
        prompts = [usage.input_tokens or 0 for usage in usages]
        uncached = list(map(sub, map(sub, prompts, read), written))
        model = payloads[0].model
        own = self._thread
        unlike = [each for each in payloads if each.model != model or each.thread_id not in (own, None)]
        is_plain = min(uncached) > 0 and not (unlike or self._searches or self._drew_image)
        if not (is_plain and self._usage.record_all([payload.response_id for payload in payloads], usages[-1])):
            for record in spent:
                self._dispatch_plainly(record)
            return
        times = parse_times([record.timestamp for record in spent], self._at)
        like = self._tokens_spent(Usage(), model, 0)
        self._events.append(RequestRun(own, times[-1], like, times, uncached, read, written, output))
        self._events += [ev.RequestEnded(own, at) for at in times[-2:]]

    def _add_counts(self, records: list[EventLine]) -> None:
        self._pending_totals += b"\n".join([record.payload.info for record in records] + [b""])
        del self._pending_totals[:-_KEPT_TOTALS_BYTES]
        for record in records:
            if record.payload.rate_limits != self._limits:
                self._at = parse_time(record.timestamp, self._at)
                self._add(self._rate_limits(record.payload.rate_limits))

    def _add_items(self, records: list[EventLine]) -> None:
        is_uneventful = checks.UNEVENTFUL_COMMAND.fullmatch
        for record in records:
            item = record.payload.item
            if item is None:
                continue
            words = item.command
            if words and words[:-1] == self._shell and is_uneventful(words[-1]) and not item.changes:
                continue
            if isinstance(words, list) and len(words) >= 3 and shell.script_of(words) is words[-1]:
                self._shell = words[:-1]
            self._at = parse_time(record.timestamp, self._at)
            try:
                self._add(self._item(item))
            except Exception as failure:
                self._failures.append(failure)

    def _token_count(self, info: Totals) -> list[ev.Event]:
        for text in bytes(self._pending_totals).split(b"\n")[:-1]:
            with suppress(BrokenRecord):
                if totals := decode(TOTALS, text):
                    self._usage.note(totals)
        self._pending_totals.clear()
        return super()._token_count(info)

    def _rate_limits(self, limits: Any) -> list[ev.Event]:
        self._limits = limits
        return super()._rate_limits(limits)
