"""Every key of each screen, once: the bindings, the footer and the help all come from here."""

from itertools import zip_longest
from typing import NamedTuple

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text
from textual.binding import Binding, BindingType

from tower.ui.theme import ink


class Key(NamedTuple):
    shown: str
    help: str
    """Empty if another key's line covers it."""
    binding: str = ""
    """Empty for keys that the tree pane binds itself."""
    action: str = ""
    hint: str = ""
    """Its word in the footer."""


class Keymap:
    def __init__(self, left: tuple[Key, ...], right: tuple[Key, ...], filters: str, notes: str) -> None:
        """`left` and `right` are the columns of the help, and `filters` says what a filter can name."""
        self._columns, self.filters, self._notes = (left, right), filters, notes
        keys = (*left, *right)
        self.footer = [(key.shown, key.hint) for key in keys if key.hint]
        # With priority a key is handled before the next is routed, so letters typed right after `/` reach the prompt.
        self.bindings: list[BindingType] = [
            Binding(key.binding, key.action, priority=key.binding not in ("enter", "escape"))
            for key in keys
            if key.binding
        ]

    def help_page(self) -> RenderableType:
        table = Table.grid(padding=(0, 1))
        for _ in self._columns:
            table.add_column(style=ink("accent", True), justify="right")
            table.add_column(min_width=29)
        for pair in zip_longest(*([key for key in column if key.help] for column in self._columns)):
            table.add_row(*(Text(text) for key in pair for text in ((key.shown, key.help) if key else ("", ""))))
        return Group(table, Text(), Text(self._notes, ink("faint")))


_MOVE = Key("j k", "down, up; g G top, bottom")
_FOLD = Key("h l", "fold, unfold")
_DETAIL = Key("enter", "all about the thread", "enter", "detail")
_FILES = Key("f", "files and conflicts", "f", "files", "files")
_ORDERS = Key("O", "standing orders", "O", "orders", "orders")
_FILTER = Key("/", "filter; esc clears", "slash", "prompt('/')", "filter")
_SORT = Key("S", "sort", "S", "sort", "sort")
_BACK = Key("esc", "back", "escape", "clear", "back")
_QUIT = Key("q", "quit; orders go on standing", "q,ctrl+c", "app.quit", "quit")
_HELP = Key("?", "this help", "question_mark", "help", "help")
_THREADS = "name, state, model or file"

_CONTROL = (
    Key("p", "pause or resume; P everything", "p", "control('pause')", "pause"),
    Key("P", "", "P", "control('pause_all')"),
    Key("-", "fewer model requests at once", "minus", "control('throttle', -1)", "slower"),
    Key("+", "more at once; 0 for no limit", "plus,equals_sign", "control('throttle', 1)", "faster"),
    Key("0", "", "0", "control('throttle', 0)"),
    Key("t", "follow the provider's limit", "t", "control('auto')"),
    Key("s", "one thread at a time, or not", "s", "control('serialize')", "serial"),
    Key("x", "kill; asks first", "x", "control('kill')", "kill"),
    Key("w", "start children in waves", "w", "draft('waves')", "waves"),
    Key("b", "set or raise a budget", "b", "draft('budget')", "budget"),
    Key("c", "limit a class of tool calls", "c", "draft('tools')"),
    Key("e", "refuse writes that lose work", "e", "control('protect')"),
    Key("1 2 3", "conflict: protect, serial, merge", "1", "settle(1)"),
    Key("2", "", "2", "settle(2)"),
    Key("3", "", "3", "settle(3)"),
    Key("u", "undo the last order or repair", "u", "control('undo')", "undo"),
    Key("z", "freeze or end the process", "z", "control('process')"),
    Key("y", "answer, approve, start a wave", "y", "control('answer')"),
    Key(":", "type an order", "colon", "prompt(':')"),
)
_SEE = (
    _MOVE,
    _FOLD,
    Key("space", "mark; keys act on all marks"),
    Key("n", "next that needs you", "n", "next_alert"),
    _DETAIL,
    Key("d", "review: diff, tests, verdict", "d", "control('review')", "diff"),
    _FILES,
    Key("r", "replay a past swarm; [ rewinds", "r", "swarms", "replay"),
    Key("[", "", "left_square_bracket", "rewind"),
    _ORDERS._replace(help="standing orders; H hosts"),
    Key("H", "", "H", "hosts"),
    _FILTER,
    _SORT,
    Key("a", "older swarms too", "a", "history", "older"),
    Key("A", "attach, detach; R reconnect", "A", "control('hooks')"),
    Key("R", "", "R", "control('restart')"),
    Key("D", "", "D", "demo"),
    Key("esc", "", "escape", "clear"),
    _QUIT,
    _HELP,
)
LIVE = Keymap(
    _CONTROL,
    _SEE,
    _THREADS,
    """\
Figures are sums over each subtree. ? is unknown, !1 a write conflict.
GATE: open (no order of its own), watch (no control), 2/3 (slots in use).
If the daemon crashes, a hook restarts it and holds go on. If that fails,
or after `tower daemon stop`, agents run free.""",
)

_PLAY = (
    Key("space", "play or pause", "space", "toggle_play", "play"),
    Key("[ ]", "seek back, on; or click", "left_square_bracket", "seek(-0.02)", "seek"),
    Key("]", "", "right_square_bracket", "seek(0.02)"),
    Key("{ }", "seek by a tenth", "left_curly_bracket", "seek(-0.1)"),
    Key("}", "", "right_curly_bracket", "seek(0.1)"),
    Key("0 $", "the start, the end", "0", "seek(-1)"),
    Key("$", "", "dollar_sign", "seek(1)"),
    Key("n", "next mark; N the one before", "n", "next_mark(True)", "mark"),
    Key("N", "", "N", "next_mark(False)"),
    Key("v", "lanes, or the columns again", "v", "lanes", "lanes"),
    _BACK,
    Key("< >", "slower, faster: 0.5x to 1000x", "less_than_sign", "speed(-1)", "speed"),
    Key(">", "", "greater_than_sign", "speed(1)"),
    Key(", .", "one event back, on", "comma", "step(False)", "step"),
    Key(".", "", "full_stop", "step(True)"),
    Key("i", "skip idle time, or not", "i", "idle", "idle"),
)
REPLAY = Keymap(
    _PLAY,
    (_MOVE, _FOLD, _DETAIL, _FILES, _ORDERS, _FILTER, _SORT, _QUIT, _HELP),
    _THREADS,
    "This is the past. No key here can reach an agent.",
)

SWARMS = Keymap(
    (Key("enter", "replay it", "enter", "open", "replay"), _MOVE, _FILTER),
    (_SORT, _BACK, _QUIT, _HELP),
    "project, folder, runtime or date",
    "Every swarm that has a log or a recording is here.",
)
