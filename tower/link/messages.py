"""This module defines the requests that clients send and the replies that they get. Each is one line of JSON.

A connection to the daemon opens with a line of plain text. `hook ...`, `status` and `stop` mean the same in every
release, so that hooks and those commands reach a daemon of any version. `tower N` is followed by one request of
protocol N. The name of a message's class is its tag on the wire, unless the class sets another.
"""

import operator
from enum import Enum, auto
from functools import reduce
from typing import ClassVar, Literal, NoReturn, Self, TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from tower.core.answers import InboxEntry
from tower.core.errors import TowerError
from tower.core.events import ThreadDescribed
from tower.core.messages import AgentMessage
from tower.core.orders.intent import Intent
from tower.core.orders.targets import UnknownTarget
from tower.core.replay.summaries import Summary
from tower.core.search import Hit
from tower.core.spend import Expense
from tower.core.text import harmless
from tower.core.transcript import Excerpt
from tower.core.view.review import Review
from tower.core.view.types import Detail, OrderStatus, Overview, Row, Rows, View, differing
from tower.core.waiting import Need

PROTOCOL = 6
GREETING = b"tower %d\n" % PROTOCOL
STOP = b"stop\n"
STATUS = b"status\n"
LOCAL_STATUS = b"status local\n"

Action = Literal["kill", "freeze", "thaw", "end", "attach", "detach", "accept", "revert", "recover"]

_S = TypeVar("_S", bound=Struct)


class Route(Enum):
    """A Route says which hosts get a request. The selected hosts are those named with `--host`, or else all."""

    ONE_HOST = auto()
    """The request goes to the selected host, and is refused if there are several."""
    SELECTED_HOSTS = auto()
    """The request goes to each selected host."""
    EVERY_HOST = auto()
    """The request goes to each host, selected or not."""
    BY_TARGET = auto()
    """The request goes to the hosts that the value of its `target_field` means."""
    LAST_CHANGE = auto()
    """The request goes to the hosts on which this client made its last change."""


class Message(Struct, frozen=True, tag=True):
    """A Message is a request or a reply."""

    def or_raise(self) -> Self:
        """Returns the message itself, unless it reports a failure."""
        return self


class Request(Message, frozen=True):
    """A Request is a message from a client to a host.

    Its class declares how it is handled on the way. Each default is the safe answer, so a request that declares nothing
    is refused under `--read-only`, goes to one host at most, starts no daemon and times out.
    """

    is_control: ClassVar[bool] = True
    """A control can change something: an order, a file or a process."""
    route: ClassVar[Route] = Route.ONE_HOST
    target_field: ClassVar[str] = ""
    """With `Route.BY_TARGET`, this names the field that holds the target. A dot leads into a nested struct."""
    is_undoable: ClassVar[bool] = False
    """An undoable request may record a change. Its reply says whether it did, in `TextReply.change_id`."""
    is_ordered: ClassVar[bool] = False
    """Ordered requests reach a host one at a time, in the order in which they were asked."""
    starts_daemon: ClassVar[bool] = False
    """The host starts its daemon for such a request, even if the operator had stopped it."""
    may_take_long: ClassVar[bool] = False
    """The client waits for the reply to such a request without a time limit."""
    is_streamed: ClassVar[bool] = False
    """A streamed request gets many replies, and any other gets one."""
    reconnects: ClassVar[bool] = False
    """Such a request dials a host whose link is down. Any other fails at once, so that it cannot take effect late."""

    def routing_target(self) -> str:
        target: str = operator.attrgetter(self.target_field)(self)
        return target

    def with_target(self, target: str) -> Self:
        return _with_field(self, self.target_field, target)

    def for_remote(self, host: str, clock_offset: float) -> Self:
        """Returns the request as it is sent to a remote host, whose clock is `clock_offset` seconds ahead of ours."""
        return self


def _with_field(struct: _S, path: str, value: object) -> _S:
    name, _, rest = path.partition(".")
    if rest:
        value = _with_field(getattr(struct, name), rest, value)
    return replace(struct, **{name: value})


# The requests of this section are answered by the daemon.


class Hello(Request, frozen=True):
    """A Hello asks the daemon to identify itself. The screen also sends one to bring back hosts that are down."""

    is_control = False
    route = Route.EVERY_HOST
    starts_daemon = True
    reconnects = True


class Watch(Request, frozen=True):
    """A Watch asks for updates of the view until the client hangs up. With `history`, ended swarms are included."""

    history: bool = False
    takes_prompts: bool = False
    """The client is a screen at which the operator answers prompts, so those that need one may wait for it."""

    is_control = False
    is_streamed = True
    reconnects = True


class Look(Request, frozen=True):
    """A Look asks for the whole view once, after its logs have been read. With `at`, the view is of that time."""

    history: bool = False
    at: float | None = None
    in_memory: bool = False
    """The daemon opens no older swarm for this, since the caller takes those from the index."""

    is_control = False
    route = Route.EVERY_HOST
    may_take_long = True

    def for_remote(self, host: str, clock_offset: float) -> Self:
        return self if self.at is None else replace(self, at=self.at + clock_offset)


class Locate(Request, frozen=True):
    """A Locate asks whether a host has a thread. It fails with `UnknownTarget` if the host does not."""

    target: str

    is_control = False


class Describe(Request, frozen=True):
    """A Describe asks for the details of one thread. The screen sends it unprompted, so it starts no daemon."""

    thread: str

    is_control = False
    route = Route.BY_TARGET
    target_field = "thread"


class FindLogs(Request, frozen=True):
    """A FindLogs asks which logs hold a thread's transcript. The daemon reads none of them for it."""

    thread: str

    is_control = False


class Examine(Request, frozen=True):
    """An Examine asks for a review of a target's work. With `alone`, the thread's descendants are left out."""

    target: str
    alone: bool = False

    is_control = False
    route = Route.BY_TARGET
    target_field = "target"
    starts_daemon = True


class ListOrders(Request, frozen=True):
    """A ListOrders asks for the standing orders and rules."""

    is_control = False
    route = Route.SELECTED_HOSTS


class Give(Request, frozen=True):
    """A Give places, changes or lifts an order."""

    intent: Intent

    route = Route.BY_TARGET
    target_field = "intent.target"
    is_undoable = True
    is_ordered = True
    starts_daemon = True


class Answer(Request, frozen=True):
    """An Answer replies to the question that a thread is asking. `ref` names the question that the operator saw."""

    thread: str
    answers: list[str]
    ref: str | None = None
    reason: str = ""

    route = Route.BY_TARGET
    target_field = "thread"
    starts_daemon = True


class ShowQuestion(Request, frozen=True):
    """A ShowQuestion asks for the whole of the question that a thread is asking."""

    thread: str

    is_control = False
    route = Route.BY_TARGET
    target_field = "thread"
    starts_daemon = True


class LeaveToPane(Request, frozen=True):
    """A LeaveToPane lets go of the hooks that keep a dialog out of a thread's own pane."""

    thread: str

    route = Route.BY_TARGET
    target_field = "thread"


class Tell(Request, frozen=True):
    """A Tell sends a text to each live thread in a target. With `alone`, the thread's descendants are left out."""

    target: str
    text: str
    alone: bool = False

    route = Route.BY_TARGET
    target_field = "target"
    is_ordered = True
    starts_daemon = True


class Undo(Request, frozen=True):
    """An Undo takes back the change with the given id. With no id, it takes back the host's newest change."""

    change_id: str = ""

    route = Route.LAST_CHANGE
    is_ordered = True
    starts_daemon = True


class Preview(Request, frozen=True):
    """A Preview asks what an action would affect, so that the operator can confirm it."""

    action: Action
    target: str = ""
    file: str = ""
    folder: str = ""

    is_control = False
    route = Route.BY_TARGET
    target_field = "target"
    starts_daemon = True


class Perform(Request, frozen=True):
    """A Perform carries out an action. A kill lapses after `seconds`, and tells the parents `reason`, if given."""

    action: Action
    target: str = ""
    seconds: float | None = None
    file: str = ""
    """An accept or a revert is of this one file."""
    force: bool = False
    """A revert goes ahead even where tower cannot tell whose change it takes out."""
    reason: str = ""
    folder: str = ""
    """A relative `file` was typed in this folder, which may be on another machine."""

    route = Route.BY_TARGET
    target_field = "target"
    is_undoable = True
    starts_daemon = True


class Dismiss(Request, frozen=True):
    """A Dismiss takes the finished turns of the target's open sessions out of what needs the operator."""

    target: str

    route = Route.BY_TARGET
    target_field = "target"
    starts_daemon = True


class Poll(Request, frozen=True):
    """A Poll asks whether a target has ended or needs a person. Before the first, the host reads all that is new."""

    target: str
    is_first: bool = False

    is_control = False
    route = Route.BY_TARGET
    target_field = "target"


class Rehook(Request, frozen=True):
    """A Rehook tells the daemon that another process has installed or removed hooks."""


class Flush(Request, frozen=True):
    """A Flush asks the daemon to write all that has happened so far to the recordings."""

    is_control = False
    may_take_long = True


# The requests of this section never reach a daemon. `LocalHost` or the bridge answers them.


class Visit(Request, frozen=True):
    """A Visit switches to the tmux pane of a process. A remote host, named in `host`, only says where the pane is."""

    thread: str
    pid: int
    folder: str
    host: str = ""
    client: int | None = None
    """If the process is a shared server, this one is likely to show the session."""
    title: str = ""

    is_control = False
    route = Route.BY_TARGET
    target_field = "thread"

    def for_remote(self, host: str, clock_offset: float) -> Self:
        return replace(self, host=host)


class Read(Request, frozen=True):
    """A Read asks for the excerpt of a thread's transcript that ends at a position, or begins there if `forward`.

    Without a position it asks for the end, or the start. If the log has been rewritten, the excerpt is its new start.
    """

    thread: str
    position: int | None = None
    forward: bool = False
    until: float | None = None
    """In place of a position, this asks for the excerpt around a moment on the host's own clock."""
    query: str = ""
    """Pages without these words are passed over. If that takes long, the last such page comes back."""
    wanted: int = 1
    """The excerpt takes in further pages until it has this many entries, unless that takes long."""

    is_control = False
    route = Route.BY_TARGET
    target_field = "thread"
    may_take_long = True


class ExaminePast(Request, frozen=True):
    """An ExaminePast asks for a review of a subtree as it was at a moment on the host's own clock."""

    target: str
    until: float

    is_control = False
    may_take_long = True


class ListSwarms(Request, frozen=True):
    """A ListSwarms asks for the past swarms. A new list follows each time that more of them are known."""

    is_control = False
    is_streamed = True


class ListExpenses(Request, frozen=True):
    """A ListExpenses asks what was spent from `since` up to but not including `until`."""

    since: float | None = None
    until: float | None = None

    is_control = False
    is_streamed = True


class Search(Request, frozen=True):
    """A Search asks for at most `limit` places in the logs that hold all the words of a text."""

    text: str
    limit: int

    is_control = False
    is_streamed = True


class Recall(Request, frozen=True):
    """A Recall asks a remote host for the recording of a swarm."""

    target: str

    is_control = False
    may_take_long = True


class Ping(Request, frozen=True):
    """A Ping asks a remote host for its time, which also shows that the link is alive."""

    is_control = False


class Run(Request, frozen=True):
    """A Run executes a tower command line on a remote host. `host` is the name that its output gives that machine."""

    host: str
    words: list[str]
    stdin: str = ""
    """If there is any, this is all of the command's standard input."""

    is_streamed = True


class Typed(Request, frozen=True):
    """A Typed carries standard input to the command of a `Run`. Empty text ends that input."""

    text: str


# The rest are replies.


class Welcome(Message, frozen=True):
    """A Welcome identifies a daemon. It lists the log folders that the daemon reads, and any warning from its start."""

    pid: int
    folders: tuple[str, ...]
    warning: str
    protocol: int | None = None
    """This is the daemon's own protocol, which may be newer than the client's. Daemons before protocol 4 omit it."""


class Update(Message, frozen=True):
    """An Update is the difference between a view and the one before it. The first of a stream holds the whole view."""

    at: float
    rows: list[Row]
    gone: list[str]
    overview: Overview | None

    @classmethod
    def between(cls, old: View | None, new: View) -> "Update":
        before = old.rows if old else {}
        names = differing(before, new.rows)
        return cls(
            new.at,
            [new.rows[name] for name in names if name in new.rows and before.get(name) != new.rows[name]],
            [name for name in names if name not in new.rows],
            None if old and old.overview == new.overview else new.overview,
        )

    def onto(self, old: View | None) -> View:
        """Returns the view that results from applying this update to the old one."""
        if old and not (self.rows or self.gone):
            return View(self.at, old.rows, self.overview or old.overview)
        before = old.rows if old else {}
        changed = {row.id: row for row in self.rows}
        rows = Rows(before, before, [*changed, *self.gone])
        rows.update(changed)
        for thread in self.gone:
            del rows[thread]
        return View(self.at, rows, self.overview or (old.overview if old else Overview()))


class Described(Message, frozen=True):
    """A Described holds the details of one thread."""

    detail: Detail


class LogPlace(Struct, frozen=True):
    """A LogPlace says where one log is, with all that its runtime needs to open it."""

    runtime: str
    path: str
    key: str
    about: ThreadDescribed
    swarm: str
    framed: bool


class LogsFound(Message, frozen=True):
    """A LogsFound gives a thread's whole id, and the logs that hold its transcript, oldest first."""

    thread: str
    logs: list[LogPlace]
    messages: list[AgentMessage]


class Transcribed(Message, frozen=True):
    """A Transcribed holds an excerpt of a thread's transcript. Its times are those of the host's own clock."""

    thread: str
    excerpt: Excerpt
    notice: str = ""
    """If there is no log to read, this says so, and the excerpt holds all that the recording has."""
    messages: list[AgentMessage] = []
    """These are all the messages that were sent to the thread, as they stand now."""


class QuestionShown(Message, frozen=True):
    """A QuestionShown holds a thread's entry in the inbox, or None if the thread asks nothing."""

    entry: InboxEntry | None


class Reviewed(Message, frozen=True):
    """A Reviewed holds the review of a target's work."""

    review: Review
    missed: list[str] = []
    """Each entry names a host that is missing from the review, and says why."""


class Orders(Message, frozen=True):
    """An Orders lists the standing orders and rules. They are enforced only while a daemon runs."""

    standing: list[OrderStatus]
    enforced: bool = True
    missed: list[str] = []
    """Each entry names a host that is missing from the list, and says why."""


class TextReply(Message, frozen=True, tag="Said"):
    """A TextReply is a reply in prose, for the operator. The screen shows a `grave` one in a dialog.

    It keeps its earlier tag, because a daemon of an earlier release answers `Flush` with it during an upgrade.
    """

    lines: list[str]
    grave: bool = False
    diff: str = ""
    change_id: str = ""
    """This names the undoable change that the host recorded. It is empty if the request recorded none."""


class Outlook(Message, frozen=True):
    """An Outlook lists the threads of a target that need a person, and counts those that may yet do something."""

    needs: list[Need]
    unfinished: int


class Delegated(Message, frozen=True):
    """A Delegated tells the daemon's client to carry out a request itself, by running tower with these words."""

    words: list[str]


class Visited(Message, frozen=True):
    """A Visited says in words where a process's tmux pane is."""

    words: str
    is_covered: bool = False
    """This is true if tower runs in a tmux popup, which hides the pane until tower exits."""


class Listed(Message, frozen=True):
    """A Listed holds a summary of each past swarm of a host."""

    swarms: list[Summary]
    progress: float | None = None
    """While logs are still being read, this says how far that has come, from 0 to 1. A fuller reply follows."""


class Expenses(Message, frozen=True):
    """An Expenses lists what a host has spent. `progress` is as in `Listed`."""

    expenses: list[Expense]
    progress: float | None = None


class Found(Message, frozen=True):
    """A Found holds the hits of a search, newest first, and counts the matches beyond its limit."""

    hits: list[Hit]
    more: int = 0
    progress: float | None = None


class Recorded(Message, frozen=True):
    """A Recorded holds the recording of a swarm, in the format of an export."""

    data: bytes


class Pong(Message, frozen=True):
    """A Pong gives the time on a remote host's clock."""

    at: float


class Printed(Message, frozen=True):
    """A Printed is a piece of the standard output or standard error of the command of a `Run`."""

    text: str
    is_error: bool


class Exited(Message, frozen=True):
    """An Exited gives the exit status of the command of a `Run`."""

    status: int


class Failed(Message, frozen=True):
    """A Failed carries a `TowerError` across a connection, so that the client can raise it again."""

    reason: str
    is_report: bool = False
    is_unknown_target: bool = False

    @classmethod
    def of(cls, error: TowerError) -> "Failed":
        return cls(harmless(str(error)), error.is_report, isinstance(error, UnknownTarget))

    def or_raise(self) -> NoReturn:
        if self.is_unknown_target:
            raise UnknownTarget(self.reason, self.is_report)
        raise TowerError(self.reason, self.is_report)


Reply = (
    Welcome | Update | Described | Reviewed | Orders | TextReply | Visited | Listed | Recorded | Pong | Printed | Exited
    | LogsFound | Transcribed | QuestionShown | Outlook
    | Expenses | Found | Delegated | Failed
)  # fmt: skip

# The decoder takes the union of all the request classes above, so a new one needs no entry in a list.
REQUEST: msgspec.json.Decoder[Request] = msgspec.json.Decoder(reduce(operator.or_, Request.__subclasses__()))
REPLY: msgspec.json.Decoder[Reply] = msgspec.json.Decoder(Reply)


def encode(message: Message) -> bytes:
    return msgspec.json.encode(message) + b"\n"
