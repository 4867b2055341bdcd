"""Reads a rollout for its sums alone, many times faster than for each of its events.

Every line is parsed in full, if into fewer fields, so the order and spacing of its keys is no matter. Runs of the
records that make up ordinary steps are then added up by column. Any other line goes to the plain reader.
"""

from collections import deque
from collections.abc import Callable
from contextlib import suppress
from io import BytesIO
from operator import attrgetter, sub
from typing import Any

import msgspec

from tower.core import events as ev
from tower.runtimes.base import BrokenRecord, Log
from tower.runtimes.codex.outlines import LINE, TOTALS, USAGE, Event, Spent
from tower.runtimes.codex.reader import CALLS, OUTPUTS, RolloutReader
from tower.runtimes.codex.records import Totals, Usage
from tower.runtimes.common import checks, shell
from tower.runtimes.common.folding import Fold, burn_horizon, price_class
from tower.runtimes.common.records import REMEMBERED, decode, moment, moments, read_each

_TIMED = frozenset({*CALLS, *OUTPUTS, USAGE})
"""In these the plain reader always finds an event."""
_ROUTINE = _TIMED | {"reasoning", "token_count", "item_completed"}
_COLUMNS = attrgetter(*(f"usage.{name}" for name in Usage.__struct_fields__), "response_id", "thread_id", "model")
_STAMP = attrgetter("timestamp")
_FEW = 3
_UNFIT = (msgspec.DecodeError, ValueError, RecursionError)


class RolloutSkimmer(RolloutReader):
    def __init__(self, log: Log, totals_of: Callable[[str], set[Usage] | None], skipped: Callable[[Exception], None]):
        super().__init__(log, totals_of)
        self._fold, self._skipped = Fold(self._thread), skipped
        self._unnoted: deque[msgspec.Raw] = deque(maxlen=REMEMBERED)
        """Running totals, which matter only if a turn without usage records follows."""
        self._limits: Any = None
        self._shell: list[str] | None = None
        """The words before the script, in the last command that had one."""

    def flush(self) -> list[ev.Event]:
        return self._fold.flush()

    def skim(self, block: bytes) -> None:
        lines = BytesIO(block)
        # Until then a line may be inherited, and only the output of a call tells which files its command touched.
        while not (self._logs_commands and self._inheritance and self._inheritance.is_over):
            if not (line := lines.readline()):
                return
            self._read_plainly(line)
        try:
            records = LINE.decode_lines(memoryview(block)[lines.tell() :])
        except _UNFIT:
            records = []
            for line in lines:
                try:
                    records.append(LINE.decode(line))
                except _UNFIT:
                    self._go_through(records)
                    self._read_plainly(line)
                    records = []
        self._go_through(records)

    def _read_plainly(self, line: bytes) -> None:
        for event in read_each(self.read, [line], self._skipped):
            self._fold.take(event)

    def _go_through(self, records: list[Any]) -> None:
        kinds = [record.payload.type for record in records]
        position = 0
        for end in [*[index for index, kind in enumerate(kinds) if kind not in _ROUTINE], len(kinds)]:
            while position <= end and position < len(kinds):
                if position < end and self._spend.turn_has_records:
                    self._add_up(records[position:end], kinds[position:end])
                    position = end
                    continue
                if kinds[position] in CALLS or kinds[position] in OUTPUTS:
                    self._add_up([records[position]], [kinds[position]])
                else:
                    self._hand_over(records[position])
                position += 1

    def _hand_over(self, record: Any) -> None:
        self._at = moment(record.timestamp, self._at)
        try:
            self._tell(self._dispatch(record.__struct_config__.tag, record.payload.whole()))
        except Exception as failure:
            self._skipped(failure)

    def _tell(self, events: list[ev.Event]) -> None:
        for event in events:
            self._fold.take(event)
        if events and self._open_since is not None:
            self._open_since = max(self._open_since, self._at)

    def _add_up(self, run: list[Any], kinds: list[str]) -> None:
        if spent := [record for record in run if type(record) is Spent]:
            self._add_in_halves(spent)
        self._add_happenings([record for record in run if type(record) is Event])
        self._fold.calls += sum(map(kinds.count, OUTPUTS))
        self._spend.model_has_spoken |= "reasoning" in kinds or not CALLS.isdisjoint(kinds)
        if timed := next((record for record in reversed(run) if record.payload.type in _TIMED), None):
            self._at = moment(timed.timestamp, self._at)
            self._tell([ev.ToolsSettled(self._thread, self._at)])
        self._at = moment(run[-1].timestamp, self._at)

    def _add_in_halves(self, spent: list[Spent]) -> None:
        """A run that spans midnight, or in which the prompt grows past a price step, is alike on either side."""
        if self._add_requests(spent):
            return
        if len(spent) > _FEW:
            self._add_in_halves(spent[: len(spent) // 2])
            self._add_in_halves(spent[len(spent) // 2 :])
        else:
            for record in spent:
                self._hand_over(record)

    def _add_requests(self, spent: list[Spent]) -> bool:
        """False if they are not all alike."""
        columns = zip(*[_COLUMNS(record.payload) for record in spent], strict=True)
        prompts, reads, writes, outputs, ids, threads, models = columns
        first, last = moment(spent[0].timestamp, self._at), moment(spent[-1].timestamp, self._at)
        try:
            if min(map(sub, map(sub, prompts, reads), writes)) <= 0 or None in outputs:
                return False
        except TypeError:
            # A count is null. To look for one beforehand would cost more than the sums.
            return False
        if len(set(models)) > 1 or not {None, self._thread}.issuperset(threads):
            return False
        if price_class(min(prompts), first) != price_class(max(prompts), last):
            return False
        if not self._spend.record_all(ids, spent[-1].payload.usage):
            return False
        times = moments(list(map(_STAMP, spent if last > burn_horizon() else spent[-2:])), last)
        self._fold.add_requests(models[0] or self._model, times, prompts, sum(reads), sum(writes), outputs)
        self._fold.replies += times[-2:]
        return True

    def _add_happenings(self, records: list[Event]) -> None:
        is_look = checks.MERE_LOOK.fullmatch
        for record in records:
            payload = record.payload
            if payload.type == "token_count":
                self._unnoted.append(payload.info.copy())
                if payload.rate_limits != self._limits:
                    self._at, self._limits = moment(record.timestamp, self._at), payload.rate_limits
                    self._tell(self._plan(payload.rate_limits))
            elif (item := payload.item) and payload.type == "item_completed":
                words = item.command
                if not (words and words[:-1] == self._shell and is_look(words[-1]) and not item.changes):
                    if isinstance(words, list) and len(words) >= 3 and shell.script_of(words) is words[-1]:
                        self._shell = words[:-1]
                    self._at = moment(record.timestamp, self._at)
                    try:
                        self._tell(self._item(item))
                    except Exception as failure:
                        self._skipped(failure)

    def _token_count(self, info: Totals) -> list[ev.Event]:
        while self._unnoted:
            with suppress(BrokenRecord):
                if totals := decode(TOTALS, self._unnoted.popleft()):
                    self._spend.note(totals)
        return super()._token_count(info)

    def _plan(self, limits: Any) -> list[ev.Event]:
        self._limits = limits
        return super()._plan(limits)
