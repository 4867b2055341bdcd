"""This module reads a rollout for its sums alone, many times faster than for each of its events.

Every line is parsed in full, if into fewer fields, so the order and spacing of its keys does not matter. Runs of the
records that make up ordinary steps are then read by column. Any other line goes to the plain reader.
"""

from collections import deque
from collections.abc import Callable
from contextlib import suppress
from io import BytesIO
from operator import attrgetter, sub
from typing import Any

import msgspec

from tower.core import events as ev
from tower.runtimes.base import BrokenRecord, Log, Skimmer
from tower.runtimes.codex.reader import CALL_TYPES, OUTPUT_TYPES, RolloutReader
from tower.runtimes.codex.records import Totals, Usage
from tower.runtimes.codex.slim_records import LINE, TOTALS, USAGE, EventLine, UsageLine
from tower.runtimes.common import checks, shell
from tower.runtimes.common.records import MAX_RECENT_KEYS, decode, parse_time, parse_times, read_each
from tower.runtimes.common.request_run import RequestRun

_ACTIVITY_TYPES = frozenset({*CALL_TYPES, *OUTPUT_TYPES, USAGE})
"""The plain reader always finds an event in a record of these types."""
_SUMMABLE_TYPES = _ACTIVITY_TYPES | {"reasoning", "token_count", "item_completed"}
_COLUMNS = attrgetter(*(f"usage.{name}" for name in Usage.__struct_fields__), "response_id", "thread_id", "model")
_DECODE_ERRORS = (msgspec.DecodeError, ValueError, RecursionError)


class RolloutSkimmer(RolloutReader, Skimmer):
    """A RolloutSkimmer is a reader that counts the calls of ordinary steps, instead of making events for each."""

    def __init__(self, log: Log, totals_of: Callable[[str], set[Usage] | None]):
        super().__init__(log, totals_of)
        self._events: list[ev.Event] = []
        self._failures: list[Exception] = []
        self._pending_totals: deque[msgspec.Raw] = deque(maxlen=MAX_RECENT_KEYS)
        """These running totals are not decoded yet. They matter only if a turn without usage records follows."""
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

    def _read_block(self, block: bytes) -> None:
        lines = BytesIO(block)
        # Sums are safe only once no line can be inherited, and the rollout is known to log commands as items.
        while not (self._logs_commands and self._inherited and self._inherited.is_over):
            line = lines.readline()
            if not line:
                return
            self._read_plainly(line)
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
        kinds = [record.payload.type for record in records]
        position = 0
        run_ends = [index for index, kind in enumerate(kinds) if kind not in _SUMMABLE_TYPES]
        for end in [*run_ends, len(kinds)]:
            while position <= end and position < len(kinds):
                if position < end and self._usage.turn_has_records:
                    self._add_up(records[position:end], kinds[position:end])
                    position = end
                    continue
                if kinds[position] in CALL_TYPES or kinds[position] in OUTPUT_TYPES:
                    self._add_up([records[position]], [kinds[position]])
                else:
                    self._dispatch_plainly(records[position])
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

    def _add_up(self, run: list[Any], kinds: list[str]) -> None:
        if spent := [record for record in run if type(record) is UsageLine]:
            self._add_requests(spent)
        self._add_events([record for record in run if type(record) is EventLine])
        self._usage.model_has_spoken |= "reasoning" in kinds or not CALL_TYPES.isdisjoint(kinds)
        if timed := next((record for record in reversed(run) if record.payload.type in _ACTIVITY_TYPES), None):
            self._at = parse_time(timed.timestamp, self._at)
            self._add([ev.StepsFolded(self._thread, self._at, calls=sum(map(kinds.count, OUTPUT_TYPES)))])
        self._at = parse_time(run[-1].timestamp, self._at)

    def _add_requests(self, spent: list[UsageLine]) -> None:
        columns = zip(*[_COLUMNS(record.payload) for record in spent], strict=True)
        prompts, read, written, output, ids, threads, models = columns
        uncached = (
            None if None in prompts + read + written + output else list(map(sub, map(sub, prompts, read), written))
        )
        are_alike = len(set(models)) == 1 and {None, self._thread}.issuperset(threads)
        is_plain = uncached and min(uncached) > 0 and are_alike and not (self._searches or self._drew_image)
        if not (uncached and is_plain and self._usage.record_all(ids, spent[-1].payload.usage)):
            for record in spent:
                self._dispatch_plainly(record)
            return
        times = parse_times([record.timestamp for record in spent], self._at)
        like = self._tokens_spent(Usage(), models[0], 0)
        self._events.append(
            RequestRun(self._thread, times[-1], like, times, uncached, read, written, output, [0] * len(times))
        )
        self._events += [ev.RequestEnded(self._thread, at) for at in times[-2:]]

    def _add_events(self, records: list[EventLine]) -> None:
        is_uneventful = checks.UNEVENTFUL_COMMAND.fullmatch
        for record in records:
            payload = record.payload
            if payload.type == "token_count":
                self._pending_totals.append(payload.info.copy())
                if payload.rate_limits != self._limits:
                    self._at = parse_time(record.timestamp, self._at)
                    self._add(self._rate_limits(payload.rate_limits))
            elif (item := payload.item) and payload.type == "item_completed":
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
        while self._pending_totals:
            with suppress(BrokenRecord):
                if totals := decode(TOTALS, self._pending_totals.popleft()):
                    self._usage.note(totals)
        return super()._token_count(info)

    def _rate_limits(self, limits: Any) -> list[ev.Event]:
        self._limits = limits
        return super()._rate_limits(limits)
