"""This module reads a transcript for the index, several times faster than its ordinary reader does.

Nearly all lines are parts of a reply that calls a tool, or the results of such calls. Runs of those are parsed in one
pass, and give only their spend, their checks and the paths that they wrote. Any other line goes to the ordinary reader.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import datetime
from io import BytesIO
from typing import Any, Literal, final

import msgspec
from msgspec import Raw, Struct

from tower.core import events as ev
from tower.runtimes.base import Log, Skimmer
from tower.runtimes.claude import providers, spend, tools
from tower.runtimes.claude.conversation import INTERRUPTED, MAX_ANSWER_CHARS, Conversation, PendingToolUse
from tower.runtimes.claude.reader import TranscriptReader
from tower.runtimes.claude.records import MESSAGE, RECORD, Message, Record, Usage, head_of
from tower.runtimes.common.ledger import Ledger
from tower.runtimes.common.records import decode, parse_time, read_each
from tower.runtimes.common.request_run import RequestRun


class _Block(Struct, gc=False):
    """A _Block is a Block without its text."""

    type: Literal["text", "thinking", "tool_use", "tool_result"]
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
    requestId: str | None = None
    requestSessionId: str | None = None
    isSidechain: bool | None = None
    isApiErrorMessage: bool | None = None
    forkedFrom: None = None
    toolDenialKind: None = None
    toolEndsTurn: None = None


class _MessageId(Struct, gc=False):
    """A _MessageId says which reply a line belongs to."""

    id: str


@final
class _Words(Struct, gc=False):
    """_Words are a line with a reply's text or thoughts. The line of the reply's call has all else that is needed."""

    timestamp: str
    message: _MessageId


class _Setting(Struct, gc=False):
    """A _Setting is what each line repeats of where and how its session runs, and the line's own id."""

    cwd: str | None = None
    sessionId: str | None = None
    version: str | None = None
    gitBranch: str | None = None
    uuid: Any = None


_LINE = msgspec.json.Decoder(_Line)
_WORDS = msgspec.json.Decoder(_Words)
_SETTING = msgspec.json.Decoder(_Setting)
_DECODE_ERRORS = (msgspec.DecodeError, ValueError, RecursionError)
_WORDS_MARK = b'"content":[{"type":"t'
_CALL_MARK = b'"content":[{"type":"tool_'
_SETTING_TEXT = re.compile(rb'"cwd":"[^"]*","sessionId":"[^"]*","version":"[^"]*","gitBranch":"[^"]*"')
_MARK_SPAN_BYTES = 600
_WORD_BLOCKS = ("text", "thinking")


@dataclass(slots=True)
class _Run:
    """A _Run is a stretch of ordinary steps that has been looked over, but not yet counted."""

    open_calls: dict[str, Any]
    """These calls have no result by its end. Each is a _Block or a PendingToolUse."""
    end: int
    """This is the number of the first line after it."""
    last_stamp: str = ""
    calls_ended: int = 0
    is_answered: bool = False
    replies: list[_Line] = field(default_factory=list)
    """These are the last lines of its replies."""
    stamps: list[str] = field(default_factory=list)
    """The replies began at these times."""
    last_reply_start: int = 0
    results: list[tuple[Any, _Block, str]] = field(default_factory=list)
    """Each of these is a call that was no read, its result and the time of that."""


def _times(stamps: Iterable[str]) -> list[float]:
    return list(map(datetime.timestamp, map(datetime.fromisoformat, stamps)))


class _SkimmedConversation(Conversation):
    """A _SkimmedConversation can also take a whole run of ordinary steps at once."""

    def __init__(self, thread: str, session: str, ledger: Ledger) -> None:
        super().__init__(thread, session, ledger)
        self._skimmed_reply: int | None = None
        self._last_reply: list[bytes] = []
        """These are the lines of the last reply, if it was skimmed."""

    def look_over(self, texts: list[bytes], start: int, is_usual: Callable[[bytes], bool]) -> _Run:
        """Returns the run of ordinary steps that begins at a line. It ends with a call or a result, or is empty.

        This changes nothing. It is most of the time of a first listing, so each line is decoded into as little as
        will do. The marks that choose how are only shortcuts: a line that lacks them is decoded into more.
        """
        run = _Run(dict(self._open_calls), start)
        open_calls, replies = run.open_calls, run.replies
        decode_line, decode_words = _LINE.decode, _WORDS.decode
        is_child = self.thread != self._session
        setting = ending = b"\n\n"
        words: _Words | _Line | None = None
        for number in range(start, len(texts)):
            text = texts[number]
            try:
                if not text.endswith(ending) and text.rfind(setting) < 0:
                    if not is_usual(text):
                        break
                    if found := _SETTING_TEXT.search(text, max(0, text.rfind(b'"cwd":'))):
                        setting, ending = found[0], text[found.start() :]
                # Mostly, words are followed by a call, and a call by its result.
                mark = -1 if words or open_calls else text.find(_WORDS_MARK, 0, _MARK_SPAN_BYTES)
                line = decode_words(text) if mark > 0 and not text.startswith(_CALL_MARK, mark) else decode_line(text)
            except _DECODE_ERRORS:
                break
            if type(line) is _Words or (block := line.message.content[0]).type in _WORD_BLOCKS:
                if words and words.message.id != line.message.id:
                    break
                words = words or line
                continue
            if line.isSidechain and not is_child:
                break
            if line.type == "user":
                call = open_calls.get(block.tool_use_id)
                if call is None or words or call.name in tools.SPAWN_TOOLS:
                    break
                if block.is_error and INTERRUPTED in head_of(block.content):
                    break
                del open_calls[block.tool_use_id]
                if call.name != "Read":
                    run.results.append((call, block, line.timestamp))
                run.calls_ended += 1
                run.is_answered = True
            else:
                message = line.message
                if not (message.usage and block.type == "tool_use") or (words and words.message.id != message.id):
                    break
                if line.isApiErrorMessage or (line.requestSessionId and line.requestSessionId != self._session):
                    break
                before = replies[-1].message if replies else None
                if before and message.id == before.id:
                    if block.id in open_calls or not _goes_on(replies[-1], line):
                        break
                    replies[-1] = line
                elif before and message.model != before.model:
                    break
                else:
                    replies.append(line)
                    run.stamps.append((words or line).timestamp)
                    run.last_reply_start = run.end
                open_calls[block.id] = block
                run.is_answered = False
                words = None
            run.last_stamp = line.timestamp
            run.end = number + 1
        return run

    def take(self, run: _Run, texts: list[bytes]) -> list[ev.Event] | None:
        """Counts a run. Returns None, with nothing changed, if its lines must be read one by one after all."""
        try:
            events = self._files(run)
            events.append(ev.StepsFolded(self.thread, _times([run.last_stamp])[0], calls=run.calls_ended))
            requests = self._count_requests(run) if run.replies else []
        except (ValueError, OverflowError, TypeError):
            return None
        if requests is None:
            return None
        if run.replies:
            self._last_reply = texts[run.last_reply_start : run.end]
        self._open_calls = {name: PendingToolUse(call.name, call.input) for name, call in run.open_calls.items()}
        self._requests.is_answered |= run.is_answered
        return requests + events

    def _files(self, run: _Run) -> list[ev.Event]:
        events: list[ev.Event] = []
        thread, cwd = self.thread, self.cwd
        times = _times([stamp for _, _, stamp in run.results])
        for (call, result, _), at in zip(run.results, times, strict=True):
            head = head_of(result.content) if call.name in tools.SHELL_TOOLS else ""
            events += tools.file_events(thread, at, call.name, call.input, cwd, head, result.is_error or False, True)
        return events

    def _count_requests(self, run: _Run) -> list[ev.Event] | None:
        """Counts the run's requests if all are new and alike. A null in the prompt's counts raises TypeError."""
        last = run.replies[-1]
        usages: list[Any] = [line.message.usage for line in run.replies]
        ids = [line.message.id for line in run.replies]
        model = last.message.model
        provider = self._route or providers.of_reply(ids[0], model)
        if provider != self._provider or model == "<synthetic>" or not _are_alike(usages):
            return None
        counts = [
            (usage.input_tokens, usage.cache_read_input_tokens, usage.cache_creation_input_tokens, usage.output_tokens)
            for usage in usages
        ]
        uncached, read, written, output = zip(*counts, strict=True)
        prompts = [new + cached + added for new, cached, added, _ in counts]
        long_written = [
            usage.cache_creation.ephemeral_1h_input_tokens or 0 if usage.cache_creation else 0 for usage in usages
        ]
        if any(long_written):
            long_written = list(map(min, long_written, written))
        times = _times(run.stamps)
        numbers = spend.unique_numbers(ids, [line.requestId for line in run.replies], prompts)
        if not (numbers and all(prompts)) or None in output:
            return None
        if not self._has_own_reply and self._ledger.consult(numbers[0], self.thread, times[0]):
            return None
        if not self._ledger.count_all_new(numbers, self.thread, counts):
            return None

        # The conversation is left as the ordinary reading of the last reply would have left it.
        self._requests.begin(numbers[-1], ids[-1], last.requestId, prompts[-1])
        self._current_reply = self._skimmed_reply = numbers[-1]
        self._ended_reply = numbers[-1] if last.message.stop_reason else None
        self._answer = ""
        self._has_own_reply = self._reply_has_calls = True
        self._request_digest = self._answered_at = None
        self._searches = 0
        like = ev.TokensSpent(self.thread, 0, ev.Tokens(), model, provider=provider, terms=usages[0].terms())
        ends = [at for line, at in zip(run.replies[-2:], times[-2:], strict=True) if line.message.stop_reason]
        requests = RequestRun(self.thread, times[-1], like, times, uncached, read, written, output, long_written)
        return [requests, *(ev.RequestEnded(self.thread, at) for at in ends)]

    def end(self, at: float, outcome: ev.Outcome, reason: str = "", error: str = "", *signs: object) -> list[ev.Event]:
        """A turn may end with no further reply, and then the words of the last skimmed one are its answer."""
        if self._last_reply and not self._answer:
            records = [decode(RECORD, text) for text in self._last_reply]
            said = [decode(MESSAGE, record.message).text for record in records if record.type == "assistant"]
            self._answer = "\n".join(filter(None, said))[:MAX_ANSWER_CHARS]
        self._last_reply = []
        return super().end(at, outcome, reason, error, *signs)

    def _spent(self, message: Message, reply: int, at: float) -> list[ev.Event]:
        if reply != self._skimmed_reply:
            self._last_reply = []
        return super()._spent(message, reply, at)

    def assistant(self, record: Record, at: float) -> list[ev.Event]:
        """A line of an earlier step can only be a repeat. The reader cannot tell, since it has not seen the first."""
        if record.uuid and self._has_own_reply and b'"end_turn"' not in bytes(record.message):
            message = decode(MESSAGE, record.message)
            if (usage := message.usage) and message.stop_reason in (None, "tool_use"):
                reply = spend.unique_number(message.id, record.requestId, usage.prompt)
                if reply and reply != self._current_reply and reply in self._ledger.counted:
                    return spend.spent(
                        self._ledger, reply, self.thread, at, usage, message.model, False, self._provider
                    )
        return super().assistant(record, at)


def _are_alike(usages: list[Usage]) -> bool:
    """Says whether requests were all served on the same terms, with no tool or advisor on the provider's side."""
    first = usages[0]
    speed, tier, region = first.speed, first.service_tier, first.inference_geo
    for usage in usages:
        if usage.speed != speed or usage.service_tier != tier or usage.inference_geo != region:
            return False
        if (usage.server_tool_use and usage.ran_server_tools) or (usage.iterations and usage.has_advisor):
            return False
    return True


def _goes_on(before: _Line, line: _Line) -> bool:
    """Says whether a line is certainly of the same request as the one before, with counts that are no smaller."""
    if not (line.requestId and line.requestId == before.requestId and line.message.usage and before.message.usage):
        return False
    usage, earlier = line.message.usage, before.message.usage
    return usage.prompt == earlier.prompt and not earlier.tokens().beyond(usage.tokens()).total


class TranscriptSkimmer(TranscriptReader, Skimmer):
    """A TranscriptSkimmer is a reader that gives the lines of ordinary steps to a faster path."""

    _own: _SkimmedConversation

    def __init__(self, log: Log, ledger: Ledger) -> None:
        super().__init__(log, ledger)
        self._own = _SkimmedConversation(log.about.thread, self._session, ledger)

    def skim(self, block: bytes, skipped: Callable[[Exception], None]) -> list[ev.Event]:
        events: list[ev.Event] = []
        texts = BytesIO(block).readlines()
        own = self._own
        start = 0
        while start < len(texts):
            end, taken = start + 1, None
            if own.in_turn and not (own.skips_next_reply or self._lacks_meta or self._titles.waiting):
                run = own.look_over(texts, start, self._is_usual)
                if run.end > start:
                    end = run.end
                    taken = own.take(run, texts)
            if taken is None:
                events += read_each(self.read, texts[start:end], skipped)
            else:
                events += taken
                self._at = parse_time(run.last_stamp, self._at)
                self._last_message = _SETTING.decode(texts[end - 1]).uuid or self._last_message
            start = end
        return events

    def _is_usual(self, text: bytes) -> bool:
        """Says whether a line is of this session, and tells nothing new about where and how that runs."""
        line = _SETTING.decode(text)
        is_known = (line.cwd, line.gitBranch or None, line.version) == (self._own.cwd, self._branch, self.version)
        return is_known and line.sessionId in (None, self._session)
