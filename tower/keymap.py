"""This table names every action of the screens, with its default keys.

The bindings, the footer, the help and the palette are built from it. It lies outside `ui/` because the config checks
the user's `[keys]` against it, and must do so without loading Textual.
"""

from collections.abc import Mapping, Sequence
from string import ascii_letters, digits, punctuation
from typing import NamedTuple

from tower.core.errors import TowerError
from tower.core.text import line, suggestion

Remapped = Mapping[str, tuple[str, ...]]
"""This holds the user's own keys, by the name of the action."""

# A terminal sends ctrl+h, i, j and m as backspace, tab and enter. ctrl+c and ctrl+q always quit.
_CTRL_KEYS = [f"ctrl+{letter}" for letter in "abdefgklnoprstuvwxyz"]
_FUNCTION_KEYS = [f"f{number}" for number in range(1, 13)]
_EDIT_KEYS = ["space", "backspace", "delete", "insert"]
_CURSOR_KEYS = ["up", "down", "left", "right", "home", "end", "pageup", "pagedown"]
ASSIGNABLE_KEYS = (*ascii_letters, *digits, *punctuation, *_EDIT_KEYS, *_CURSOR_KEYS, *_CTRL_KEYS, *_FUNCTION_KEYS)


class Action(NamedTuple):
    """An Action is something that the operator can do on a screen, by a key or from the palette."""

    name: str
    """The config's `[keys]` table uses this name, and a screen runs its method `action_<name>`."""
    keys: tuple[str, ...]
    """These are the default keys. Hints show the first."""
    description: str
    is_control: bool = True
    """A control can change something, so replay and `--read-only` leave it out. An action must opt out of that."""


# These work on every screen.
DOWN = Action("down", ("j", "down"), "a line down", is_control=False)
UP = Action("up", ("k", "up"), "a line up", is_control=False)
PAGE_DOWN = Action("page_down", ("pagedown", "ctrl+d"), "a page down", is_control=False)
PAGE_UP = Action("page_up", ("pageup", "ctrl+u"), "a page up", is_control=False)
TOP = Action("top", ("g", "home"), "to the top", is_control=False)
BOTTOM = Action("bottom", ("G", "end"), "to the bottom", is_control=False)
FILTER = Action("filter", ("/",), "filter; esc clears", is_control=False)
SORT = Action("sort", ("S",), "change the sort order", is_control=False)
BACK = Action("back", ("esc",), "clear the filter, or go back", is_control=False)
THEME = Action("theme", ("T",), "next theme", is_control=False)
PALETTE = Action("palette", ("ctrl+p",), "find an action by name", is_control=False)
HELP = Action("help", ("?",), "this help", is_control=False)
QUIT = Action("quit", ("q",), "quit; orders stay in force", is_control=False)
_COMMON_ACTIONS = (DOWN, UP, PAGE_DOWN, PAGE_UP, TOP, BOTTOM, FILTER, SORT, BACK, THEME, PALETTE, HELP, QUIT)

# These work on both screens that show a tree of threads.
FOLD = Action("fold", ("h", "left"), "fold, or go to the parent", is_control=False)
UNFOLD = Action("unfold", ("l", "right"), "unfold", is_control=False)
DETAIL = Action("detail", ("enter",), "read the thread, with details", is_control=False)
FILES = Action("files", ("f",), "files and conflicts", is_control=False)
ORDERS = Action("orders", ("O",), "standing orders", is_control=False)
TRANSCRIPT = Action("transcript", ("L",), "show or hide the transcript", is_control=False)
_TREE_ACTIONS = (FOLD, UNFOLD, DETAIL, FILES, ORDERS, TRANSCRIPT)

# These belong to the live screen.
PAUSE = Action("pause", ("p",), "pause or resume the subtree")
PAUSE_ALL = Action("pause_all", ("P",), "pause or resume everything")
SLOWER = Action("slower", ("-",), "fewer model requests at once")
FASTER = Action("faster", ("+", "="), "more model requests at once")
UNTHROTTLE = Action("unthrottle", ("0",), "lift the throttle")
AUTO = Action("auto", ("t",), "automatic throttle, on or off")
SERIALIZE = Action("serialize", ("s",), "one thread at a time, on or off")
KILL = Action("kill", ("x",), "kill; asks first")
TELL = Action("tell", ("m",), "send a message, or reply")
WAVES = Action("waves", ("w",), "start children in waves")
BUDGET = Action("budget", ("b",), "set or raise a budget")
TOOLS = Action("tools", ("c",), "limit a class of tool calls")
PROTECT = Action("protect", ("e",), "refuse writes that lose work")
CONFLICT_PROTECT = Action("conflict_protect", ("1",), "protect the threads in a conflict")
CONFLICT_SERIALIZE = Action("conflict_serialize", ("2",), "serialize the threads in a conflict")
CONFLICT_MERGE = Action("conflict_merge", ("3",), "merge lost lines back")
UNDO = Action("undo", ("u",), "undo the last order or repair")
PROCESS = Action("process", ("z",), "freeze or end the process")
ANSWER = Action("answer", ("y",), "answer, approve, start a wave")
ORDER = Action("order", (":",), "type an order")
ATTACH = Action("attach", ("A",), "attach or detach")
DISMISS = Action("dismiss_turn", ("i",), "dismiss a finished turn")
MARK = Action("mark", ("space",), "mark threads to act on several")
NEXT_ALERT = Action("next_alert", ("n",), "go to the next alert", is_control=False)
PANE = Action("pane", ("o",), "go to the agent's tmux pane", is_control=False)
REVIEW = Action("review", ("d",), "review: diff, tests, verdict", is_control=False)
REPLAY = Action("replay", ("r",), "replay a past swarm", is_control=False)
SPEND = Action("spend", ("$",), "spend by day, project, model", is_control=False)
REWIND = Action("rewind", ("[",), "rewind this swarm", is_control=False)
HOSTS = Action("hosts", ("H",), "hosts and their connections", is_control=False)
OLDER = Action("older", ("a",), "show or hide older swarms", is_control=False)
RECONNECT = Action("reconnect", ("R",), "start the daemon, reconnect", is_control=False)
DEMO = Action("demo", ("D",), "start the demo from the empty screen", is_control=False)
LIVE_ACTIONS = (
    PAUSE, PAUSE_ALL, SLOWER, FASTER, UNTHROTTLE, AUTO, SERIALIZE, KILL, WAVES, BUDGET, TOOLS, PROTECT,
    CONFLICT_PROTECT, CONFLICT_SERIALIZE, CONFLICT_MERGE, UNDO, PROCESS, ANSWER, ORDER, ATTACH, MARK,
    NEXT_ALERT, PANE, REVIEW, REPLAY, SPEND, REWIND, HOSTS, OLDER, RECONNECT, DEMO,
    DISMISS, TELL,
    *_TREE_ACTIONS, *_COMMON_ACTIONS,
)  # fmt: skip

# These belong to the replay screen.
PLAY = Action("play", ("space",), "play or pause", is_control=False)
SEEK_BACK = Action("seek_back", ("[",), "seek back", is_control=False)
SEEK_ON = Action("seek_on", ("]",), "seek forward", is_control=False)
LEAP_BACK = Action("leap_back", ("{",), "seek back by a tenth", is_control=False)
LEAP_ON = Action("leap_on", ("}",), "seek forward by a tenth", is_control=False)
START = Action("start", ("0",), "to the start", is_control=False)
END = Action("end", ("$",), "to the end", is_control=False)
NEXT_MARK = Action("next_mark", ("n",), "next mark", is_control=False)
LAST_MARK = Action("last_mark", ("N",), "previous mark", is_control=False)
LANES = Action("lanes", ("v",), "show lanes or columns", is_control=False)
PLAY_SLOWER = Action("play_slower", ("<",), "play slower", is_control=False)
PLAY_FASTER = Action("play_faster", (">",), "play faster", is_control=False)
STEP_BACK = Action("step_back", (",",), "one event back", is_control=False)
STEP_ON = Action("step_on", (".",), "one event forward", is_control=False)
IDLE = Action("idle", ("i",), "skip idle time, on or off", is_control=False)
REPLAY_ACTIONS = (
    PLAY, SEEK_BACK, SEEK_ON, LEAP_BACK, LEAP_ON, START, END, NEXT_MARK, LAST_MARK, LANES, PLAY_SLOWER, PLAY_FASTER,
    STEP_BACK, STEP_ON, IDLE, REVIEW,
    *_TREE_ACTIONS, *_COMMON_ACTIONS,
)  # fmt: skip

# These belong to the screen of one thread's transcript. Opened from the live screen, it has some of that one's too.
NEXT_MATCH = Action("next_match", ("n",), "next match", is_control=False)
LAST_MATCH = Action("last_match", ("N",), "previous match", is_control=False)
TOGGLE_FOLD = Action("toggle_fold", ("space",), "fold or unfold the entry", is_control=False)
UNFOLD_ALL = Action("unfold_all", ("E",), "unfold every entry, or stop", is_control=False)
COPY = Action("copy", ("c",), "copy the entry", is_control=False)
PAGER = Action("pager", ("v",), "open it all in $PAGER", is_control=False)
READ_ACTIONS = (NEXT_MATCH, LAST_MATCH, FOLD, UNFOLD, TOGGLE_FOLD, UNFOLD_ALL, COPY, PAGER, DETAIL, *_COMMON_ACTIONS)
LIVE_READ_ACTIONS = (TELL, ANSWER, PANE, REVIEW, *READ_ACTIONS)

# These belong to the review screen.
ACCEPT = Action("accept", ("a",), "accept the thread, or this file")
REVERT = Action("revert", ("r",), "revert the thread, or this file")
EDIT = Action("edit", ("e",), "open the file in $EDITOR")
REVIEW_ACTIONS = (ACCEPT, REVERT, EDIT, TELL, CONFLICT_MERGE, UNDO, FOLD, UNFOLD, *_COMMON_ACTIONS)

# This belongs to the list of past swarms.
OPEN = Action("open", ("enter",), "replay the swarm", is_control=False)
SWARM_LIST_ACTIONS = (OPEN, NEXT_MATCH, LAST_MATCH, *_COMMON_ACTIONS)

# This belongs to the spend screen.
TABLES = Action("tables", ("enter",), "every project and model", is_control=False)
SPEND_ACTIONS = (TABLES, *_COMMON_ACTIONS)

_ACTIONS_BY_SCREEN = (
    LIVE_ACTIONS,
    REPLAY_ACTIONS,
    LIVE_READ_ACTIONS,
    REVIEW_ACTIONS,
    SWARM_LIST_ACTIONS,
    SPEND_ACTIONS,
)
_ACTIONS_BY_NAME = {action.name: action for actions in _ACTIONS_BY_SCREEN for action in actions}
REMAPPABLE = {name: action for name, action in _ACTIONS_BY_NAME.items() if action not in (DETAIL, OPEN, TABLES, BACK)}

_ORIGINAL_ACTIONS = frozenset({
    "down", "up", "page_down", "page_up", "top", "bottom", "filter", "sort", "theme", "palette", "help", "quit",
    "fold", "unfold", "files", "orders", "pause", "pause_all", "slower", "faster", "unthrottle", "auto", "serialize",
    "kill", "waves", "budget", "tools", "protect", "conflict_protect", "conflict_serialize", "conflict_merge", "undo",
    "process", "answer", "order", "attach", "mark", "next_alert", "pane", "review", "replay", "rewind", "hosts",
    "older", "reconnect", "demo", "play", "seek_back", "seek_on", "leap_back", "leap_on", "start", "end", "next_mark",
    "last_mark", "lanes", "play_slower", "play_faster", "step_back", "step_on", "idle",
})  # fmt: skip
"""These actions are as old as the `[keys]` table, so to take one of their keys is a mistake. Never add to this set.

Any later action gives up a default key that the user has bound, since that config may be older than the action.
"""


def is_control(name: str) -> bool:
    """Says whether the action of this name can change something. One that the table does not know is a control."""
    action = _ACTIONS_BY_NAME.get(name)
    return action is None or action.is_control


def keys_of(action: Action, remapped: Remapped) -> tuple[str, ...]:
    """Returns the user's keys for the action, or else its default keys."""
    return remapped.get(action.name, action.keys)


def remappable(name: str) -> str:
    """Returns a name from the config's `[keys]` table, or raises if no action that can be given a key has it."""
    if name not in REMAPPABLE:
        raise TowerError("unknown action" + (suggestion(name, REMAPPABLE) or "; `tower config` lists them"))
    return name


def checked(wanted: Mapping[str, Sequence[str]]) -> Remapped:
    """Validates the config's `[keys]` table, and returns the keys of every action that it changes."""
    for name, keys in wanted.items():
        for key in keys:
            if key not in ASSIGNABLE_KEYS:
                raise TowerError(f'{name}: {line(key, 60)!r} cannot be assigned: write it like "p", "f5" or "ctrl+x"')
    remapped = {name: tuple(dict.fromkeys(keys)) for name, keys in wanted.items()}
    remapped |= _remaining_defaults(remapped)
    for actions in _ACTIONS_BY_SCREEN:
        _refuse_shared_keys(actions, remapped)
    return remapped


def _remaining_defaults(own: Remapped) -> dict[str, tuple[str, ...]]:
    """Returns the keys that are left to each later action which loses a default key to the user's own."""
    remaining: dict[str, tuple[str, ...]] = {}
    for actions in _ACTIONS_BY_SCREEN:
        taken = {key for action in actions for key in own.get(action.name, ())}
        for action in actions:
            if action.name in own or action.name in _ORIGINAL_ACTIONS or taken.isdisjoint(action.keys):
                continue
            remaining[action.name] = tuple(key for key in keys_of(action, remaining) if key not in taken)
    return remaining


def _refuse_shared_keys(actions: Sequence[Action], remapped: Remapped) -> None:
    """Refuses a key that two actions of one screen share, since the one that the user did not mean could be a kill."""
    owners: dict[str, str] = {}
    for action in actions:
        for key in keys_of(action, remapped):
            if key in owners:
                raise TowerError(
                    f"{key!r} is both {owners[key]} and {action.name}: give one of them another key, or []"
                )
            owners[key] = action.name
