"""Events are facts about a thread, in the past tense, each with its own time in seconds since the epoch.

Logs, hooks and process probes are all turned into events, so nothing downstream knows a runtime's formats.

An event is recorded only if its class is marked `@recorded`. Recordings hold events by the names of their classes and
fields, so to rename or remove one takes a migration. An export without `--with-text` withholds the text of each field
whose type does not declare otherwise: see `tower.core.export_policy`.
"""

from typing import Annotated, Literal, TypeVar

from msgspec import Struct

from tower.core.export_policy import (
    PSEUDONYMIZED,
    WITHHELD,
    ExportContext,
    ExportPolicy,
    Public,
    ThreadLabel,
    kept_if_matches,
    replaced_by,
)

Outcome = Literal["done", "failed", "killed", "lost", "skipped"]
_DEFAULT_WINDOW_MINUTES = 60

Trouble = Literal["rate_limit", "quota"]
"""A Trouble is the reason for which a provider refused a request."""
Role = Literal["work", "wait", "ask"]
"""A Role says what a tool call means for its thread: it works, waits for its children, or waits for a person."""
ToolClass = Literal["read", "write", "shared", "external"]
"""A ToolClass says what a call can change: nothing, files of its own, what all threads share, or the world outside."""

INTERRUPTED = "interrupted"
"""The reason of a plan, or of its task, starts with this if a signal stopped the run."""
CUT_OFF = "cut off at the output limit"
"""This is the reason of a turn whose last reply was longer than the model may write."""


class Tokens(Struct, frozen=True, gc=False):
    """Tokens are counted in four disjoint parts: `input` is uncached, and `output` includes reasoning."""

    input: int = 0
    cache_read: int = 0
    cache_write: int = 0
    output: int = 0

    @property
    def total(self) -> int:
        return self.input + self.cache_read + self.cache_write + self.output

    def __add__(self, other: "Tokens") -> "Tokens":
        return Tokens(
            self.input + other.input,
            self.cache_read + other.cache_read,
            self.cache_write + other.cache_write,
            self.output + other.output,
        )

    def beyond(self, other: "Tokens") -> "Tokens":
        """Returns what these counts add to `other`. A reply can be logged several times while it still grows."""
        return Tokens(
            max(0, self.input - other.input),
            max(0, self.cache_read - other.cache_read),
            max(0, self.cache_write - other.cache_write),
            max(0, self.output - other.output),
        )


class Process(Struct, frozen=True):
    """A Process identifies an operating-system process. The start time tells it from a later one with the same pid."""

    pid: int
    started: float
    ancestors: tuple[int, ...] = ()


class Load(Struct, frozen=True):
    """A Load is what some processes use of the machine. `cpu` is in percent of one core, and None in a first sample."""

    cpu: float | None = None
    memory: int = 0
    open_files: int = 0
    processes: int = 0

    def peak(self, other: "Load") -> "Load":
        cpu = max((cpu for cpu in (self.cpu, other.cpu) if cpu is not None), default=None)
        return Load(
            cpu,
            max(self.memory, other.memory),
            max(self.open_files, other.open_files),
            max(self.processes, other.processes),
        )


class Spawn(Struct, frozen=True):
    """A Spawn describes the child that a tool call asks for.

    `id` is the id of the child's stand-in, and `place` is the rank of the call among the spawns in the parent's log.
    """

    id: Public
    label: str
    task: str
    place: int | None = None

    def requested(self, parent: str, at: float) -> "SpawnRequested":
        return SpawnRequested(self.id, at, parent, self.label, self.task)


class Window(Struct, frozen=True):
    """A Window is one of the periods over which a subscription is metered."""

    minutes: int | None
    percent: float
    resets_at: float | None


class Event(Struct, frozen=True, gc=False, tag=True, omit_defaults=True):
    """An Event is something that happened to one thread at one time."""

    thread: Public
    at: float

    @classmethod
    def is_recorded(cls) -> bool:
        return cls in _recorded_types


_E = TypeVar("_E", bound=Event)
_recorded_types: set[type[Event]] = set()


def recorded(kind: type[_E]) -> type[_E]:
    """Marks a class of event as one that recordings and exports hold. A subclass does not inherit the mark."""
    _recorded_types.add(kind)
    return kind


def recorded_types() -> frozenset[type[Event]]:
    """Returns the marked classes of the modules that have been imported so far."""
    return frozenset(_recorded_types)


@recorded
class ThreadDescribed(Event, frozen=True):
    """A ThreadDescribed event adds to what is known about a thread. A field left at None keeps what was known."""

    runtime: Public | None = None
    parent: Public | None = None
    label: ThreadLabel | None = None
    task: str | None = None
    """This is a prompt. The first one is the thread's task."""
    cwd: Public | None = None
    provider: Public | None = None
    model: Public | None = None
    context_window: int | None = None
    spawn_call: Public | None = None
    hold_cost: str | None = None
    """This names the harm that holding the thread does, where the runtime leaves no way round that."""
    alias: ThreadLabel | None = None
    """This is a name that the parent gave. It wins over the thread's own label."""
    root: Public | None = None
    """The thread is shown below this one for as long as its parent is not known."""
    woken_by_children: bool | None = None
    planned_wave: int | None = None
    """A plan's task has the number of its wave here, and the plan itself has 0."""
    title: Annotated[str | None, replaced_by(None)] = None
    """This is the runtime's own name for the session."""
    branch: Annotated[str | None, replaced_by(None)] = None
    is_session: bool | None = None
    """The thread has a parent, but is a session with a process of its own."""
    likely_provider: Public | None = None
    """This is a guess from a model's name or the like. It never replaces a provider that was named."""
    default_provider: Public | None = None
    """The runtime calls this provider unless it is set up otherwise."""
    is_program: bool | None = None
    """The user's own code drives the thread, rather than the loop of an agent program."""


@recorded
class AgentLaunched(Event, frozen=True):
    """An AgentLaunched event says that a plan's task started an agent of another runtime.

    The agent is shown below the task unless it has a parent of its own.
    """

    agent: Public


@recorded
class SpawnRequested(Event, frozen=True):
    """A SpawnRequested event says that a parent asked for a child that has no id yet.

    Until it has, `thread` is the id of the call.
    """

    parent: Public
    label: ThreadLabel
    task: str


@recorded
class SpawnStarted(Event, frozen=True):
    """A SpawnStarted event says that a child began without naming its parent.

    The child comes from the spawn that the gate last let through.
    """

    root: Public


@recorded
class StandInReplaced(Event, frozen=True):
    """A StandInReplaced event says that the gate has matched this child to the spawn call that it came from."""

    stand_in: Public


@recorded
class StandInDropped(Event, frozen=True):
    """A StandInDropped event says that this stand-in was removed, because its child has begun or never will."""


@recorded
class EndReported(Event, frozen=True):
    """An EndReported event is a report, by a parent's log or a hook, of how a thread ended.

    It counts only where the thread's own log is silent.
    """

    label: ThreadLabel
    outcome: Outcome | None
    if_gone: bool = False
    """The thread may yet go on, so the outcome holds only once its process has gone."""


@recorded
class HistoryInherited(Event, frozen=True):
    """A HistoryInherited event says that this thread's log has so far been a copy of another thread's history."""

    spend_too: bool = False


@recorded
class TurnStarted(Event, frozen=True):
    """A TurnStarted event says that the thread began to work on a prompt."""


def _export_reason(reason: str, event: "TurnEnded", context: ExportContext) -> str:
    """A reason that tower did not choose may quote the agent, unless it is a provider's refusal."""
    return reason if event.trouble or reason in (CUT_OFF, "interrupted", "idle") else ""


def _kept_if_refused(otherwise: str) -> ExportPolicy:
    """A post-mortem needs a provider's words on a rate limit or a quota. Any other error may quote the agent."""
    return ExportPolicy(lambda error, event, context: error if event.trouble else otherwise)


@recorded
class TurnEnded(Event, frozen=True):
    """A TurnEnded event says that the thread stopped working on its prompt, as its own log shows."""

    outcome: Outcome
    reason: Annotated[str, ExportPolicy(_export_reason)] = ""
    answer: str = ""
    error: Annotated[str, _kept_if_refused(WITHHELD)] = ""
    trouble: Trouble | None = None
    resets_at: float | None = None


@recorded
class TurnYielded(Event, frozen=True):
    """A TurnYielded event is a hook's report that the turn is over. Only the log can say how it ended."""


@recorded
class RequestStarted(Event, frozen=True):
    """A RequestStarted event says that the thread sent a request to its model."""


@recorded
class RequestRetried(Event, frozen=True):
    """A RequestRetried event says that a request to the model failed, and the runtime will send it again."""

    error: Annotated[str, _kept_if_refused("the model request failed")] = ""
    trouble: Trouble | None = None
    resets_at: float | None = None


@recorded
class RequestEnded(Event, frozen=True):
    """A RequestEnded event says that the log holds a whole reply."""


class RequestReturned(Event, frozen=True):
    """A RequestReturned event is a hook's report that a request is over, with or without a reply."""

    call: str = ""
    """This says which request it is, where a thread may have several in flight."""


class Terms(Struct, frozen=True, gc=False, omit_defaults=True):
    """Terms are the ways in which a request was served that change its price. An empty one is the standard."""

    tier: Public = ""
    """This is a speed or a service tier, such as `fast`, `priority`, `flex` or `batch`."""
    region: Public = ""
    tool: Public = ""
    """The provider ran this tool, for which it may charge by a measure that no log holds."""


@recorded
class TokensSpent(Event, frozen=True):
    """A TokensSpent event says that a request used tokens.

    `prompt` is the size of the whole request. A side call, such as compaction, is not part of the conversation.
    """

    tokens: Tokens
    model: Public | None = None
    prompt: int = 0
    side: bool = False
    long_cache_write: int = 0
    cost: float | None = None
    listed_window: int | None = None
    """This is the model's context size by the price list, for runtimes that log none."""
    provider: Public | None = None
    terms: Terms | None = None
    searches: int = 0
    """The provider ran this many web searches, for which it charges apart from the tokens."""
    doubt: Public = ""
    """This says why the cost is only an estimate."""


class StepsFolded(Event, frozen=True):
    """A StepsFolded event sums up a run of requests and of ended tool calls in an indexed log.

    `spent` has the first and the last request by themselves, and sums of the rest. All of them are priced already.
    `burn` is tokens by slice of time, and `replied_at` is when the reply before the last ended.
    """

    spent: tuple[TokensSpent, ...] = ()
    burn: dict[int, int] = {}
    replied_at: float | None = None
    calls: int = 0


class PlanUsed(Event, frozen=True):
    """A PlanUsed event is the provider's report of how much of the user's subscription is used.

    It has nothing to do with a task file.
    """

    windows: tuple[Window, ...]

    def end_of(self, window: Window) -> float:
        """Returns when a window is reset. If the provider does not say, that is a whole window after this report."""
        return window.resets_at or self.at + 60 * (window.minutes or _DEFAULT_WINDOW_MINUTES)


@recorded
class ToolStarted(Event, frozen=True):
    """A ToolStarted event says that the thread began a tool call."""

    call: Public
    summary: Annotated[str, ExportPolicy(lambda summary, event, context: event.tool or "a tool")]
    role: Role = "work"
    command: Annotated[str | None, replaced_by(None)] = None
    tagged: bool = False
    """The command runs with a mark that names its thread."""
    lasting: bool = False
    """The command goes on in the background after the call has ended."""
    tool: Public = ""
    tool_class: ToolClass | None = None
    """This is the class as far as the tool alone tells. A command's class depends on its text, and a wait has none."""
    fingerprint: Annotated[int, PSEUDONYMIZED] = 0
    """Calls with the same arguments have the same fingerprint."""
    spawn: Spawn | None = None


@recorded
class ToolEnded(Event, frozen=True):
    """A ToolEnded event says that a tool call ended.

    `result` is a word or two on how it did, and never the tool's output.
    """

    call: Public
    result: Annotated[str, kept_if_matches(r"failed|refused|exit -?\d+")] = ""


class ToolsSettled(Event, frozen=True):
    """A ToolsSettled event says that none of the thread's tools is running, even one whose end was never reported."""


@recorded
class FileRead(Event, frozen=True):
    """A FileRead event says that the thread read a file, or a part of one."""

    path: Public


@recorded
class FileWritten(Event, frozen=True):
    """A FileWritten event says that the thread wrote a file.

    Lines are kept as checksums, which can prove a loss and keep no content in memory.

    `whole` means that the file was replaced, moved or deleted; `kept` is then its new content, if known.
    With `partial`, the added and removed text may be pieces of lines.
    `shared` names the same file across the worktrees of one repository.
    """

    path: Public
    whole: bool = False
    inferred: bool = False
    added: Annotated[frozenset[int], PSEUDONYMIZED] = frozenset()
    removed: Annotated[frozenset[int], PSEUDONYMIZED] = frozenset()
    kept: Annotated[frozenset[int] | None, PSEUDONYMIZED] = None
    partial: bool = False
    shared: Public | None = None
    by_program: bool = False
    """No call names the file. It changed while a command of this thread ran, and no other did."""


@recorded
class WriteRefused(Event, frozen=True):
    """A WriteRefused event says that `protect` kept the thread from writing a file."""

    path: Public


@recorded
class OverwriteNoted(Event, frozen=True):
    """An OverwriteNoted event says that the thread replaced a file, and so undid a change that no agent had made."""

    path: Public


@recorded
class ConflictNoted(Event, frozen=True):
    """A ConflictNoted event holds a conflict with another swarm, which this swarm's own logs cannot show."""

    path: Public
    kind: Literal["worktree", "overlap", "overwrite"]
    threads: tuple[Public, ...]
    overwritten: tuple[Public, ...]
    names: Annotated[tuple[str, ...], replaced_by(())] = ()
    """These are the names of the threads, in their order."""


class WrittenFile(Struct, array_like=True, gc=False):
    """A WrittenFile sums up one thread's writes of one file."""

    path: str
    shared: str | None
    first_at: float
    last_at: float
    inferred: bool


class FilesUsed(Event, frozen=True):
    """A FilesUsed event sums up a thread's reads and writes in an indexed log.

    The single reads, as pairs of a path and a time, and the single writes stay packed until one of them is needed.
    """

    written: tuple[WrittenFile, ...] = ()
    reads: bytes = b""
    writes: bytes = b""
    is_brief: bool = False
    """The single reads and writes were left out."""


@recorded
class CheckRan(Event, frozen=True):
    """A CheckRan event says that the thread ran a test or a build.

    `exit_code` is None if it was not seen, as when the output was piped.
    """

    command: Annotated[str, replaced_by("a check")]
    exit_code: int | None


@recorded
class WorkInspected(Event, frozen=True):
    """A WorkInspected event says that an ended thread's changes were compared with the disk and with git.

    `intact` is None if no copy was kept.
    """

    intact: bool | None
    uncommitted: bool


class Prompt(Struct, frozen=True):
    """A Prompt is one part of a question, with the answers that it offers."""

    text: str
    options: tuple[str, ...] = ()
    free: bool = False
    """Any text will do as an answer, and not only an option."""
    descriptions: tuple[str, ...] = ()
    """These explain the options, in the same order."""
    multiple: bool = False
    """The answer may name several options."""


@recorded
class QuestionAsked(Event, frozen=True):
    """A QuestionAsked event says that the thread asked the user something.

    If there is a `ref`, tower can answer each of the prompts.
    """

    text: Annotated[str, replaced_by("a question for you")]
    call: Public | None = None
    ref: Annotated[str | None, replaced_by(None)] = None
    prompts: Annotated[tuple[Prompt, ...], replaced_by(())] = ()


@recorded
class QuestionAnswered(Event, frozen=True):
    """A QuestionAnswered event says that the thread's question no longer waits for an answer."""


@recorded
class HookCalled(Event, frozen=True):
    """A HookCalled event says that one of the thread's hooks reached the daemon.

    That shows that the thread is alive and controllable.
    """


@recorded
class LogRead(Event, frozen=True):
    """A LogRead event says that one of the thread's logs was read up to `size`.

    `broken` and `unknown` count the lines skipped so far.
    """

    key: Public
    path: Annotated[str, ExportPolicy(lambda path, event, context: event.key)]
    size: int
    broken: int = 0
    unknown: int = 0
    torn: bool = False
    error: Annotated[str, replaced_by("the log could not be read")] = ""
    caveat: str = ""
    written_at: float = 0.0


@recorded
class ProcessFound(Event, frozen=True):
    """A ProcessFound event says that the process that runs the thread was found.

    `direct` means that the runtime offers a way to reach this one thread from outside its hooks.
    """

    process: Process
    frozen: bool = False
    direct: bool = False


@recorded
class ProcessLost(Event, frozen=True):
    """A ProcessLost event says that no process runs the thread any more."""


@recorded
class ClientChanged(Event, frozen=True):
    """A ClientChanged event names the process in which a person has the session open, or None if there is none."""

    pid: int | None


class UserAwaited(Event, frozen=True):
    """A UserAwaited event says that an open session will not go on by itself after the turn that ended then."""

    ended_at: float


class TurnDismissed(Event, frozen=True):
    """A TurnDismissed event says that the operator need not be shown the turn that ended then any more."""

    ended_at: float


class CommandsSampled(Event, frozen=True):
    """A CommandsSampled event holds a measurement of the processes that are known to belong to this thread."""

    load: Load
    commands: tuple[str, ...] = ()


class HostSampled(Event, frozen=True):
    """A HostSampled event holds a measurement of the process that runs this swarm, with everything below it."""

    load: Load
