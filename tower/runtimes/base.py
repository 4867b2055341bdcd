"""What a runtime package provides. Nothing outside `runtimes/` knows more about one than this."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar, Literal, Protocol

from tower.core import events as ev
from tower.core.thread import Thread
from tower.core.tickets import Refused, Ticket
from tower.core.tree import Tree


class BrokenRecord(Exception):
    """A line that is not a record, or not of the shape that its type promises."""


class UnknownRecord(Exception):
    """A sound record of a type that this release has not met."""


class Reader(Protocol):
    def read(self, line: bytes) -> list[ev.Event]:
        """The events in the next line of one log. Raises only BrokenRecord or UnknownRecord."""


@dataclass(frozen=True, slots=True)
class Log:
    """A log file, as far as its name and first line tell."""

    path: Path
    key: str
    """Stays the same when the file is moved or compressed."""
    about: ev.ThreadDescribed
    swarm: str
    """Any ancestor will do. Logs are read by whole swarms, so that totals are never partial."""


@dataclass(frozen=True, slots=True)
class HookCall:
    """One call of a hook, in tower's words."""

    thread: str
    events: list[ev.Event]
    ticket: Ticket | None = None
    log: Path | None = None
    listens: bool = False
    """The answer can carry a note to the thread's model."""
    answer: Callable[[Refused | None, str], bytes] = lambda refusal, note: b""
    """Empty for "no opinion"."""


@dataclass(frozen=True, slots=True)
class Sighting:
    """Evidence that a process hosts a thread."""

    pid: int
    direct: bool = False
    started_by: float | None = None
    """For a pid read from a file: a process that started later has only reused the number."""
    start_ticks: str | None = None
    """The kernel's own count of when it started, where the file gives it."""


@dataclass(slots=True)
class Census:
    sightings: dict[str, Sighting] = field(default_factory=dict)
    by_swarm: bool = True
    """Only roots are sighted, and their descendants live in the same process."""
    complete: bool = False
    """This version of the runtime always leaves evidence, so a thread without any has no process."""


class Machine(Protocol):
    """The look at processes that a runtime may take."""

    def holders(self, folders: Sequence[Path]) -> dict[Path, int]:
        """Files below these folders that some process has open for writing, with its pid."""

    def socket_owner(self, path: Path) -> int | None: ...

    def process(self, pid: int, started_by: float | None, start_ticks: str | None) -> ev.Process | None:
        """The live process of this user with that pid, unless it cannot be the one that was meant."""

    def condition(self, process: ev.Process) -> Literal["running", "frozen", "gone"]: ...


class Command(Protocol):
    """A process that may belong to a thread."""

    @property
    def started(self) -> float: ...

    def arguments(self) -> list[str]: ...

    def variable(self, name: str) -> str | None:
        """One value from its environment. The rest may hold secrets and is never handed out."""


@dataclass(frozen=True, slots=True)
class Edit:
    """A change to one of the user's files. None stands for a file that does not exist."""

    path: Path
    before: str | None
    after: str | None
    summary: tuple[str, ...]


Memo = dict[str, str]
"""What an attach must remember to be undone exactly. It never holds the content of a user's file."""


class Runtime(ABC):
    name: ClassVar[str]
    title: ClassVar[str]
    variables: ClassVar[tuple[str, ...]]
    """The environment variables that move its files."""
    loads_hooks_live: ClassVar[bool]

    home: Path

    @abstractmethod
    def __init__(self, environ: Mapping[str, str]) -> None: ...

    # Seeing

    @abstractmethod
    def folders(self) -> list[Path]:
        """Where its logs are."""

    @abstractmethod
    def is_log(self, path: Path) -> bool: ...

    def logs(self) -> Iterator[Path]:
        return (path for folder in self.folders() for path in folder.rglob("*.jsonl*") if self.is_log(path))

    @abstractmethod
    def identify(self, path: Path) -> Log | None:
        """None if the file does not say yet whose it is. May raise OSError."""

    @abstractmethod
    def reader(self, log: Log) -> Reader: ...

    def forget(self, thread: str) -> None:
        """The thread's logs are about to be read again from the start."""
        return

    @abstractmethod
    def census(self, machine: Machine) -> Census:
        """Which process hosts which thread. Runs off the event loop."""

    async def inspect(self, tree: Tree, threads: list[Thread], now: float) -> list[ev.Event]:
        """What its live processes show and its logs do not, such as a permission prompt."""
        return []

    # Controlling

    @abstractmethod
    def translate(self, payload: bytes, tree: Tree, attached_at: float | None, now: float) -> HookCall | None:
        """None for a hook that tower has no use for. May raise BrokenRecord."""

    @abstractmethod
    def is_attached(self, command: str) -> bool: ...

    @abstractmethod
    def attach(self, command: str, memo: Memo) -> list[Edit]:
        """The edits that install hooks which run `command`. Writes nothing, and adds to the memo."""

    @abstractmethod
    def detach(self, command: str, memo: Memo) -> list[Edit]: ...

    async def reload(self) -> bool:
        """Has running processes load the hooks anew, where they must be told. True if one was told."""
        return False

    @abstractmethod
    def owners(self, command: Command, threads: Sequence[Thread]) -> set[str]:
        """The threads among these that a process may be a command of."""

    async def interrupt(self, thread: Thread) -> bool:
        """Ends the turn of a thread that can be reached directly. False if that did not work."""
        return False

    async def tell(self, thread: Thread, note: str) -> bool:
        """Wakes a thread that can be reached directly with a note. False if that did not work."""
        return False
