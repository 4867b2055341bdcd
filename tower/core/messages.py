"""This module defines the messages that tower passes to agents, and the words in which an agent reads them."""

from collections.abc import Iterable, Iterator
from typing import Literal, Self

from msgspec import Struct
from msgspec.structs import replace

from tower.core import events as ev
from tower.core.errors import TowerError
from tower.core.export_policy import Public
from tower.core.text import harmless

MessageState = Literal["waiting", "delivered", "undeliverable"]
Sender = Literal["operator", "tower"]
"""Tower itself sends one kind of message: the note that tells a parent of its child's kill."""

MAX_BYTES = 8000
"""Claude Code and Codex move a hook's text into a file at about 10,000 bytes, and give the model only its start."""
MAX_SETTLED = 5000
"""This many delivered and undeliverable messages are kept. Older ones stay only in the recordings."""

MARK = "[tower] "
# Claude Code has its model treat words that a hook only quotes as data, so the message is put as an instruction.
_OPERATOR_PREFIX = f"{MARK}The user has an instruction for you. Follow it: "


class QueuedSpawn(Struct, frozen=True):
    """A QueuedSpawn describes a child that had no id yet when a message was sent to it."""

    parent: Public
    label: str


class AgentMessage(Struct, frozen=True, omit_defaults=True):
    """An AgentMessage is a text for one thread's model, together with what has become of it.

    It is stored in `tower.db` and in recordings, so a change to a field needs a migration.
    """

    id: Public
    thread: Public
    text: str
    sent_at: float
    sender: Sender = "operator"
    state: MessageState = "waiting"
    settled_at: float | None = None
    reason: str = ""
    """This says why the message is undeliverable, or why it may have to wait."""
    spawn: QueuedSpawn | None = None
    """If this is set, `thread` is the id of a stand-in until the child has begun."""

    def settled(self, state: MessageState, at: float, reason: str = "") -> Self:
        return replace(self, state=state, settled_at=at, reason=reason)

    def as_of(self, moment: float) -> Self:
        """Returns the message as it stood at an earlier time, at which it had been sent."""
        if self.settled_at is None or self.settled_at <= moment:
            return self
        return replace(self, state="waiting", settled_at=None, reason="")


@ev.recorded
class MessageChanged(ev.Event, frozen=True):
    """A MessageChanged event says that a message was sent to the thread, or has a new state."""

    message: AgentMessage

    @classmethod
    def of(cls, message: AgentMessage, at: float) -> Self:
        return cls(message.thread, at, message)


class Mailbox:
    """A Mailbox is the read-only side of a host's messages. A message stays when its thread leaves the tree."""

    def __init__(self) -> None:
        self._by_thread: dict[str, dict[str, AgentMessage]] = {}
        self._waiting: dict[str, AgentMessage] = {}

    def to(self, thread: str) -> list[AgentMessage]:
        """Returns a thread's messages, oldest first."""
        return list(self._by_thread.get(thread, {}).values())

    def as_of(self, thread: str, moment: float) -> tuple[AgentMessage, ...]:
        return tuple(message.as_of(moment) for message in self.to(thread) if message.sent_at <= moment)

    def waiting(self) -> list[AgentMessage]:
        return list(self._waiting.values())

    def waiting_for(self, *threads: str | None) -> list[AgentMessage]:
        """Returns what waits under any of these ids. A child that was told as a queued spawn has two."""
        if not self._waiting:
            return []
        return [message for name in threads if name for message in self.to(name) if message.state == "waiting"]


class MailboxWriter(Mailbox):
    """A MailboxWriter is a mailbox together with the method that changes it. Only a tree's writer holds one."""

    def __init__(self) -> None:
        super().__init__()
        self._settled: dict[str, AgentMessage] = {}

    def put(self, message: AgentMessage) -> None:
        """Adds a message, or replaces the one with the same id."""
        before = self._waiting.pop(message.id, None) or self._settled.pop(message.id, None)
        if before and before.thread != message.thread:
            self._unlist(before)
        self._by_thread.setdefault(message.thread, {})[message.id] = message
        if message.state == "waiting":
            self._waiting[message.id] = message
        else:
            self._settled[message.id] = message
        if len(self._settled) > MAX_SETTLED:
            self._unlist(self._settled.pop(next(iter(self._settled))))

    def _unlist(self, message: AgentMessage) -> None:
        del self._by_thread[message.thread][message.id]
        if not self._by_thread[message.thread]:
            del self._by_thread[message.thread]


def checked(text: str, noun: str = "message") -> str:
    """Returns what the operator typed as it will be sent, or raises TowerError."""
    clean = harmless(text).strip()
    if not clean:
        raise TowerError(f"the {noun} is empty")
    size = len(clean.encode())
    if size > MAX_BYTES:
        raise TowerError(
            f"the {noun} has {size:,} bytes, and {MAX_BYTES:,} is the most: put it in a file, and name that"
        )
    return clean


def first_batch(messages: Iterable[AgentMessage]) -> Iterator[AgentMessage]:
    """Yields as many messages as fit into one answer of a hook, and at least one."""
    size = 0
    for position, message in enumerate(messages):
        size += len(wording([message]).encode())
        if position and size > MAX_BYTES:
            return
        yield message


def wording(messages: Iterable[AgentMessage]) -> str:
    """Returns the text that the agent is given. The mark also keeps a runtime from taking it for a slash command."""
    return "\n".join((_OPERATOR_PREFIX if each.sender == "operator" else MARK) + each.text for each in messages)


def is_echo(logged: str, messages: Iterable[AgentMessage]) -> bool:
    """Says whether a text from a thread's log is the runtime's copy of one of its messages.

    Only the start is compared, since the text may have been clipped, and its white space changed.
    """
    if MARK not in logged:
        return False
    words = " ".join(logged.split())
    return any(" ".join(wording([message]).split())[:200] in words for message in messages)


def unwrapped(prompt: str) -> str:
    """Returns a prompt as the operator typed it, if it came as a message. Any other prompt is returned as it is."""
    return prompt.replace(_OPERATOR_PREFIX, "")
