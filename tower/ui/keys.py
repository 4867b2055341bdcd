"""Every key of the main screen, once: the bindings, the footer and the help all come from here."""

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


CONTROL = (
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
SEE = (
    Key("j k", "down, up; g G top, bottom"),
    Key("h l", "fold, unfold"),
    Key("space", "mark; keys act on all marks"),
    Key("n", "next that needs you", "n", "next_alert"),
    Key("enter", "all about the thread", "enter", "detail"),
    Key("d", "review: diff, tests, verdict", "d", "control('review')", "diff"),
    Key("f", "files and conflicts", "f", "files", "files"),
    Key("O", "standing orders", "O", "orders", "orders"),
    Key("/", "filter; esc clears", "slash", "prompt('/')", "filter"),
    Key("S", "sort", "S", "sort", "sort"),
    Key("a", "older swarms too", "a", "history", "older"),
    Key("A", "attach or detach", "A", "control('hooks')"),
    Key("R", "start a stopped daemon", "R", "control('restart')"),
    Key("q", "quit; orders go on standing", "q,ctrl+c", "app.quit", "quit"),
    Key("?", "this help", "question_mark", "help", "help"),
)

# With priority a key is handled before the next is routed, so letters typed right after `/` reach the prompt.
BINDINGS: list[BindingType] = [
    *(Binding(key.binding, key.action, priority=key.binding != "enter") for key in (*CONTROL, *SEE) if key.binding),
    Binding("escape", "clear"),
    Binding("D", "demo"),
]
FOOTER = [(key.shown, key.hint) for key in (*CONTROL, *SEE) if key.hint]

_NOTES = """\
Figures are sums over each subtree. ? is unknown, !1 a write conflict.
GATE: open (no order of its own), watch (no control), 2/3 (slots in use).
If the daemon crashes, a hook restarts it and holds go on. If that fails,
or after `tower daemon stop`, agents run free."""


def help_page() -> RenderableType:
    table = Table.grid(padding=(0, 1))
    for _ in range(2):
        table.add_column(style=ink("accent", True), justify="right")
        table.add_column(min_width=29)
    for pair in zip([key for key in CONTROL if key.help], SEE, strict=True):
        table.add_row(*(Text(text) for key in pair for text in (key.shown, key.help)))
    return Group(table, Text(), Text(_NOTES, ink("faint")))
