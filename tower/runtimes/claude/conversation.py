"""This module turns one thread's messages into the events of its turns, its tokens and its tools."""

import re
from typing import Any

from msgspec import Struct

from tower.core import events as ev
from tower.core.events import CUT_OFF
from tower.core.text import line, prose
from tower.runtimes.claude import providers, spend, tools
from tower.runtimes.claude.records import MESSAGE, SPAWN_RESULT, Block, Message, Record, head_of
from tower.runtimes.common.ledger import Ledger
from tower.runtimes.common.provider_errors import classify
from tower.runtimes.common.records import decode, text_at

_LOCAL_INPUT = re.compile(
    r"<(?:command-|local-command-|bash-|user-memory-input)|/(?:compact|exit|quit|clear)(?:\s|$)"
    r"|Unknown (?:skill|slash command): |Caveat: The messages below"
)
"""Slash commands, shell escapes and notes for the memory are logged as user lines, but start no turn."""
_NOT_TYPED = re.compile(
    r"</?teammate-message[^>]*>|<(fork-boilerplate|system-reminder|ide_opened_file|ide_selection)>.*?</\1>", re.DOTALL
)
INTERRUPTED = "[Request interrupted by user"
_FINAL_STOP_REASONS = ("end_turn", "stop_sequence", "refusal")
_CUT_OFF_STOP_REASONS = ("max_tokens", "model_context_window_exceeded")
_OUTCOMES: dict[str, ev.Outcome] = {"completed": "done", "failed": "failed", "killed": "killed"}
MAX_ANSWER_CHARS = 8000


class PendingToolUse(Struct, gc=False):
    """A PendingToolUse is a tool call whose result has not been read yet."""

    name: str
    input: Any


class Conversation:
    """A Conversation follows the messages of one thread, and keeps the state that is needed to read the next."""

    def __init__(self, thread: str, session: str, ledger: Ledger) -> None:
        self.thread = thread
        self._session = session
        self._ledger = ledger
        self.cwd = ""
        self.in_turn = False
        self.skips_next_reply = False
        self._open_calls: dict[str, PendingToolUse] = {}
        self._calls_made = 0
        self._requests = spend.Requests()
        self._current_reply: int | None = None
        self._ended_reply: int | None = None
        self._answer = ""
        self._request_digest: str | None = None
        self._has_own_reply = False
        self._logs_requests = False
        self._reply_has_calls = False
        self._searches = 0
        self._answered_at: float | None = None
        """The last reply had words and no stop reason at this time, so it may have ended the turn."""
        self._route: str | None = None
        self._provider: str | None = None

    def _start_turn(self, at: float) -> list[ev.Event]:
        if self.in_turn:
            return []
        self.in_turn = True
        return [ev.TurnStarted(self.thread, at)]

    def end(self, at: float, outcome: ev.Outcome, reason: str = "", error: str = "", *signs: object) -> list[ev.Event]:
        """Ends the turn. `signs` are the details of an error, which may show a rate limit or a spent quota."""
        self.in_turn = False
        self._request_digest = None
        self._answered_at = None
        answer = prose(self._answer) if outcome == "done" else ""
        trouble = classify(*signs) if signs else None
        return [ev.TurnEnded(self.thread, at, outcome, line(reason), answer, prose(error), trouble)]

    def request(self, record: Record, at: float) -> list[ev.Event]:
        """Reads the record of a request. A child logs no error when it retries: the same request just comes again."""
        again = self._request_digest is not None and self._request_digest == record.requestDigest
        self._request_digest = record.requestDigest
        self._logs_requests = True
        retry = [ev.RequestRetried(self.thread, at)] if again else []
        return [*self._start_turn(at), *retry, ev.RequestStarted(self.thread, at)]

    def routed(self, provider: str | None, at: float) -> list[ev.Event]:
        """Notes the provider that the log names for the requests that follow."""
        self._route = provider
        return self._served_by(provider, at) if provider else []

    def _served_by(self, provider: str | None, at: float) -> list[ev.Event]:
        """A log may be older than the session's process, so what it says never overrules a hook."""
        if provider == self._provider:
            return []
        self._provider = provider
        return [ev.ThreadDescribed(self.thread, at, likely_provider=provider or providers.DEFAULT)]

    def assistant(self, record: Record, at: float) -> list[ev.Event]:
        message = decode(MESSAGE, record.message)
        if record.isApiErrorMessage:
            reason = CUT_OFF if record.error == "max_output_tokens" else message.text
            return self.end(at, "failed", reason, message.text, record.error, record.apiErrorStatus, message.text)
        if message.model == "<synthetic>":
            # Claude Code writes such a reply itself, to close a turn that asks for none.
            return self.end(at, "done") if self.in_turn and message.text == "No response requested." else []
        reply = self._requests.number(record, message, at)
        copied = self.skips_next_reply or record.forkedFrom or record.requestSessionId not in (None, self._session)
        self.skips_next_reply = False
        if not self._has_own_reply:
            self._ledger.consult(reply, self.thread, at)
        if record.sessionId != self._session and record.sessionId:
            self._ledger.doubted.add(reply)
        if copied or self._ledger.is_foreign(reply, self.thread):
            return self._copy(record, message, reply, at)
        self._has_own_reply = True
        self._request_digest = None
        if reply != self._current_reply:
            self._current_reply = reply
            self._answer = ""
            self._reply_has_calls = False
            self._searches = 0
        self._answered_at = None
        self._answer = "\n".join(filter(None, [self._answer, message.text]))[:MAX_ANSWER_CHARS]
        events = [] if reply == self._ended_reply and not self.in_turn else self._start_turn(at)
        events += self._spent(message, reply, at)
        for block in message.blocks:
            if block.type == "tool_use":
                self._open_calls[block.id] = PendingToolUse(block.name, block.input)
                tool_call = tools.describe(block.name, block.input)
                events.append(tool_call.started(self.thread, at, block.id, self._calls_made, stand_in=block.id))
                self._calls_made += 1
                self._reply_has_calls = True
        if message.stop_reason and reply != self._ended_reply:
            self._ended_reply = reply
            events.append(ev.RequestEnded(self.thread, at))
        if any(block.type == "tool_use" for block in message.blocks):
            return events
        if message.stop_reason in _FINAL_STOP_REASONS:
            events += self.end(at, "done")
        elif message.stop_reason in _CUT_OFF_STOP_REASONS and not self._reply_has_calls:
            events.append(ev.EndReported(self.thread, at, "", "failed", if_gone=True))
        elif message.stop_reason is None and self._answer and not (self._logs_requests or self._reply_has_calls):
            # Older versions log no stop reason at all, so words with nothing after them are taken for the answer.
            self._answered_at = at
            events.append(ev.EndReported(self.thread, at, "", "done", if_gone=True))
        return events

    def _spent(self, message: Message, reply: int, at: float) -> list[ev.Event]:
        provider = self._route or providers.of_reply(message.id, message.model)
        events = self._served_by(provider, at)
        if usage := message.usage:
            searches = max(0, usage.searches - self._searches)
            spent = spend.spent(self._ledger, reply, self.thread, at, usage, message.model, False, provider, searches)
            if spent:
                self._searches += searches
            events += spent
        return events

    def _copy(self, record: Record, message: Message, reply: int, at: float) -> list[ev.Event]:
        """Reads a copy of another thread's reply. If its count is larger, the excess goes to the reply's owner."""
        events: list[ev.Event] = []
        if message.usage and self._ledger.is_foreign(reply, self.thread):
            events += spend.spent(self._ledger, reply, self.thread, at, message.usage, message.model, side=False)
        elif message.usage:
            self._ledger.disown(reply, message.usage.tokens())
        if not self._has_own_reply:
            self.in_turn = False
            events.append(ev.HistoryInherited(self.thread, at))
        return events

    def user(self, record: Record, at: float) -> list[ev.Event]:
        message = decode(MESSAGE, record.message)
        self._requests.is_answered = True
        events: list[ev.Event] = []
        for block in message.blocks:
            if block.type == "tool_result":
                events += self._result(block, record, at)
        text = message.text.strip()
        if text.startswith(INTERRUPTED):
            return events + self.end(at, "killed", "interrupted")
        if not text or record.isMeta or record.isCompactSummary or _LOCAL_INPUT.match(text):
            return events
        task = None if text.startswith("<task-notification>") else prose(_NOT_TYPED.sub("", text[:20_000]))
        if task == "":
            return events
        if self._answered_at is not None:
            events += self.end(self._answered_at, "done")
        return [*events, *self._start_turn(at), ev.ThreadDescribed(self.thread, at, task=task)]

    def _result(self, block: Block, record: Record, at: float) -> list[ev.Event]:
        tool_call = self._open_calls.pop(block.tool_use_id, None)
        if tool_call is None:
            return []
        head = head_of(block.content)
        failed = bool(block.is_error)
        result = ""
        if record.toolDenialKind:
            result = "refused"
        elif failed:
            code = tools.exit_code(head)
            result = f"exit {code}" if code else "failed"
        events: list[ev.Event] = [ev.ToolEnded(self.thread, at, block.tool_use_id, result)]
        if record.toolEndsTurn is True:
            events.append(ev.EndReported(self.thread, at, "", "done", if_gone=True))
        elif failed and INTERRUPTED in head:
            # The oldest versions log an interrupt only as the result of the call that it cut short.
            events.append(ev.EndReported(self.thread, at, "", "killed", if_gone=True))
        if tool_call.name in tools.SPAWN_TOOLS and bytes(memoryview(record.toolUseResult)[:1]) == b"{":
            outcome = decode(SPAWN_RESULT, record.toolUseResult)
            if outcome.agentId:
                label = line(text_at(tool_call.input, "name", "description"), 80)
                events.append(ev.EndReported(outcome.agentId, at, label, _OUTCOMES.get(str(outcome.status))))
        return events + tools.file_events(self.thread, at, tool_call.name, tool_call.input, self.cwd, head, failed)

    def label_of(self, call: str | None) -> str | None:
        tool_call = self._open_calls.get(call or "")
        return line(text_at(tool_call.input, "description"), 80) if tool_call else None


def notifications(text: str, at: float) -> list[ev.Event]:
    """Reads the ends of background children, which a parent's log may show when the child's own does not."""
    found = re.findall(r"<task-id>([^<]+)</task-id>.*?<status>(\w+)</status>", text, re.DOTALL)
    return [ev.EndReported(child, at, "", _OUTCOMES.get(status)) for child, status in found]
