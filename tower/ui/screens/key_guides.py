"""This module says which keys each screen lists in its footer and on its help page, and in what order."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import NamedTuple

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from tower import keymap as k
from tower.keymap import Action
from tower.ui.cells import KeyHint
from tower.ui.keys import ActiveKeys
from tower.ui.theme.styles import fg


class Labelled:
    """A Labelled entry lists the keys of one or more actions under one label, in place of their descriptions."""

    def __init__(self, label: str, *actions: Action) -> None:
        self.label = label
        self.actions = actions


_Entries = Sequence[Action | Labelled]


class KeyGuide(NamedTuple):
    """A KeyGuide is the content of one screen's footer and help page."""

    footer: _Entries
    help_columns: tuple[_Entries, _Entries]
    help_notes: str

    def footer_hints(self, keys: ActiveKeys) -> list[KeyHint]:
        return hints(self.footer, keys)

    def help_page(self, keys: ActiveKeys) -> RenderableType:
        columns = [listed for entries in self.help_columns if (listed := hints(entries, keys))]
        table = Table.grid(padding=(0, 1))
        for _ in columns:
            table.add_column(style=fg("accent", bold=True), justify="right", no_wrap=True)
            table.add_column()
        for row in zip_longest(*columns, fillvalue=("", "")):
            table.add_row(*(Text(text) for hint in row for text in hint))
        return Group(table, Text(), Text(self.help_notes, fg("faint")))


def hints(entries: _Entries, keys: ActiveKeys) -> list[KeyHint]:
    """Leaves out each action that has no key. A shared label would then mislead, so the rest are listed singly."""
    found = []
    for entry in entries:
        actions = entry.actions if isinstance(entry, Labelled) else (entry,)
        bound = [action for action in actions if keys.key(action)]
        if isinstance(entry, Labelled) and len(bound) == len(actions):
            found.append((" ".join(keys.key(action) for action in bound), entry.label))
        else:
            found += [(keys.key(action), action.description) for action in bound]
    return found


_MOVE = Labelled("down, up, top, bottom", k.DOWN, k.UP, k.TOP, k.BOTTOM)
_FOLD = Labelled("fold, unfold", k.FOLD, k.UNFOLD)
_BACK = Labelled("back", k.BACK)
_APP_ACTIONS = (k.THEME, k.PALETTE, k.HELP, k.QUIT)

LIVE = KeyGuide(
    # What can be done to the selection comes before these: see `footer.py`.
    footer=(
        Labelled("filter", k.FILTER),
        Labelled("undo", k.UNDO),
        Labelled("files", k.FILES),
        Labelled("replay", k.REPLAY),
        Labelled("spend", k.SPEND),
        Labelled("orders", k.ORDERS),
        Labelled("sort", k.SORT),
        Labelled("older", k.OLDER),
        Labelled("quit", k.QUIT),
        Labelled("help", k.HELP),
    ),
    help_columns=(
        (
            Labelled("pause or resume: subtree, all", k.PAUSE, k.PAUSE_ALL),
            Labelled("throttle: fewer, more, off", k.SLOWER, k.FASTER, k.UNTHROTTLE),
            k.AUTO,
            k.SERIALIZE,
            Labelled("kill, send a message", k.KILL, k.TELL),
            k.WAVES,
            k.BUDGET,
            k.TOOLS,
            k.PROTECT,
            Labelled("conflict: protect, serial, merge", k.CONFLICT_PROTECT, k.CONFLICT_SERIALIZE, k.CONFLICT_MERGE),
            k.UNDO,
            k.PROCESS,
            k.ANSWER,
            k.ORDER,
            k.MARK,
            k.ATTACH,
        ),
        (
            _MOVE,
            _FOLD,
            k.NEXT_ALERT,
            k.DISMISS,
            k.PANE,
            Labelled("read; transcript on or off", k.DETAIL, k.TRANSCRIPT),
            k.REVIEW,
            Labelled("files, orders, hosts", k.FILES, k.ORDERS, k.HOSTS),
            Labelled("past swarms, rewind, spend", k.REPLAY, k.REWIND, k.SPEND),
            Labelled("filter, sort; esc clears", k.FILTER, k.SORT),
            k.OLDER,
            k.RECONNECT,
            *_APP_ACTIONS,
        ),
    ),
    help_notes="""\
Figures are sums over each subtree. ? is unknown, !1 a write conflict.
GATE: watch (no control), 2/3 (slots in use), blank (no order of its own).
Holds outlast a crash of the daemon, but not `tower daemon stop`.""",
)

REPLAY = KeyGuide(
    footer=(
        Labelled("play", k.PLAY),
        Labelled("seek", k.SEEK_BACK, k.SEEK_ON),
        Labelled("mark", k.NEXT_MARK),
        Labelled("lanes", k.LANES),
        _BACK,
        Labelled("speed", k.PLAY_SLOWER, k.PLAY_FASTER),
        Labelled("step", k.STEP_BACK, k.STEP_ON),
        Labelled("idle", k.IDLE),
        Labelled("files", k.FILES),
        Labelled("orders", k.ORDERS),
        Labelled("filter", k.FILTER),
        Labelled("sort", k.SORT),
        Labelled("quit", k.QUIT),
        Labelled("help", k.HELP),
    ),
    help_columns=(
        (
            k.PLAY,
            Labelled("seek back, forward; or click", k.SEEK_BACK, k.SEEK_ON),
            Labelled("seek by a tenth", k.LEAP_BACK, k.LEAP_ON),
            Labelled("go to the start, the end", k.START, k.END),
            Labelled("next mark, previous mark", k.NEXT_MARK, k.LAST_MARK),
            k.LANES,
            Labelled("slower, faster: 0.5x to 1000x", k.PLAY_SLOWER, k.PLAY_FASTER),
            Labelled("one event back, forward", k.STEP_BACK, k.STEP_ON),
            k.IDLE,
            _BACK,
        ),
        (_MOVE, _FOLD, k.DETAIL, k.TRANSCRIPT, k.REVIEW, k.FILES, k.ORDERS, k.FILTER, k.SORT, *_APP_ACTIONS),
    ),
    help_notes="This is the past. No key here can reach an agent.",
)

_READ_FOOTER = (
    Labelled("details", k.DETAIL),
    Labelled("find", k.FILTER),
    Labelled("fold", k.TOGGLE_FOLD),
    _BACK,
    Labelled("follow", k.BOTTOM),
    Labelled("copy", k.COPY),
    Labelled("pager", k.PAGER),
    Labelled("match", k.NEXT_MATCH, k.LAST_MATCH),
    Labelled("unfold all", k.UNFOLD_ALL),
    Labelled("help", k.HELP),
)
_READ_HELP = (
    Labelled("down, up, start", k.DOWN, k.UP, k.TOP),
    Labelled("go to the end, and follow", k.BOTTOM),
    Labelled("find; esc clears", k.FILTER),
    Labelled("next match, previous match", k.NEXT_MATCH, k.LAST_MATCH),
    Labelled("fold, unfold, either", k.FOLD, k.UNFOLD, k.TOGGLE_FOLD),
    k.UNFOLD_ALL,
    k.COPY,
    k.PAGER,
)
_READ_APP_HELP = (
    Labelled("details of the thread", k.DETAIL),
    Labelled("back", k.BACK, k.QUIT),
    k.THEME,
    k.PALETTE,
    k.HELP,
)

READ = KeyGuide(
    footer=_READ_FOOTER,
    help_columns=(_READ_HELP, _READ_APP_HELP),
    help_notes="The transcript ends at the moment that the replay shows.",
)

LIVE_READ = KeyGuide(
    footer=_READ_FOOTER,
    help_columns=(_READ_HELP, (k.TELL, k.ANSWER, k.PANE, k.REVIEW, *_READ_APP_HELP)),
    help_notes="A search covers the whole log, with the output of every call.",
)

_HALVES = Labelled("files, diff", k.FOLD, k.UNFOLD)
_REVIEW_HELP = (_MOVE, Labelled("to the files, to the diff; or tab", k.FOLD, k.UNFOLD), k.FILTER)
_REVIEW_APP_HELP = _READ_APP_HELP[1:]

REVIEW = KeyGuide(
    footer=(_HALVES, Labelled("filter", k.FILTER), _BACK, Labelled("help", k.HELP)),
    help_columns=(_REVIEW_HELP, _REVIEW_APP_HELP),
    help_notes="These are the writes up to the moment that the replay shows.",
)

LIVE_REVIEW = KeyGuide(
    footer=(
        Labelled("accept", k.ACCEPT),
        Labelled("revert", k.REVERT),
        Labelled("edit", k.EDIT),
        Labelled("comment", k.TELL),
        _HALVES,
        _BACK,
        Labelled("undo", k.UNDO),
        Labelled("filter", k.FILTER),
        Labelled("help", k.HELP),
    ),
    help_columns=(
        (k.ACCEPT, k.REVERT, k.EDIT, Labelled("comment on this line or file", k.TELL), k.CONFLICT_MERGE, k.UNDO),
        (*_REVIEW_HELP, *_REVIEW_APP_HELP),
    ),
    help_notes="""\
A ? marks a change that is inferred, or that may be partly someone else's.
On a plan's task, accept verifies and merges, revert drops it from the
branch, and a comment sends it back.""",
)

SWARM_LIST = KeyGuide(
    footer=(
        Labelled("replay", k.OPEN),
        Labelled("search", k.FILTER),
        Labelled("next match", k.NEXT_MATCH),
        Labelled("sort", k.SORT),
        _BACK,
        Labelled("quit", k.QUIT),
        Labelled("help", k.HELP),
    ),
    help_columns=(
        (k.OPEN, _MOVE, Labelled("search; esc clears", k.FILTER), k.NEXT_MATCH, k.LAST_MATCH, k.SORT, _BACK),
        _APP_ACTIONS,
    ),
    help_notes="""\
Every swarm that has a log or a recording is here. A search covers prompts,
agents' words, commands, paths and titles. The replay opens at the hit.""",
)

SPEND = KeyGuide(
    footer=(
        Labelled("full tables", k.TABLES),
        Labelled("day, week, month", k.SORT),
        Labelled("filter", k.FILTER),
        _BACK,
        Labelled("quit", k.QUIT),
        Labelled("help", k.HELP),
    ),
    help_columns=((k.TABLES, _MOVE, Labelled("by day, week or month", k.SORT), k.FILTER, _BACK), _APP_ACTIONS),
    help_notes="""\
Dollars are estimates from list prices, even under a subscription.
A + means that the true cost may be higher, as when a model has no price.""",
)
