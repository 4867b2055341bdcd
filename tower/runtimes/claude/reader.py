"""This module turns the lines of one transcript into events."""

import os
from contextlib import suppress
from zlib import crc32

from tower.core import events as ev
from tower.core.text import line as one_line
from tower.core.text import prose
from tower.runtimes.base import BrokenRecord, Log, UnknownRecord
from tower.runtimes.claude import providers, spend, transcripts
from tower.runtimes.claude.conversation import Conversation, notifications
from tower.runtimes.claude.records import ANY, PROGRESS, RECORD, Record
from tower.runtimes.claude.titles import TITLE_TYPES, Titles
from tower.runtimes.common.ledger import Ledger, digest
from tower.runtimes.common.provider_errors import classify
from tower.runtimes.common.records import READ_ERRORS, beside, decode, loose, parse_time, text_at
from tower.runtimes.common.versions import numbers

_IGNORED_TYPES = frozenset(
    {
        "agent-color", "agent-setting", "api-request-blob", "api-request-resumed", "api-request-shape",
        "artifact-autoreact-ledger", "artifact-comment-monitor", "atis-latch", "attribution-snapshot", "bridge-session",
        "call-started", "content-replacement", "cost-state", "credential_org", "data-flow-incomplete",
        "data-flow-records", "dev-mods", "ended-by-model", "file-history-delta", "file-history-snapshot",
        "fork-request", "frame-link", "history-suppression", "host-row", "isolation-latch", "last-prompt",
        "marble-origami-commit", "marble-origami-reset", "marble-origami-snapshot", "memory-mode", "mode",
        "observer-ref", "permission-mode", "pr-link", "relocated", "saved_hook_context", "session-owner",
        "speculation-accept", "tag", "task-summary", "tools-used", "worktree-state",
    }
)  # fmt: skip
_TYPES_LISTED_FOR = (2, 1, 358)
"""The list above is of this version. Earlier ones had more types of bookkeeping, which have since been dropped."""
_OWN_QUERY_SOURCES = ("agent:", "repl_main_thread", "sdk")


class TranscriptReader:
    """A TranscriptReader reads one thread's transcript, in which old versions also wrote its children's lines."""

    def __init__(self, log: Log, ledger: Ledger) -> None:
        self._log = log
        self._ledger = ledger
        self._at = log.about.at
        self._session = transcripts.session_of(log)
        self._own = Conversation(log.about.thread, self._session, ledger)
        self._inline: dict[str, Conversation] = {}
        self._seen: set[int] = set()
        self._lacks_meta = log.about.root is not None and log.about.parent is None
        self._titles = Titles()
        self._last_message: str | None = None
        self._branch: object = None
        self.version: str | None = None

    def read(self, line: bytes) -> list[ev.Event]:
        try:
            record = decode(RECORD, line)
        except BrokenRecord:
            # A record that tower has no use for may give one of the usual fields another shape.
            if text_at(loose(line), "type") in _IGNORED_TYPES:
                return []
            raise
        self._at = parse_time(record.timestamp, self._at)
        if isinstance(record.version, str):
            self.version = record.version
        if record.type in _IGNORED_TYPES or self._is_repeat(record):
            return []
        own = self._own
        if record.isSidechain and own.thread == self._session and record.type in ("user", "assistant"):
            # The oldest versions wrote a child's lines straight into the session's file.
            return self._read_inline_child(record.agentId or f"{own.thread}-sidechain", record, None)
        events: list[ev.Event] = []
        if record.cwd and record.cwd != own.cwd:
            events.append(ev.ThreadDescribed(own.thread, self._at, cwd=None if own.cwd else record.cwd))
            own.cwd = record.cwd
        if record.gitBranch and record.gitBranch != self._branch:
            self._branch = record.gitBranch
            # Claude Code logs HEAD where there is no repository or no branch.
            if isinstance(record.gitBranch, str) and record.gitBranch != "HEAD":
                events.append(ev.ThreadDescribed(own.thread, self._at, branch=one_line(record.gitBranch)))
        if record.uuid:
            self._last_message = record.uuid
            if record.uuid in self._titles.waiting:
                events += self._titled(self._titles.of_message(record.uuid))
        if self._lacks_meta and record.type in ("api-request", "assistant"):
            self._lacks_meta = record.type != "assistant"
            # The meta file may not have been there when the first line was.
            if found := self._identify_again():
                events.append(found.about)
        return events + self._dispatch(record)

    @property
    def _runtime(self) -> str:
        return self._log.about.runtime or ""

    def _identify_again(self) -> Log | None:
        with suppress(*READ_ERRORS):
            return transcripts.identify(self._log.path, self._runtime)
        return None

    def _is_repeat(self, record: Record) -> bool:
        if record.uuid is None or record.type not in ("user", "assistant"):
            return False
        # A line may be written again with a larger count under the same uuid, so its end is part of its identity.
        identity = crc32(record.uuid.encode()) << 31 ^ crc32(memoryview(record.message)[-400:])
        if identity in self._seen:
            return True
        self._seen.add(identity)
        return False

    def _dispatch(self, record: Record) -> list[ev.Event]:
        own = self._own
        at = self._at
        match record.type:
            case "assistant":
                return own.assistant(record, at)
            case "user":
                return own.user(record, at)
            case "api-request":
                return own.request(record, at) if (record.querySource or "sdk").startswith(_OWN_QUERY_SOURCES) else []
            case "attachment":
                if record.attachment and record.attachment.type == "hook_stopped_continuation":
                    return own.end(at, "killed", str(record.attachment.message or "stopped by a hook"))
                return []
            case "system":
                return self._system(record)
            case "queue-operation":
                text = decode(ANY, record.content)
                return notifications(text, at) if isinstance(text, str) and record.operation == "enqueue" else []
            case "progress":
                progress = decode(PROGRESS, record.data)
                if progress.type != "agent_progress" or not progress.agentId:
                    return []
                return self._read_inline_child(
                    progress.agentId, decode(RECORD, progress.message), record.parentToolUseID
                )
            case "fork-context-ref":
                # What follows is a copy of the parent's reply that spawned this fork.
                own.skips_next_reply = True
                return []
            case "api-request-route":
                return own.routed(providers.of_route(record.provider), at)
            case "continued-in":
                return own.end(at, "done", "continued in another session") if own.in_turn else []
            case _ if record.type in TITLE_TYPES:
                return self._titled(self._titles.of_record(record, self._last_message))
            case _ if self._is_older_bookkeeping(record):
                return []
        raise UnknownRecord(record.type)

    def _is_older_bookkeeping(self, record: Record) -> bool:
        """Such a record names its session, and is no part of the conversation."""
        if record.sessionId is None or bytes(record.message) != b"null":
            return False
        # A transcript can begin with such records, before any line has named the version.
        return () < numbers(self.version or transcripts.first_version(self._log.path)) < _TYPES_LISTED_FOR

    def _system(self, record: Record) -> list[ev.Event]:
        if record.subtype == "api_error":
            error = prose(text_at(record.error, "formatted", "message") or "the model request failed")
            status = record.error.get("status") if isinstance(record.error, dict) else None
            return [ev.RequestRetried(self._own.thread, self._at, error, classify(status, error))]
        if isinstance(record.promptSubmitEnding, dict):
            return self._stopped_prompt(record.promptSubmitEnding)
        # Older versions give no stop reason, so these are the only sign that a turn is over.
        if record.subtype in ("turn_duration", "stop_hook_summary") and self._own.in_turn:
            return self._own.end(self._at, "done")
        return []

    def _stopped_prompt(self, ending: dict[str, object]) -> list[ev.Event]:
        """Reads the record of a prompt that a hook has stopped, whose request therefore never goes out."""
        if ending.get("promptKept"):
            # The prompt has a line of its own, which has opened a turn.
            return self._own.end(self._at, "killed", text_at(ending.get("ending"), "reason") or "stopped by a hook")
        # A prompt that was typed during a turn is blocked without ending that turn.
        return [] if self._own.in_turn else [ev.TurnYielded(self._own.thread, self._at)]

    def _titled(self, title: str) -> list[ev.Event]:
        if not title:
            return []
        is_session = self._own.thread == self._session
        project = (os.path.basename(self._own.cwd) or self._log.about.label) if is_session else ""
        label = one_line(f"{project}: {title}" if project else title, 80)
        return [ev.ThreadDescribed(self._own.thread, self._at, label=label, title=title)]

    def _read_inline_child(self, child: str, record: Record, call: str | None) -> list[ev.Event]:
        events: list[ev.Event] = []
        if child not in self._inline:
            own_log = beside(self._log.path, self._log.path.with_name(f"agent-{child}.jsonl"))
            if os.path.exists(own_log) or os.path.exists(transcripts.child_path(self._log.path, child)):
                return []
            self._inline[child] = Conversation(child, self._session, self._ledger)
            self._inline[child].cwd = self._own.cwd
            described = ev.ThreadDescribed(
                child,
                self._at,
                runtime=self._runtime,
                parent=self._own.thread,
                label=self._own.label_of(call),
                cwd=self._own.cwd,
                default_provider=providers.DEFAULT,
            )
            events.append(described)
        conversation = self._inline[child]
        if record.type == "assistant":
            events += conversation.assistant(record, self._at)
        elif record.type == "user":
            events += conversation.user(record, self._at)
        return events


class SideCallReader:
    """A SideCallReader reads the file that holds the usage of compaction calls, and charges it to the session."""

    def __init__(self, log: Log, ledger: Ledger) -> None:
        self._session = log.swarm
        self._ledger = ledger
        self._at = log.about.at
        self._model: str | None = None
        self.version: str | None = None

    def read(self, line: bytes) -> list[ev.Event]:
        record = decode(RECORD, line)
        self._at = parse_time(record.timestamp, self._at)
        if record.attachment is None:
            return []
        if record.attachment.sent:
            self._model = record.attachment.sent.model
        came = record.attachment.came
        if came is None or came.usage is None:
            return []
        call = record.uuid or came.requestId or str(self._at)
        return spend.spent(self._ledger, digest(call), self._session, self._at, came.usage, self._model, side=True)
