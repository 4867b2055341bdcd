"""Facts about a thread, in the past tense, each with its own time in seconds since the epoch.

Logs, hooks and process probes all speak in these, so nothing downstream knows a runtime's formats. Recordings hold
them by the names of their classes and fields, so to rename or remove one takes a migration.
"""

from typing import Literal

from msgspec import Struct

Outcome = Literal["done", "failed", "killed", "lost"]
Trouble = Literal["rate_limit", "quota"]
Role = Literal["work", "wait", "ask"]
"""What a tool call means for its thread: it works, waits for its children, or waits for a person."""
ToolClass = Literal["read", "write", "shared", "external"]
"""How far a call reaches: it changes nothing, files of its own, what all threads share, or the world outside."""


class Tokens(Struct, frozen=True, gc=False):
    """Four disjoint counts: `input` is uncached, and `output` includes reasoning."""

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
        """What these counts add to `other`, for a reply that was logged while it still grew."""
        return Tokens(
            max(0, self.input - other.input),
            max(0, self.cache_read - other.cache_read),
            max(0, self.cache_write - other.cache_write),
            max(0, self.output - other.output),
        )


class Process(Struct, frozen=True):
    """An operating-system process. The start time tells it from a later one with the same pid."""

    pid: int
    started: float
    ancestors: tuple[int, ...] = ()


class Load(Struct, frozen=True):
    """What some processes take of the machine. `cpu` is in percent of one core, and None at the first look."""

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
    """The child that a tool call asks for. `id` is that of its stand-in, and `place` its rank in the parent's log."""

    id: str
    label: str
    task: str
    place: int | None = None

    def requested(self, parent: str, at: float) -> "SpawnRequested":
        return SpawnRequested(self.id, at, parent, self.label, self.task)


class Window(Struct, frozen=True):
    """One of the periods over which a subscription is metered."""

    minutes: int | None
    percent: float
    resets_at: float | None


class Event(Struct, frozen=True, gc=False, tag=True, omit_defaults=True):
    thread: str
    at: float


class ThreadDescribed(Event, frozen=True):
    """Something was learned about a thread. A field left at None keeps what was known."""

    runtime: str | None = None
    parent: str | None = None
    label: str | None = None
    task: str | None = None
    cwd: str | None = None
    provider: str | None = None
    model: str | None = None
    context_window: int | None = None
    spawn_call: str | None = None
    hold_cost: str | None = None
    """The harm that holding it does, where the runtime leaves no way round that."""
    alias: str | None = None
    """A name from its parent, which wins over its own label."""
    root: str | None = None
    """Where to hang the thread for as long as its parent is not known."""
    woken_by_children: bool | None = None
    planned_wave: int | None = None
    """For a plan's task, its wave. For the plan itself, 0."""


class AgentLaunched(Event, frozen=True):
    """A plan's task started this thread of another runtime, which hangs below it unless it has a parent of its own."""

    agent: str


class SpawnRequested(Event, frozen=True):
    """A parent asked for a child that has no id yet. Until it has, `thread` is the id of the call."""

    parent: str
    label: str
    task: str


class SpawnStarted(Event, frozen=True):
    """A child began without naming its parent. It comes from the spawn that the gate last let through."""

    root: str


class StandInReplaced(Event, frozen=True):
    """The gate has matched this child to the spawn call that it came from."""

    stand_in: str


class StandInDropped(Event, frozen=True):
    pass


class EndReported(Event, frozen=True):
    """What a parent's log or a hook says of a thread. It counts only where the thread's own log is silent."""

    label: str
    outcome: Outcome | None
    if_gone: bool = False
    """It may yet go on, so this holds only once its process has gone."""


class HistoryInherited(Event, frozen=True):
    """All that this thread's log has told so far was a copy of another thread's history."""

    spend_too: bool = False


class TurnStarted(Event, frozen=True):
    pass


class TurnEnded(Event, frozen=True):
    outcome: Outcome
    reason: str = ""
    answer: str = ""
    error: str = ""
    trouble: Trouble | None = None
    resets_at: float | None = None


class TurnYielded(Event, frozen=True):
    """A hook said that the turn is over. How it ended is left to the log."""


class RequestStarted(Event, frozen=True):
    pass


class RequestRetried(Event, frozen=True):
    error: str = ""
    trouble: Trouble | None = None
    resets_at: float | None = None


class RequestEnded(Event, frozen=True):
    """The log holds a whole reply."""


class RequestReturned(Event, frozen=True):
    """A hook said that a request is over, with or without a reply."""


class TokensSpent(Event, frozen=True):
    """`prompt` is the size of the whole request. A side call, such as compaction, is not part of the conversation."""

    tokens: Tokens
    model: str | None = None
    prompt: int = 0
    side: bool = False
    long_cache_write: int = 0
    cost: float | None = None
    listed_window: int | None = None
    """The model's context size by the price list, for runtimes that log none."""


class StepsFolded(Event, frozen=True):
    """A run of requests and of tool calls that have ended, from a log that was skimmed.

    `spent` has the first request by itself, and then sums of requests that have one price. `context` is after the
    last, `burn` is by slice of time, and `replied_at` is when the reply before the last ended.
    """

    spent: tuple[TokensSpent, ...] = ()
    context: int | None = None
    burn: dict[int, int] = {}
    replied_at: float | None = None
    calls: int = 0
    is_priced: bool = False


class PlanUsed(Event, frozen=True):
    windows: tuple[Window, ...]


class ToolStarted(Event, frozen=True):
    call: str
    summary: str
    role: Role = "work"
    command: str | None = None
    tagged: bool = False
    """The command runs with a mark that names its thread."""
    lasting: bool = False
    """The command goes on in the background after the call has ended."""
    tool: str = ""
    tool_class: ToolClass | None = None
    """As far as the tool alone tells. A command's depends on its text, and a wait has none."""
    fingerprint: int = 0
    """The same for calls with the same arguments."""
    spawn: Spawn | None = None


class ToolEnded(Event, frozen=True):
    call: str
    result: str = ""


class ToolsSettled(Event, frozen=True):
    """None of the thread's tools is running, including any whose own end was never reported."""


class FileRead(Event, frozen=True):
    path: str


class FileWritten(Event, frozen=True):
    """Lines are kept as checksums: enough to prove a loss, and no file content stays in memory.

    `whole` means that the file was replaced, moved or deleted; `kept` is then its new content, if known.
    With `partial`, the added and removed text may be pieces of lines.
    `shared` names the same file across the worktrees of one repository.
    """

    path: str
    whole: bool = False
    inferred: bool = False
    added: frozenset[int] = frozenset()
    removed: frozenset[int] = frozenset()
    kept: frozenset[int] | None = None
    partial: bool = False
    shared: str | None = None


class FileUsed(Event, frozen=True):
    """All of a thread's reads and writes of one file, from a log that was skimmed.

    The writes stay packed unless another thread turns out to have written the file too.
    """

    path: str
    shared: str | None = None
    reads: tuple[float, ...] = ()
    writes: bytes = b""
    written_at: float = 0.0
    inferred: bool = False


class CheckRan(Event, frozen=True):
    """A test or a build. `exit_code` is None where its own was not seen, as when its output was piped."""

    command: str
    exit_code: int | None


class WorkInspected(Event, frozen=True):
    """What the disk and git say of an ended thread's changes. `intact` is None where there is no copy to compare."""

    intact: bool | None
    uncommitted: bool


class Prompt(Struct, frozen=True):
    text: str
    options: tuple[str, ...] = ()
    free: bool = False
    """Any text will do as an answer, and not only an option."""


class QuestionAsked(Event, frozen=True):
    """With a `ref`, the runtime takes an answer to each of the prompts from tower."""

    text: str
    call: str | None = None
    ref: str | None = None
    prompts: tuple[Prompt, ...] = ()


class QuestionAnswered(Event, frozen=True):
    pass


class HookCalled(Event, frozen=True):
    pass


class LogRead(Event, frozen=True):
    """The standing of one of the thread's files: its size and the lines passed over so far."""

    key: str
    path: str
    size: int
    broken: int = 0
    unknown: int = 0
    torn: bool = False
    error: str = ""
    caveat: str = ""
    written_at: float = 0.0


class ProcessFound(Event, frozen=True):
    """`direct` means that the runtime offers a way to reach this one thread from outside its hooks."""

    process: Process
    frozen: bool = False
    direct: bool = False


class ProcessLost(Event, frozen=True):
    pass


class CommandsSampled(Event, frozen=True):
    """The processes that are known to belong to this thread."""

    load: Load
    commands: tuple[str, ...] = ()


class HostSampled(Event, frozen=True):
    """The process that hosts this swarm, with everything below it."""

    load: Load
