"""What a runtime package provides. Nothing outside `runtimes/` knows more about one than this."""

import os
import shlex
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar, Literal, NamedTuple, Protocol

from tower.core import events as ev
from tower.core.errors import TowerError
from tower.core.text import line
from tower.core.thread import Thread
from tower.core.tickets import Refused, Ticket
from tower.core.tree import Tree
from tower.paths import Paths
from tower.runtimes.common.settings import Limit
from tower.runtimes.common.uses import Use
from tower.runtimes.common.versions import numbers

_CLIENT = Path(__file__).parents[1] / "hook_client.py"


class BrokenRecord(Exception):
    """A line that is not a record, or not of the shape that its type promises."""


class UnknownRecord(Exception):
    """A sound record of a type that this release has not met."""


class Rewritten(Exception):
    """What was read before is no longer what the log holds."""


class Reader(Protocol):
    version: str | None
    """Of the runtime that wrote the log, once a line has said."""

    def read(self, line: bytes) -> list[ev.Event]:
        """The events in the next line of one log. Raises only BrokenRecord or UnknownRecord."""


class Skimmer(Reader, Protocol):
    """Gives the same thread as a reader does, but for the list of its calls, from a few events with sums."""

    def skim(self, block: bytes) -> None:
        """Takes whole lines."""

    def flush(self) -> list[ev.Event]:
        """The events of the lines since the last flush."""


@dataclass(frozen=True, slots=True)
class Log:
    """A log file, as far as its name and first line tell."""

    path: Path
    key: str
    """Stays the same when the file is moved or compressed."""
    about: ev.ThreadDescribed
    swarm: str
    """Any ancestor will do. Logs are read by whole swarms, so that totals are never partial."""
    framed: bool = False
    """It grows by whole zstd frames."""


class ReadProgress(NamedTuple):
    """How much of a log has been read, and how much of that was passed over."""

    size: int
    broken: int
    unknown: int
    version: str | None
    torn: bool = False


class TableReader(Protocol):
    def poll(self) -> Iterator[list[ev.Event]]:
        """The events of the rows that have changed, in short steps. May raise OSError or Rewritten."""

    def standing(self) -> ReadProgress: ...


class Database(Protocol):
    """One file that holds the logs of many threads."""

    path: Path
    caveat: str
    """Why some of it may have gone unread."""

    def changes(self) -> list[tuple[Log, float]]:
        """The logs that are new or have changed since the last call, and when. Cheap if none. May raise OSError."""

    def reader(self, log: Log) -> TableReader: ...

    def size(self, log: Log) -> int:
        """The bytes in one thread's rows, without loading them. May raise OSError."""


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
    use: Use | None = None
    """The tool call that the ticket is for."""
    cwd: str | None = None


@dataclass(frozen=True, slots=True)
class ProcessEvidence:
    """Evidence that a process hosts a thread."""

    pid: int
    direct: bool = False
    started_by: float | None = None
    """For a pid read from a file: a process that started later has only reused the number."""
    start_ticks: str | None = None
    """The kernel's own count of when it started, where the file gives it."""


@dataclass(slots=True)
class ProcessScan:
    evidence: dict[str, ProcessEvidence] = field(default_factory=dict)
    by_swarm: bool = True
    """Only roots are sighted, and their descendants live in the same process."""
    unplaced: set[str] = field(default_factory=set)
    """May live in one of several processes. They are neither given one nor called lost."""
    complete: bool = False
    """This version of the runtime always leaves evidence, so a thread without any has no process."""


class Machine(Protocol):
    """The look at processes that a runtime may take."""

    def holders(self, places: Sequence[Path]) -> list[tuple[Path, int]]:
        """Files at or below these paths that some process has open for writing, each with its pid."""

    def command(self, pid: int) -> "Command | None": ...

    def socket_owner(self, path: Path) -> int | None: ...

    def process(self, pid: int, started_by: float | None, start_ticks: str | None) -> ev.Process | None:
        """The live process of this user with that pid, unless it cannot be the one that was meant."""

    def condition(self, process: ev.Process) -> Literal["running", "frozen", "gone"]: ...


class Command(Protocol):
    """A process that may belong to a thread."""

    pid: int
    parent: int
    started: float

    def folder(self) -> str | None: ...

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
MEMO_LOST = "lost"
"""A memo has this key if the hooks were installed by an attach whose own memo is gone."""


class Runtime(ABC):
    name: ClassVar[str]
    """Also the name of its command."""
    title: ClassVar[str]
    tested: ClassVar[tuple[str, ...]]
    """The versions that the live tests drive, oldest first."""
    variables: ClassVar[tuple[str, ...]]
    """The environment variables that move its files."""
    thread_variable: ClassVar[str]
    """Names the thread in the environment of its commands. Where it names only the swarm, `owners` is overridden."""
    loads_hooks_live: ClassVar[bool]
    """Every running process picks up new hooks by itself."""
    on_attach: ClassVar[str]
    """What the operator must know about sessions that are already running."""

    home_in_shell: ClassVar[str] = ""
    """This shell expression gives `home` in the environment of a hook. It is empty for a runtime with a plugin."""
    skims: ClassVar[bool] = False
    """It has a skimmer. That takes logs of which each can be read without the others."""

    home: Path
    """The folder of its settings."""

    def __init__(self, environ: Mapping[str, str]) -> None:
        self.environ, self.paths = environ, Paths(environ)
        self._listed: dict[str, dict[str, Path]] = {}
        self.launcher = self.paths.launcher(self.name)
        self.detached_list = self.launcher.with_suffix(".detached")
        # It exits 0 and takes its input even after tower has been uninstalled.
        self.hook_command = f"/bin/sh {shlex.quote(str(self.launcher))} 2>/dev/null || cat >/dev/null"

    def places(self) -> dict[str, str]:
        """Those of its variables that are set, with values that mean the same from any folder."""
        return {name: os.path.abspath(self.environ[name]) for name in self.variables if self.environ.get(name)}

    # Seeing. A runtime has log files, with the three methods that read them, or else databases.

    @abstractmethod
    def folders(self) -> list[Path]:
        """Where its logs are."""

    def is_log(self, path: Path) -> bool:
        return False

    def identify(self, path: Path) -> Log | None:
        """None if the file does not say yet whose it is. May raise OSError."""
        raise NotImplementedError

    def reader(self, log: Log) -> Reader:
        raise NotImplementedError

    def skimmer(self, log: Log, skipped: Callable[[Exception], None]) -> Skimmer:
        raise NotImplementedError

    def databases(self) -> list[Database]:
        return []

    def logs(self) -> Iterator[Path]:
        # To make and hash a path costs more than to list it, so those of the last listing are used again.
        before, self._listed = self._listed, {}
        for top, _, names in (entry for folder in self.folders() for entry in os.walk(folder)):
            known, join = before.get(top, {}), Path(top).joinpath
            paths = self._listed[top] = {name: known.get(name) or join(name) for name in names if ".jsonl" in name}
            yield from filter(self.is_log, paths.values())

    def caveat(self, version: str | None, unknown: int) -> str:
        """Why the totals from a log of this version may be wrong. A small step up is only a worry if it shows."""
        found, tested = numbers(version or ""), numbers(self.tested[-1])
        if found[:1] > tested[:1] or (found > tested and unknown):
            return f"{self.title} {line(version or '', 20)} is newer than tower knows, so totals may be wrong"
        return ""

    def forget(self, thread: str) -> None:
        """The thread's logs are about to be read again from the start."""
        return

    @abstractmethod
    def scan_processes(self, machine: Machine) -> ProcessScan:
        """Which process hosts which thread. Runs off the event loop."""

    async def inspect(self, tree: Tree, threads: list[Thread], now: float) -> list[ev.Event]:
        """What its live processes show and its logs do not, such as a permission prompt."""
        return []

    # Controlling

    async def identify_caller(
        self, payload: bytes, tree: Tree, machine: Machine, client_pid: int | None
    ) -> ev.Process | None:
        """Learns what `translate` needs to know of a hook's caller. It may raise BrokenRecord.

        It returns at once for a caller that is known, and reads files and processes only off the event loop. The
        result is the thread's process, where `scan_processes` cannot find that.
        """
        return None

    @abstractmethod
    def translate(self, payload: bytes, tree: Tree, attached_at: float | None, now: float) -> HookCall | None:
        """Returns None for a hook that tower has no use for. It may raise BrokenRecord.

        The agent is waiting, so this reads no file and walks no swarm. It never changes the tree.
        """

    def is_attached(self) -> bool:
        with suppress(TowerError):
            return not self.attach({})
        return False

    @abstractmethod
    def attach(self, memo: Memo) -> list[Edit]:
        """The edits to the user's files that install the hooks. Writes nothing, and adds to the memo."""

    @abstractmethod
    def detach(self, memo: Memo) -> list[Edit]: ...

    def support_files(self) -> dict[Path, str]:
        """What the hooks run, in tower's own folder. Each daemon writes it anew, so hooks follow an upgrade."""
        # The client is a copy, since the package moves when tower is installed again on a newer Python.
        client = self.paths.hook_client
        call = [sys.executable, "-I", "-S", client, self.name, self.paths.state, self.paths.socket]
        script = f"# Written by tower.\n{self._skip_detached_profiles()}exec {shlex.join(map(str, call))}\n"
        return {client: _CLIENT.read_text(), self.launcher: script}

    def _skip_detached_profiles(self) -> str:
        """Returns the launcher's lines that end it for a profile that was detached while others stayed attached."""
        if not self.home_in_shell:
            return ""
        listed = shlex.quote(str(self.detached_list))
        return (
            f"[ -f {listed} ] && while IFS= read -r detached; do\n"
            f'    own="{self.home_in_shell}"\n'
            '    if [ "$detached" = "$own" ] || [ "$detached" -ef "$own" ]; then exit 1; fi\n'
            f"done < {listed}\n"
        )

    async def reload(self) -> None:
        """Has running processes load the hooks anew, where they must be told."""
        return

    async def settle(self) -> None:
        """Returns when running processes have had the time to notice new hooks."""
        return

    def owners(self, command: Command, threads: Sequence[Thread]) -> set[str]:
        """The threads among these that a process may be a command of."""
        owner = command.variable(self.thread_variable)
        return {thread.id for thread in threads if thread.id == owner}

    async def interrupt(self, thread: Thread) -> bool:
        """Ends the turn of a thread that can be reached directly. False if that did not work."""
        return False

    async def tell(self, thread: Thread, note: str) -> bool:
        """Wakes a thread that can be reached directly with a note. False if that did not work."""
        return False

    async def answer(self, thread: Thread, question: str, answers: Sequence[str]) -> bool:
        """Answers the question with that `ref`, once for each of its prompts. False if that did not work."""
        return False

    # For `tower run`

    def headless(self, prompt: str, model: str | None, arguments: Sequence[str]) -> list[str]:
        """The command that does one task and exits. It has no flag that touches permissions. May raise TowerError."""
        raise TowerError(f"{self.title} cannot be started by a plan")

    # For `tower doctor`

    @abstractmethod
    def limits(self, project: Path) -> Iterator[Limit]: ...

    def obstacles(self, project: Path) -> Iterator[str]:
        """Settings that keep installed hooks from firing, each with its cure."""
        return iter(())
