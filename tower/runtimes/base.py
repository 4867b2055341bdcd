"""This module defines what a runtime package provides. Nothing outside `runtimes/` knows more about one."""

import os
import shlex
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import ClassVar, Literal, NamedTuple, Protocol

from msgspec import Struct, field

from tower.core import events as ev
from tower.core.answers import OperatorAnswer, Permission
from tower.core.errors import TowerError
from tower.core.text import line
from tower.core.thread import Thread
from tower.core.tickets import Refused, Ticket
from tower.core.transcript import Entry, Excerpt
from tower.core.tree import Tree
from tower.paths import Paths
from tower.runtimes.common.ledger import Ledger
from tower.runtimes.common.settings import Limit
from tower.runtimes.common.tool_call import ToolCall
from tower.runtimes.common.versions import numbers
from tower.runtimes.common.walk import files_below

_NO_TITLES: Mapping[str, str] = {}
_HOOK_CLIENT_SOURCE = Path(__file__).parents[1] / "hook_client.py"
_RUN_HOOK_CLIENT = "import sys; sys.path.insert(0, sys.argv[1]); import hook_client; hook_client.main(*sys.argv[2:])"
"""Python keeps the compiled code of a module that is imported. It would compile a script again at every hook."""


class BrokenRecord(Exception):
    """A BrokenRecord is raised for a line that is not a record, or lacks the shape that its type promises."""


class UnknownRecord(Exception):
    """An UnknownRecord is raised for a well-formed record of a type that this release does not know."""


class Rewritten(Exception):
    """Rewritten is raised when a log no longer holds what was read from it before."""


class Reader(Protocol):
    """A Reader turns the lines of one log into events. The index pickles it, to go on with it when the log grows."""

    version: str | None
    """This is the version of the runtime that wrote the log, once a line has named it."""

    def read(self, line: bytes) -> list[ev.Event]:
        """Returns the events in the log's next line. It raises only BrokenRecord or UnknownRecord."""


class Skimmer(ABC):
    """A Skimmer is a faster reader for the index. It leaves out the events that the index would only count."""

    version: str | None

    @abstractmethod
    def read(self, line: bytes) -> list[ev.Event]: ...

    @abstractmethod
    def skim(self, block: bytes, skipped: Callable[[Exception], None]) -> list[ev.Event]:
        """Returns the events in a block of whole lines.

        A RequestRun may stand for requests, and a StepsFolded event for the calls that have ended.
        """


class Log(Struct, frozen=True):
    """A Log describes one log file, as far as its name and its first line tell."""

    path: Path
    key: str
    """The key stays the same when the file is moved or compressed."""
    about: ev.ThreadDescribed
    swarm: str
    """This is the id of any ancestor, or of the thread itself. Logs are read by whole swarms."""
    framed: bool = False
    """The file grows by whole zstd frames."""
    copies: tuple[Path, ...] = ()
    """These are smaller files with the same key, as in a project's former folder. Only their spend is read."""
    awaited: Path | None = None
    """This file would say more about the thread, but was not there yet."""


class ReadProgress(NamedTuple):
    """A ReadProgress says how much of a log has been read, and how many of its lines were skipped."""

    size: int
    broken: int
    unknown: int
    version: str | None
    torn: bool = False


class TableReader(Protocol):
    """A TableReader turns one thread's rows in a database into events."""

    def poll(self) -> Iterator[list[ev.Event]]:
        """Yields the events of the rows that have changed, in short steps. It may raise OSError or Rewritten."""

    def standing(self) -> ReadProgress: ...


class Database(Protocol):
    """A Database is one file that holds the logs of many threads."""

    path: Path
    caveat: str
    """This says why some of the file may have gone unread."""

    def changes(self) -> list[tuple[Log, float]]:
        """Returns the logs that have changed since the last call, each with its time. It may raise OSError."""

    def logs(self) -> list[tuple[Log, float]]:
        """Works like `changes`, but returns every log."""

    def revision(self, log: Log) -> str:
        """Returns a text that differs after each change of the log, as of the last listing."""

    def reader(self, log: Log) -> TableReader: ...

    def size(self, log: Log) -> int:
        """Counts the bytes in one thread's rows without loading them. It may raise OSError."""


class Transcript(Protocol):
    """A Transcript gives what one thread was told, said and did, by pages. Each method blocks and may raise OSError.

    Positions grow through the log. Any number from 0 to `end()` is one, and stands for the next record from there.
    """

    def after(self, position: int = 0) -> Excerpt:
        """Returns the page that begins at this position. It raises Rewritten if the log no longer reaches that far."""

    def before(self, position: int | None = None) -> Excerpt:
        """Returns the page that ends at this position, or else the last page."""

    def entries_at(self, position: int) -> list[Entry]:
        """Returns the entries of the one record at this position. This is far faster than to read its page."""

    def end(self) -> int: ...


class HookAnswer(NamedTuple):
    """A HookAnswer is what tower has to say to one call of a hook. Mostly that is nothing."""

    refusal: Refused | None = None
    note: str = ""
    """This is for the thread's model."""
    child_model: str = ""
    warning: str = ""
    """This is for the person at the thread's pane."""


Handover = Literal["taken", "refused", "unknown"]
"""A Handover is the outcome of giving a text to a runtime directly. Only a refused text may be given again."""


class ModelChoice(NamedTuple):
    """A ModelChoice is a model under the name that a runtime takes. It is empty if the runtime cannot use the model."""

    model: str
    note: str = ""
    """This tells the operator why not, or how the choice differs from what was asked for."""


PANE_NOTICE_LIFE_S = 4.0
"""A pane drops a notice after this long, unless the daemon has renewed it."""


class PaneNotice(NamedTuple):
    """A PaneNotice is what a session's own pane should know. An empty one takes back the one before."""

    hold: str = ""
    """This says which of its threads tower holds, and why."""
    has_reply: bool = False
    """It is idle, and a message of the operator's waits for it."""


def _no_opinion(answer: HookAnswer) -> bytes:
    """Answers a hook that has no way to refuse a step or to carry a note."""
    return b""


OwnDialog = Literal["open", "hidden", "absent", "later"]
"""An OwnDialog says what becomes of the runtime's own dialog if a prompt's hook is held.

open    it is open beside the hook, and the first answer counts
hidden  it opens only after the hook has ended
absent  there is none, and the runtime refuses the call when the hook ends
later   it opens after the hook has ended, and tower has another way to answer it then
"""


class PromptCall(Struct, frozen=True):
    """A PromptCall is a hook through which tower can answer a thread's permission prompt or question."""

    question: ev.QuestionAsked
    dialog: OwnDialog
    encode: Callable[[OperatorAnswer], bytes]
    tool_call: ToolCall | None = None
    """This is the call that needs permission. Without one, no earlier answer of the operator's can apply."""
    permission: Callable[[], Permission] | None = None
    """This gives the whole text of what is asked for. It may read a file."""
    outlives_dialog: bool = False
    """The runtime leaves the hook running after an answer in its own dialog."""


class HookCall(Struct, frozen=True):
    """A HookCall is one call of a hook, translated into tower's events and ticket."""

    thread: str
    events: list[ev.Event]
    ticket: Ticket | None = None
    log: Path | None = None
    listens: bool = False
    """The answer can carry a note to the thread's model."""
    answer: Callable[[HookAnswer], bytes] = _no_opinion
    """This encodes tower's answer. An empty result lets the runtime go on."""
    tool_call: ToolCall | None = None
    """This is the tool call that the ticket is for."""
    cwd: str | None = None
    prompt: PromptCall | None = None
    chooses_model: bool = False
    """The answer can name the model of a child that the thread is starting."""
    warns: bool = False
    """The answer can show a line in the thread's pane, before a step that may be held."""


class ProcessEvidence(Struct, frozen=True):
    """ProcessEvidence is a sign that a certain process runs a thread."""

    pid: int
    direct: bool = False
    started_by: float | None = None
    """Where the pid was read from a file, a process that started after this time has only reused the number."""
    start_ticks: str | None = None
    """This is the kernel's own count of when the process started, where the file gives it."""


class ProcessScan(Struct):
    """A ProcessScan is the result of one search for the processes that run a runtime's threads."""

    evidence: dict[str, ProcessEvidence] = field(default_factory=dict)
    by_swarm: bool = True
    """Only roots have evidence, and their descendants live in the same process."""
    unplaced: set[str] = field(default_factory=set)
    """These threads may live in any of several processes. They are neither given one nor called lost."""
    complete: bool = False
    """This version of the runtime always leaves evidence, so a thread without any has no process."""


class Machine(Protocol):
    """A Machine is the read-only view of this user's processes that a runtime is given."""

    def holders(self, places: Sequence[Path]) -> list[tuple[Path, int]]:
        """Returns the files at or below these paths that a process has open for writing, each with that pid."""

    def command(self, pid: int) -> "Command | None": ...

    def commands_named(self, name: str) -> Sequence["Command"]:
        """Returns the processes of the program with this name, whatever its suffix."""

    def socket_owner(self, path: Path) -> int | None: ...

    def process(self, pid: int, started_by: float | None, start_ticks: str | None) -> ev.Process | None:
        """Returns this user's live process with that pid, unless it cannot be the one that was meant."""

    def condition(self, process: ev.Process) -> Literal["running", "frozen", "gone"]: ...


class Command(Protocol):
    """A Command is a process that may belong to a thread."""

    pid: int
    parent: int
    started: float

    def folder(self) -> str | None: ...

    def arguments(self) -> list[str]: ...

    def open_files(self) -> list[Path]: ...

    def variable(self, name: str) -> str | None:
        """Returns one value from its environment. The rest may hold secrets and is never handed out."""


class Edit(Struct, frozen=True):
    """An Edit is a change to one of the user's files. None stands for a file that does not exist."""

    path: Path
    before: str | None
    after: str | None
    summary: tuple[str, ...]
    part_of: Path | None = None
    """The file is in this folder of tower's own, which the operator is told of once, and not file by file."""


Memo = dict[str, str]
"""A Memo is what an attach must remember to be undone exactly. It never holds the content of a user's file."""
MEMO_LOST = "lost"
"""A memo has this key if the hooks were installed by an attach whose own memo is gone."""


class Runtime(ABC):
    """A Runtime is tower's adapter for one agent program, in the profile that an environment selects.

    It reads the tree and its threads, and never changes them: all that it learns leaves it as events. Most commands
    load every runtime and read no log, so a runtime imports its readers only in the methods that make them.
    """

    name: ClassVar[str]
    """This is also the name of the program's command."""
    title: ClassVar[str]
    tested: ClassVar[tuple[str, ...]]
    """These are the versions that the live tests drive, oldest first."""
    variables: ClassVar[tuple[str, ...]]
    """These environment variables move its files."""
    thread_variable: ClassVar[str]
    """This variable names the thread in its commands' environment. If it names only the swarm, override `owners`."""
    loads_hooks_live: ClassVar[bool]
    """Every running process picks up new hooks by itself."""
    on_attach: ClassVar[str]
    """This tells the operator what an attach means for sessions that are already running."""

    home_in_shell: ClassVar[str] = ""
    """This shell expression gives `home` in the environment of a hook. It is empty for a runtime with a plugin."""
    archivable: ClassVar[bool] = False
    """Its logs are files below `home` that `tower clean` may move into the archive."""
    on_restore: ClassVar[str] = ""
    """This tells the operator what the runtime may do to a session that comes back from the archive."""
    folders_without_logs: ClassVar[tuple[str, ...]] = ()
    """Folders of these names lie among its logs, and are not searched."""
    skims_briefly: ClassVar[bool] = False
    """Its skimmer leaves out reads, and the lines of writes. A log is read in full if a conflict may turn on those."""
    lines_per_step: ClassVar[int] = 40
    """The daemon reads this many lines of a log before it can answer a hook again."""
    logs_whole_swarm: ClassVar[bool] = False
    """A session's one log holds every thread below it too."""
    copies_requests: ClassVar[bool] = False
    """One request can be in several logs with no mark, so its reader counts each request in a ledger."""

    cannot: ClassVar[tuple[str, ...]] = ()
    """These say what the runtime gives tower no way to do. `tower doctor` lists them."""
    explains_kills: ClassVar[bool] = False
    """Its plugin adds the words on a kill to the child's result, so the parent needs no message."""

    answer_takes_reason: ClassVar[bool] = True
    """`answer` can pass on the reason for a rejection. Otherwise that is sent as a message."""

    home: Path
    """This is the folder of its settings."""

    def __init__(self, environ: Mapping[str, str]) -> None:
        self.environ = environ
        self.paths = Paths(environ)
        self.ledger = Ledger()
        """The logs that are followed share this ledger."""
        self.launcher = self.paths.launcher(self.name)
        self.detached_list = self.launcher.with_suffix(".detached")
        # The command exits 0 and takes its input even after tower has been uninstalled.
        self.hook_command = f"/bin/sh {shlex.quote(str(self.launcher))} 2>/dev/null || cat >/dev/null"

    def places(self) -> dict[str, str]:
        """Returns those of its variables that are set, with values that mean the same from any folder."""
        return {name: os.path.abspath(self.environ[name]) for name in self.variables if self.environ.get(name)}

    # A runtime is watched through log files, with the methods that read them, or else through databases.

    @abstractmethod
    def folders(self) -> list[Path]:
        """Returns the places where its logs are."""

    @cached_property
    def archive(self) -> Path:
        """This folder holds a compressed mirror of `home` for each swarm that `tower clean` has archived."""
        return self.paths.archive_of(self.name, self.home)

    def log_folders(self) -> list[Path]:
        """Returns its own places and then the archive, so that a log which is in both is first found in place."""
        return [*self.folders(), self.archive] if self.archivable else self.folders()

    def is_log(self, path: Path) -> bool:
        return False

    def identify(self, path: Path) -> Log | None:
        """Returns None if the file does not say yet whose it is. It may raise OSError."""
        raise NotImplementedError

    def titles(self) -> Mapping[str, str]:
        """Returns the titles that the runtime keeps outside its logs, by thread. It may read a file.

        `identify` gives a thread its title from here. The result is the same object until one changes.
        """
        return _NO_TITLES

    def reader(self, log: Log, ledger: Ledger) -> Reader:
        raise NotImplementedError

    def skimmer(self, log: Log, ledger: Ledger) -> Reader:
        """Returns the reader for the index. It is worth making that a Skimmer only where a benchmark says so."""
        return self.reader(log, ledger)

    def guests(self, log: Log) -> set[str]:
        """Returns the other threads that may have lines in this log. It may raise any of `records.READ_ERRORS`."""
        return set()

    def has_transcript(self, log: Log, thread: str) -> bool:
        """Says whether a log may hold the thread's transcript. It is the thread's own log, or else an ancestor's."""
        return log.about.thread == thread or self.logs_whole_swarm

    def transcript(self, log: Log, thread: str | None = None, brief: bool = False) -> Transcript:
        """Opens the transcript of the log's thread, or of another `thread` that has no log but lines in this one.

        A `brief` one is faster to read, since it leaves out results, thoughts and the details of calls.
        """
        raise NotImplementedError

    def databases(self) -> list[Database]:
        return []

    def candidates(self) -> Iterator[str]:
        """Yields the path of each file that may be a log. It is text, as a Path costs more to make than to list."""
        return files_below(self.log_folders(), ".jsonl", self.folders_without_logs)

    def logs(self) -> Iterator[Path]:
        return filter(self.is_log, map(Path, self.candidates()))

    def caveat(self, version: str | None, unknown: int) -> str:
        """Says why a log's totals may be wrong: it is of a newer major version, or newer with unknown records."""
        found = numbers(version or "")
        tested = numbers(self.tested[-1])
        if found[:1] > tested[:1] or (found > tested and unknown):
            return f"{self.title} {line(version or '', 20)} is newer than tower knows, so totals may be wrong"
        return ""

    def forget(self, thread: str) -> None:
        """Drops what was kept from a thread's logs. They may be read again from the start."""
        self.ledger.forget(thread)

    @abstractmethod
    def scan_processes(self, machine: Machine) -> ProcessScan:
        """Finds which process runs which thread. It is called off the event loop."""

    def open_sessions(self, machine: Machine, sessions: Sequence[Thread], /) -> dict[str, int]:
        """Returns the sessions that a person has open, each with the pid of the program that shows it. This blocks.

        All the sessions have a live process. A headless run is never open, since it takes no further prompt.
        """
        return {}

    async def inspect(self, tree: Tree, threads: list[Thread], now: float) -> list[ev.Event]:
        """Returns what its live processes show and its logs do not, such as a permission prompt."""
        return []

    # A runtime is controlled through its hooks, and directly where it offers a way.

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
        """Says whether this profile's settings hold all of tower's hooks."""
        with suppress(TowerError):
            return not self.attach({})
        return False

    @abstractmethod
    def attach(self, memo: Memo) -> list[Edit]:
        """Returns the edits that install the hooks, and adds to the memo. It writes nothing."""

    @abstractmethod
    def detach(self, memo: Memo) -> list[Edit]:
        """Returns the edits that undo an attach. It writes nothing."""

    def support_files(self) -> dict[Path, str]:
        """Returns the files that the hooks run. Each daemon writes them anew, so that hooks follow an upgrade."""
        # The client is a copy, since the package moves when tower is installed again on a newer Python.
        client = self.paths.hook_client
        python = [sys.executable, "-I", "-S", "-c", _RUN_HOOK_CLIENT]
        call = [*python, client.parent, self.name, self.paths.state, self.paths.socket]
        script = f"# Written by tower.\n{self._skip_detached_profiles()}exec {shlex.join(map(str, call))}\n"
        return {client: _HOOK_CLIENT_SOURCE.read_text(), self.launcher: script}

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
        """Tells running processes to load the hooks again, where they do not notice by themselves."""
        return

    async def settle(self) -> None:
        """Returns when running processes have had the time to notice new hooks."""
        return

    def owners(self, command: Command, threads: Sequence[Thread]) -> set[str]:
        """Returns the ids of those threads that may have started this process."""
        owner = command.variable(self.thread_variable)
        return {thread.id for thread in threads if thread.id == owner}

    async def interrupt(self, thread: Thread, advice: str) -> bool:
        """Ends the turn of a thread that can be reached directly. Returns whether that worked.

        `advice` is for the thread's parent, and only a runtime that `explains_kills` uses it.
        """
        return False

    def can_tell(self, thread: Thread) -> bool:
        """Says whether a text may reach the thread outside its hooks."""
        return thread.direct

    async def tell(self, thread: Thread, text: str) -> Handover:
        """Adds a text to the thread's turn, or starts a turn with it."""
        return "refused"

    def message_caveats(self, threads: Sequence[Thread]) -> dict[str, str]:
        """Returns, by id, those of the threads that a message may reach late or never, each with the cause and cure."""
        return {}

    async def child_model(self, wanted: str, parent: Thread) -> ModelChoice:
        """Says what a child of this thread would use for the model that the operator has named."""
        return ModelChoice("", f"{self.title} does not let tower choose a model")

    async def show(self, session: Thread, notice: PaneNotice) -> None:
        """Passes a notice to a session's own pane, if the runtime has a way to."""
        return

    def missing_until_attach(self) -> str:
        """Says what hooks that an earlier release installed cannot do until they are attached again."""
        return ""

    async def answer(self, thread: Thread, ref: str, answer: OperatorAnswer) -> bool:
        """Answers a question that `inspect` has reported. Returns whether that worked."""
        return False

    def permission(self, thread: Thread) -> Permission | None:
        """Returns the whole text of the question that `inspect` has reported, if it learned that."""
        return None

    def why_unanswerable(self, thread: Thread) -> str:
        """Tells the operator why a prompt of an attached runtime cannot be answered from tower, and any cure."""
        return "It came while tower was not listening"

    # `tower clean` moves the files of an ended swarm into the archive.

    def file_groups(self, logs: Sequence[Log]) -> list[list[Path]]:
        """Returns the files and folders of the swarm with these logs, in groups that can be read only together.

        A group is removed in its order, and what is left of it at any point must not be misread.
        """
        return [[log.path] for log in logs]

    def origin_of(self, log: Log) -> str | None:
        """Returns the thread whose log the runtime needs too, to resume this one. It may raise OSError."""
        return None

    # `tower run` starts a runtime for each task of a plan.

    def headless(self, prompt: str, model: str | None, arguments: Sequence[str]) -> list[str]:
        """Returns the command that does one task and exits, and adds no permission. It may raise TowerError."""
        raise TowerError(f"{self.title} cannot be started by a plan")

    # `tower doctor` shows a runtime's own settings.

    @abstractmethod
    def limits(self, project: Path) -> Iterator[Limit]:
        """Yields the runtime's own limits, as they are set for this project."""

    def obstacles(self, project: Path) -> Iterator[str]:
        """Yields the settings that keep installed hooks from firing, each with its cure."""
        return iter(())
