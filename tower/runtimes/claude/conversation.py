"""One thread's messages as events: its turns, its spend and its tools."""

import re
from dataclasses import dataclass
from itertools import count
from typing import Any

from tower.core import events as ev
from tower.core.events import CUT_OFF
from tower.core.text import line, prose
from tower.runtimes.claude import tools
from tower.runtimes.claude.records import MESSAGE, SPAWN_RESULT, Block, Message, Record
from tower.runtimes.claude.spend import Claims
from tower.runtimes.common.records import decode, text_at
from tower.runtimes.common.trouble import classify

_LOCAL = ("<command-", "<local-command-", "<bash-")
"""Slash commands and shell escapes are logged as user lines, but reach no model."""
_WRAPPING = re.compile(r"</?teammate-message[^>]*>|<fork-boilerplate>.*?</fork-boilerplate>", re.DOTALL)
_FINAL = ("end_turn", "stop_sequence", "refusal")


@dataclass(slots=True)
class _Use:
    name: str
    given: Any


class Conversation:
    def __init__(self, thread: str, session: str, claims: Claims) -> None:
        self.thread, self._session, self._claims = thread, session, claims
        self.cwd = ""
        self.in_turn = False
        self.skips_next_reply = False
        self._uses: dict[str, _Use] = {}
        self._places = count()
        self._reply = self._answered = self._answer = ""
        self._request: str | None = None
        self._has_own_reply = self._logs_requests = False

    def _start(self, at: float) -> list[ev.Event]:
        was_open, self.in_turn = self.in_turn, True
        return [] if was_open else [ev.TurnStarted(self.thread, at)]

    def end(self, at: float, outcome: ev.Outcome, reason: str = "", error: str = "", *signs: object) -> list[ev.Event]:
        self.in_turn, self._request = False, None
        answer = prose(self._answer) if outcome == "done" else ""
        return [ev.TurnEnded(self.thread, at, outcome, line(reason), answer, prose(error), classify(*signs))]

    def request(self, record: Record, at: float) -> list[ev.Event]:
        """A child logs no error when it retries: the same request just goes out again."""
        again = self._request is not None and self._request == record.requestDigest
        self._request, self._logs_requests = record.requestDigest, True
        retry = [ev.RequestRetried(self.thread, at)] if again else []
        return [*self._start(at), *retry, ev.RequestStarted(self.thread, at)]

    def assistant(self, record: Record, at: float) -> list[ev.Event]:
        message = decode(MESSAGE, record.message)
        if record.isApiErrorMessage:
            reason = CUT_OFF if record.error == "max_output_tokens" else message.text
            return self.end(at, "failed", reason, message.text, record.error, record.apiErrorStatus, message.text)
        if message.model == "<synthetic>":
            return []
        reply = message.id or record.uuid or str(at)
        copied = self.skips_next_reply or record.requestSessionId not in (None, self._session)
        self.skips_next_reply = False
        if copied or self._claims.is_foreign(reply, self.thread):
            return self._copy(record, message, reply, at)
        self._has_own_reply, self._request = True, None
        if reply != self._reply:
            self._reply, self._answer = reply, ""
        self._answer = "\n".join(filter(None, [self._answer, message.text]))[:8000]
        events = [] if reply == self._answered and not self.in_turn else self._start(at)
        if message.usage:
            events += self._claims.spend(reply, self.thread, at, message.usage, message.model, side=False)
        for block in message.blocks:
            if block.type == "tool_use":
                self._uses[block.id] = _Use(block.name, block.input)
                use = tools.describe(block.name, block.input)
                events.append(use.started(self.thread, at, block.id, next(self._places), stand_in=block.id))
        if message.stop_reason and reply != self._answered:
            self._answered = reply
            events.append(ev.RequestEnded(self.thread, at))
        if any(block.type == "tool_use" for block in message.blocks):
            return events
        if message.stop_reason in _FINAL:
            events += self.end(at, "done")
        elif message.stop_reason is None and message.text and not self._logs_requests and not self._uses:
            # Older versions log no stop reason at all, so words with nothing after them are taken for the answer.
            events.append(ev.EndReported(self.thread, at, "", "done", if_gone=True))
        return events

    def _copy(self, record: Record, message: Message, reply: str, at: float) -> list[ev.Event]:
        """A copy may hold a later, larger count than the original, which goes to the reply's owner."""
        events: list[ev.Event] = []
        if message.usage and self._claims.is_foreign(reply, self.thread):
            events += self._claims.spend(reply, self.thread, at, message.usage, message.model, side=False)
        if not self._has_own_reply:
            self.in_turn = False
            events.append(ev.HistoryInherited(self.thread, at))
        return events

    def user(self, record: Record, at: float) -> list[ev.Event]:
        message = decode(MESSAGE, record.message)
        events = [e for block in message.blocks if block.type == "tool_result" for e in self._result(block, record, at)]
        text = message.text.strip()
        if text.startswith("[Request interrupted by user"):
            return events + self.end(at, "killed", "interrupted")
        if not text or record.isMeta or record.isCompactSummary or text.startswith(_LOCAL):
            return events
        task = None if text.startswith("<task-notification>") else prose(_WRAPPING.sub("", text[:20_000]))
        return [*events, *self._start(at), ev.ThreadDescribed(self.thread, at, task=task)]

    def _result(self, block: Block, record: Record, at: float) -> list[ev.Event]:
        use = self._uses.pop(block.tool_use_id, None)
        if use is None:
            return []
        head, failed = bytes(memoryview(block.content)[:200]).decode(errors="replace"), bool(block.is_error)
        code = tools.exit_code(head) if failed else None
        result = "refused" if record.toolDenialKind else f"exit {code}" if code else "failed" if failed else ""
        events: list[ev.Event] = [ev.ToolEnded(self.thread, at, block.tool_use_id, result)]
        if use.name in tools.SPAWN_TOOLS and bytes(memoryview(record.toolUseResult)[:1]) == b"{":
            outcome = decode(SPAWN_RESULT, record.toolUseResult)
            if outcome.agentId:
                label = line(text_at(use.given, "name", "description"), 80)
                events.append(ev.EndReported(outcome.agentId, at, label, _ENDINGS.get(str(outcome.status))))
        return events + tools.file_events(self.thread, at, use.name, use.given, self.cwd, head, failed)

    def label_of(self, call: str | None) -> str | None:
        use = self._uses.get(call or "")
        return line(text_at(use.given, "description"), 80) if use else None


_ENDINGS: dict[str, ev.Outcome] = {"completed": "done", "failed": "failed", "killed": "killed"}


def notifications(text: str, at: float) -> list[ev.Event]:
    """The ends of background children, which a parent's log may show when the child's own does not."""
    found = re.findall(r"<task-id>([^<]+)</task-id>.*?<status>(\w+)</status>", text, re.DOTALL)
    return [ev.EndReported(child, at, "", _ENDINGS.get(status)) for child, status in found]
