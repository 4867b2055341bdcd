"""This module reads a transcript for the index, several times faster than its ordinary reader does.

Nearly all lines are parts of a reply that calls a tool, or the results of such calls. Runs of those are parsed in one
pass, and give only their spend, their checks and the paths that they wrote. Any other line goes to the ordinary reader.
"""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from io import BytesIO
from operator import attrgetter
from typing import Any, Literal

import msgspec
from msgspec import Raw, Struct

from tower.core import events as ev
from tower.runtimes.base import Log, Skimmer
from tower.runtimes.claude import providers, spend, tools
from tower.runtimes.claude.conversation import INTERRUPTED, MAX_ANSWER_CHARS, Conversation, PendingToolUse
from tower.runtimes.claude.reader import TranscriptReader
from tower.runtimes.claude.records import MESSAGE, Record, Usage, head_of
from tower.runtimes.common.ledger import Ledger
from tower.runtimes.common.records import decode, parse_time, read_each
from tower.runtimes.common.request_run import RequestRun


class _Block(Struct, gc=False):
    """A _Block is a Block whose text is not decoded."""

    type: Literal["text", "thinking", "tool_use", "tool_result"]
    text: Raw = Raw(b'""')
    id: str = ""
    name: str = ""
    input: Any = None
    tool_use_id: str = ""
    is_error: bool | None = None
    content: Raw = Raw(b"null")


class _Message(Struct, gc=False):
    """A _Message is one block of a reply that goes on with the turn, or one result."""

    content: tuple[_Block]
    id: str | None = None
    model: str | None = None
    stop_reason: Literal["tool_use"] | None = None
    usage: Usage | None = None


class _Line(Struct, gc=False):
    """A _Line is a line of an ordinary step. Most other lines fail to decode as one."""

    type: Literal["assistant", "user"]
    timestamp: str
    message: _Message
    uuid: str | None = None
    cwd: str | None = None
    gitBranch: str | None = None
    version: str | None = None
    sessionId: str | None = None
    requestSessionId: str | None = None
    requestId: str | None = None
    isSidechain: bool | None = None
    isApiErrorMessage: bool | None = None
    forkedFrom: None = None
    toolDenialKind: None = None
    toolEndsTurn: None = None


_LINE = msgspec.json.Decoder(_Line)
_TEXT = msgspec.json.Decoder(str)
_SETTING = attrgetter("cwd", "gitBranch", "version", "sessionId", "isSidechain")
_SERVICE = attrgetter("speed", "service_tier", "inference_geo")
_COUNTS = attrgetter("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens", "output_tokens")


@dataclass(slots=True)
class _Run:
    """A _Run is a stretch of ordinary steps that has been looked over, but not yet counted."""

    open_calls: dict[str, Any]
    """These calls have no result by its end. Each is a _Block or a PendingToolUse."""
    length: int = 0
    replies: list[_Line] = field(default_factory=list)
    """These are the first lines of its replies."""
    usages: list[Usage] = field(default_factory=list)
    """These are the final usages of those replies."""
    last_reply: list[_Line] = field(default_factory=list)
    ends: list[str] = field(default_factory=list)
    """Its replies ended at these times."""
    results: list[tuple[Any, _Block, str]] = field(default_factory=list)
    """Each of these is a call, its result and the time of that."""
    is_answered: bool = False


def _times(stamps: Iterable[str]) -> list[float]:
    return list(map(datetime.timestamp, map(datetime.fromisoformat, stamps)))


class _SkimmedConversation(Conversation):
    """A _SkimmedConversation can also take a whole run of ordinary steps at once."""

    def look_over(self, lines: list[_Line], is_usual: Callable[[_Line], bool]) -> _Run:
        """Returns the run of ordinary steps that the lines begin with. It changes nothing."""
        run = _Run(dict(self._open_calls))
        open_calls, sessions = run.open_calls, (None, self._session)
        setting = first = None
        has_ended = False
        for line in lines:
            if _SETTING(line) != setting:
                if not is_usual(line):
                    break
                setting = _SETTING(line)
            message = line.message
            (block,) = message.content
            if line.type == "user":
                call = open_calls.get(block.tool_use_id)
                if call is None or block.type != "tool_result" or call.name in tools.SPAWN_TOOLS:
                    break
                if block.is_error and INTERRUPTED in head_of(block.content):
                    break
                del open_calls[block.tool_use_id]
                run.results.append((call, block, line.timestamp))
                run.is_answered = True
                run.length += 1
                continue
            usage = message.usage
            if usage is None or line.isApiErrorMessage or line.requestSessionId not in sessions:
                break
            if not (message.stop_reason or block.type == "tool_use" or self._logs_requests):
                break
            if first is None or message.id != first.message.id:
                if first and message.model != first.message.model:
                    break
                first = line
                run.replies.append(line)
                run.usages.append(usage)
                run.last_reply = [line]
                run.is_answered = has_ended = False
            else:
                is_repeat = line.uuid and line.uuid == run.last_reply[-1].uuid
                if is_repeat or line.requestId != first.requestId or (run.is_answered and not line.requestId):
                    break
                if usage != run.usages[-1]:
                    if usage.prompt != run.usages[-1].prompt or run.usages[-1].tokens().beyond(usage.tokens()).total:
                        break
                    run.usages[-1] = usage
                run.last_reply.append(line)
                run.is_answered = False
            if block.type == "tool_use":
                open_calls[block.id] = block
            if message.stop_reason and not has_ended:
                has_ended = True
                run.ends.append(line.timestamp)
            run.length += 1
        return run

    def take(self, run: _Run) -> list[ev.Event] | None:
        """Counts a run. Returns None, with nothing changed, if its lines must be read one by one after all."""
        try:
            events = self._files(run)
            stamps = [stamp for _, _, stamp in run.results[-1:]]
            stamps += [line.timestamp for line in run.last_reply if line.message.content[0].type == "tool_use"]
            if stamps:
                events.append(ev.StepsFolded(self.thread, max(_times(stamps)), calls=len(run.results)))
            events += [ev.RequestEnded(self.thread, at) for at in _times(run.ends[-2:])]
            requests = self._count_requests(run) if run.replies else []
        except (ValueError, OverflowError, TypeError, msgspec.DecodeError):
            return None
        if requests is None:
            return None
        self._open_calls = {name: PendingToolUse(call.name, call.input) for name, call in run.open_calls.items()}
        self._requests.is_answered |= run.is_answered
        return requests + events

    def _files(self, run: _Run) -> list[ev.Event]:
        events: list[ev.Event] = []
        for call, result, stamp in run.results:
            if call.name != "Read":
                at = datetime.fromisoformat(stamp).timestamp()
                head = "" if call.name == "Edit" else head_of(result.content)
                failed = result.is_error or False
                events += tools.file_events(self.thread, at, call.name, call.input, self.cwd, head, failed, brief=True)
        return events

    def _count_requests(self, run: _Run) -> list[ev.Event] | None:
        """Counts the run's requests if all are new and alike. A null in the prompt's counts raises TypeError."""
        usages = run.usages
        model = run.replies[0].message.model
        ids = [line.message.id for line in run.replies]
        provider = self._route or providers.of_reply(ids[0], model)
        if provider != self._provider or model == "<synthetic>" or len(set(map(_SERVICE, usages))) > 1:
            return None
        if any(
            usage.ran_server_tools or usage.has_advisor for usage in usages if usage.server_tool_use or usage.iterations
        ):
            return None
        counts = list(map(_COUNTS, usages))
        uncached, read, written, output = zip(*counts, strict=True)
        prompts = list(map(sum, zip(uncached, read, written, strict=True)))
        long_written = [usage.long_cache_write for usage in usages]
        if any(long_written):
            long_written = list(map(min, long_written, written))
        times = _times([line.timestamp for line in run.replies])
        blocks = [line.message.content[0] for line in run.last_reply]
        answer = "\n".join(filter(None, [_TEXT.decode(block.text) for block in blocks if block.type == "text"]))
        numbers = spend.unique_numbers(ids, [line.requestId for line in run.replies], prompts)
        if not (numbers and all(prompts)) or None in output:
            return None
        if not self._has_own_reply and self._ledger.consult(numbers[0], self.thread, times[0]):
            return None
        if not self._ledger.count_all_new(numbers, self.thread, counts):
            return None

        # The conversation is left as the ordinary reading of the last reply would have left it.
        self._requests.begin(numbers[-1], ids[-1], run.replies[-1].requestId, prompts[-1])
        self._current_reply = numbers[-1]
        self._ended_reply = numbers[-1] if any(line.message.stop_reason for line in run.last_reply) else None
        self._answer = answer[:MAX_ANSWER_CHARS]
        self._has_own_reply = True
        self._reply_has_calls = any(block.type == "tool_use" for block in blocks)
        self._request_digest = self._answered_at = None
        self._searches = 0
        like = ev.TokensSpent(self.thread, 0, ev.Tokens(), model, provider=provider, terms=usages[0].terms())
        return [RequestRun(self.thread, times[-1], like, times, uncached, read, written, output, long_written)]

    def assistant(self, record: Record, at: float) -> list[ev.Event]:
        """A line of an earlier step can only be a repeat. The reader cannot tell, since it has not seen the first."""
        if record.uuid and self._has_own_reply:
            message = decode(MESSAGE, record.message)
            if (usage := message.usage) and message.stop_reason in (None, "tool_use"):
                reply = spend.unique_number(message.id, record.requestId, usage.prompt)
                if reply and reply != self._current_reply and reply in self._ledger.counted:
                    return spend.spent(
                        self._ledger, reply, self.thread, at, usage, message.model, False, self._provider
                    )
        return super().assistant(record, at)


class TranscriptSkimmer(TranscriptReader, Skimmer):
    """A TranscriptSkimmer is a reader that gives the lines of ordinary steps to a faster path."""

    _own: _SkimmedConversation

    def __init__(self, log: Log, ledger: Ledger) -> None:
        super().__init__(log, ledger)
        self._own = _SkimmedConversation(log.about.thread, self._session, ledger)

    def skim(self, block: bytes, skipped: Callable[[Exception], None]) -> list[ev.Event]:
        events: list[ev.Event] = []
        texts = BytesIO(block).readlines()
        remaining = iter(texts)
        start = 0
        while start < len(texts):
            lines: list[_Line] = []
            with suppress(msgspec.DecodeError, ValueError, RecursionError):
                lines.extend(map(_LINE.decode, remaining))
            end = start + len(lines)
            events += self._read_steps(lines, texts[start:end], skipped)
            # This is the line that did not decode, if there is one.
            events += read_each(self.read, texts[end : end + 1], skipped)
            start = end + 1
        return events

    def _read_steps(
        self, lines: list[_Line], texts: list[bytes], skipped: Callable[[Exception], None]
    ) -> list[ev.Event]:
        events: list[ev.Event] = []
        own = self._own
        start = 0
        while start < len(lines):
            length, taken = 1, None
            if own.in_turn and not (own.skips_next_reply or self._lacks_meta or self._titles.waiting):
                run = own.look_over(lines[start:], self._is_usual)
                if run.length:
                    length = run.length
                    taken = own.take(run)
            if taken is None:
                events += read_each(self.read, texts[start : start + length], skipped)
            else:
                events += taken
                last = lines[start + length - 1]
                self._at = parse_time(last.timestamp, self._at)
                self._last_message = last.uuid or self._last_message
            start += length
        return events

    def _is_usual(self, line: _Line) -> bool:
        """Says whether a line is the thread's own, and tells nothing new about where and how the thread runs."""
        is_inline_child = line.isSidechain and self._own.thread == self._session
        is_known = (line.cwd, line.gitBranch, line.version) == (self._own.cwd, self._branch, self.version)
        return is_known and not is_inline_child and line.sessionId in (None, self._session)
