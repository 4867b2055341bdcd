"""The keys as the user has them, and how each screen lays them out in its footer and its help."""

from itertools import zip_longest
from typing import NamedTuple

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text
from textual.binding import Binding, BindingType

from tower import keymap
from tower.keymap import Action, Remapped
from tower.ui.theme.styles import ink

_SPELLED = {",": "comma", "esc": "escape"}
# With priority a key is handled before the next is routed, so letters typed right after `/` reach the prompt.
BINDINGS: list[BindingType] = [
    *(
        Binding(_SPELLED.get(key, key), f"press({key!r})", priority=key in keymap.FREE)
        for key in (*keymap.FREE, "enter", "esc")
    ),
    Binding("ctrl+c", "app.quit", priority=True),
]
"""Textual binds keys to a class, so every key is bound, and the screen looks up what it means."""

_actions: dict[str, dict[str, Action]] = {}


def assign(remapped: Remapped, read_only: bool) -> None:
    for screen in keymap.SCREENS:
        _actions[screen] = {a.name: a for a in keymap.actions(screen, remapped) if not (read_only and a.is_control)}


def is_read_only() -> bool:
    return "pause" not in _actions["live"]


def shown(name: str, screen: str = "live") -> str:
    """Empty if the action has no key, or is not on offer."""
    return action.keys[0] if (action := _actions[screen].get(name)) and action.keys else ""


def hint(name: str, words: str) -> str:
    """`words` with the live screen's key in the place of {}, or nothing if there is no such key."""
    return words.replace("{}", key) if (key := shown(name)) else ""


class Keymap(NamedTuple):
    """An entry is the names of some actions, and after a colon any words that stand for them all."""

    screen: str
    footer_entries: tuple[str, ...]
    columns: tuple[tuple[str, ...], tuple[str, ...]]
    filters: str
    """What a filter can name."""
    notes: str

    @property
    def actions(self) -> list[Action]:
        return list(_actions[self.screen].values())

    def action(self, key: str) -> Action | None:
        return next((action for action in self.actions if key in action.keys), None)

    def _pairs(self, entries: tuple[str, ...]) -> list[tuple[str, str]]:
        pairs = []
        for names, _, words in (entry.partition(": ") for entry in entries):
            if bound := [name for name in names.split() if shown(name, self.screen)]:
                if words and bound == names.split():
                    pairs.append((" ".join(shown(name, self.screen) for name in bound), words))
                else:
                    pairs += [(shown(name, self.screen), _actions[self.screen][name].words) for name in bound]
        return pairs

    @property
    def footer(self) -> list[tuple[str, str]]:
        return self._pairs(self.footer_entries)

    def help_page(self) -> RenderableType:
        columns = [pairs for column in self.columns if (pairs := self._pairs(column))]
        table = Table.grid(padding=(0, 1))
        for _ in columns:
            table.add_column(style=ink("accent", True), justify="right", no_wrap=True)
            table.add_column()
        for row in zip_longest(*columns, fillvalue=("", "")):
            table.add_row(*(Text(text) for pair in row for text in pair))
        return Group(table, Text(), Text(self.notes, ink("faint")))


_MOVE = "down up top bottom: down, up, top, bottom"
_FOLD = "fold unfold: fold, unfold"
_LAST = "theme", "palette", "help", "quit"
_THREADS = "name, state, model or file"

LIVE = Keymap(
    "live",
    (
        "pause: pause", "slower faster: throttle", "serialize: serial", "kill: kill", "waves: waves", "budget: budget",
        "undo: undo", "pane: pane", "review: diff", "files: files", "replay: replay", "filter: filter",
        "orders: orders", "sort: sort", "older: older", "quit: quit", "help: help",
    ),
    (
        (
            "pause pause_all: pause or resume: subtree, all", "slower faster unthrottle: throttle: fewer, more, off",
            "auto", "serialize", "kill", "waves", "budget", "tools", "protect",
            "conflict_protect conflict_serialize conflict_merge: conflict: protect, serial, merge",
            "undo", "process", "answer", "order", "mark", "attach",
        ),
        (
            _MOVE, _FOLD, "next_alert", "pane", "detail", "review", "files orders hosts: files, orders, hosts",
            "replay rewind: replay a past swarm, rewind", "filter", "sort", "older", "reconnect", *_LAST,
        ),
    ),
    _THREADS,
    """\
Figures are sums over each subtree. ? is unknown, !1 a write conflict.
GATE: open (no order of its own), watch (no control), 2/3 (slots in use).
Holds outlast a crash of the daemon, but not `tower daemon stop`.""",
)  # fmt: skip

REPLAY = Keymap(
    "replay",
    (
        "play: play", "seek_back seek_on: seek", "next_mark: mark", "lanes: lanes", "back: back",
        "play_slower play_faster: speed", "step_back step_on: step", "idle: idle", "files: files", "orders: orders",
        "filter: filter", "sort: sort", "quit: quit", "help: help",
    ),
    (
        (
            "play", "seek_back seek_on: seek back, on; or click", "leap_back leap_on: seek by a tenth",
            "start end: the start, the end", "next_mark last_mark: next mark, the one before", "lanes",
            "play_slower play_faster: slower, faster: 0.5x to 1000x", "step_back step_on: one event back, on", "idle",
            "back: back",
        ),
        (_MOVE, _FOLD, "detail", "files", "orders", "filter", "sort", *_LAST),
    ),
    _THREADS,
    "This is the past. No key here can reach an agent.",
)  # fmt: skip

SWARMS = Keymap(
    "swarms",
    ("open: replay", "filter: filter", "sort: sort", "back: back", "quit: quit", "help: help"),
    (("open", _MOVE, "filter", "sort", "back: back"), _LAST),
    "project, folder, runtime or date",
    "Every swarm that has a log or a recording is here.",
)
