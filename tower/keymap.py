"""Every key of each screen, once. The bindings, the footer, the help, the palette and the config all go by this."""

from collections.abc import Mapping, Sequence
from string import ascii_letters, digits, punctuation
from typing import NamedTuple

from tower.core.errors import TowerError
from tower.core.text import line

Remapped = Mapping[str, tuple[str, ...]]

# A terminal sends ctrl+h, i, j and m as backspace, tab and enter. ctrl+c and ctrl+q always quit.
_CHORDS = [f"ctrl+{letter}" for letter in "abdefgklnoprstuvwxyz"]
_NAMED = ["space", "backspace", "delete", "insert", "up", "down", "left", "right", "home", "end", "pageup", "pagedown"]
FREE = (*ascii_letters, *digits, *punctuation, *_NAMED, *_CHORDS, *(f"f{number}" for number in range(1, 13)))
"""The keys that a user may assign."""


class Action(NamedTuple):
    name: str
    keys: tuple[str, ...]
    """The first is the one that is shown."""
    call: str
    words: str
    is_control: bool = False


def _action(name: str, keys: str, call: str, words: str) -> Action:
    return Action(name, tuple(keys.split()), call, words)


def _control(name: str, keys: str, call: str, words: str) -> Action:
    return _action(name, keys, call, words)._replace(is_control=True)


_FIXED = ("detail", "open", "back")
_ANYWHERE = (
    _action("down", "j down", "scroller('move', 1)", "a line down"),
    _action("up", "k up", "scroller('move', -1)", "a line up"),
    _action("page_down", "pagedown ctrl+d", "scroller('page', 1)", "a page down"),
    _action("page_up", "pageup ctrl+u", "scroller('page', -1)", "a page up"),
    _action("top", "g home", "scroller('jump', 0)", "to the top"),
    _action("bottom", "G end", "scroller('jump', -1)", "to the bottom"),
    _action("filter", "/", "prompt('/')", "filter; esc clears"),
    _action("sort", "S", "sort", "sort"),
    _action("back", "esc", "clear", "clear the filter, or go back"),
    _action("theme", "T", "app.next_theme", "next theme"),
    _action("palette", "ctrl+p", "palette", "find an action by name"),
    _action("help", "?", "help", "this help"),
    _action("quit", "q", "app.quit", "quit; orders go on standing"),
)
_ON_A_TREE = (
    _action("fold", "h left", "scroller('fold')", "fold, or go to the parent"),
    _action("unfold", "l right", "scroller('unfold')", "unfold"),
    _action("detail", "enter", "detail", "all about the thread"),
    _action("files", "f", "files", "files and conflicts"),
    _action("orders", "O", "orders", "standing orders"),
)
_LIVE = (
    _control("pause", "p", "control('pause')", "pause or resume the subtree"),
    _control("pause_all", "P", "control('pause_all')", "pause or resume everything"),
    _control("slower", "-", "control('throttle', -1)", "fewer model requests at once"),
    _control("faster", "+ =", "control('throttle', 1)", "more model requests at once"),
    _control("unthrottle", "0", "control('throttle', 0)", "lift the throttle"),
    _control("auto", "t", "control('auto')", "follow the provider's limit"),
    _control("serialize", "s", "control('serialize')", "one thread at a time, or not"),
    _control("kill", "x", "control('kill')", "kill; asks first"),
    _control("waves", "w", "draft('waves')", "start children in waves"),
    _control("budget", "b", "draft('budget')", "set or raise a budget"),
    _control("tools", "c", "draft('tools')", "limit a class of tool calls"),
    _control("protect", "e", "control('protect')", "refuse writes that lose work"),
    _control("conflict_protect", "1", "settle(1)", "protect the threads in a conflict"),
    _control("conflict_serialize", "2", "settle(2)", "serialize the threads in a conflict"),
    _control("conflict_merge", "3", "settle(3)", "merge lost lines back"),
    _control("undo", "u", "control('undo')", "undo the last order or repair"),
    _control("process", "z", "control('process')", "freeze or end the process"),
    _control("answer", "y", "control('answer')", "answer, approve, start a wave"),
    _control("order", ":", "prompt(':')", "type an order"),
    _control("attach", "A", "control('hooks')", "attach or detach"),
    _control("mark", "space", "scroller('mark')", "mark; keys act on all marks"),
    _action("next_alert", "n", "next_alert", "next that needs you"),
    _action("pane", "o", "control('visit')", "go to the agent's tmux pane"),
    _action("review", "d", "control('review')", "review: diff, tests, verdict"),
    _action("replay", "r", "swarms", "replay a past swarm"),
    _action("rewind", "[", "rewind", "rewind this swarm"),
    _action("hosts", "H", "hosts", "hosts"),
    _action("older", "a", "history", "older swarms too"),
    _action("reconnect", "R", "control('restart')", "start the daemon, reconnect"),
    _action("demo", "D", "demo", "from the empty screen, the demo"),
)
_REPLAY = (
    _action("play", "space", "toggle_play", "play or pause"),
    _action("seek_back", "[", "seek(-0.02)", "seek back"),
    _action("seek_on", "]", "seek(0.02)", "seek on"),
    _action("leap_back", "{", "seek(-0.1)", "seek back by a tenth"),
    _action("leap_on", "}", "seek(0.1)", "seek on by a tenth"),
    _action("start", "0", "seek(-1)", "to the start"),
    _action("end", "$", "seek(1)", "to the end"),
    _action("next_mark", "n", "next_mark(True)", "next mark"),
    _action("last_mark", "N", "next_mark(False)", "the mark before"),
    _action("lanes", "v", "lanes", "lanes, or the columns again"),
    _action("play_slower", "<", "speed(-1)", "play slower"),
    _action("play_faster", ">", "speed(1)", "play faster"),
    _action("step_back", ",", "step(False)", "one event back"),
    _action("step_on", ".", "step(True)", "one event on"),
    _action("idle", "i", "idle", "skip idle time, or not"),
)
SCREENS = {
    "live": (*_LIVE, *_ON_A_TREE, *_ANYWHERE),
    "replay": (*_REPLAY, *_ON_A_TREE, *_ANYWHERE),
    "swarms": (_action("open", "enter", "open", "replay it"), *_ANYWHERE),
}
REMAPPABLE = {action.name: action for screen in SCREENS.values() for action in screen if action.name not in _FIXED}


def actions(screen: str, remapped: Remapped) -> list[Action]:
    return [action._replace(keys=remapped.get(action.name, action.keys)) for action in SCREENS[screen]]


def checked(remapped: Mapping[str, Sequence[str]]) -> Remapped:
    """A key that two actions share is refused, since the one that the user did not mean could be an order."""
    for name, keys in remapped.items():
        if name not in REMAPPABLE:
            raise TowerError(f"{line(name, 60)}: unknown action; `tower config` lists them")
        if odd := [key for key in keys if key not in FREE]:
            raise TowerError(f'{name}: {line(odd[0], 60)!r} cannot be assigned: write it like "p", "f5" or "ctrl+x"')
    own = {name: tuple(dict.fromkeys(keys)) for name, keys in remapped.items()}
    for screen in SCREENS:
        owners: dict[str, str] = {}
        for action in actions(screen, own):
            for key in action.keys:
                if (first := owners.setdefault(key, action.name)) != action.name:
                    raise TowerError(f"{key!r} is both {first} and {action.name}: give one of them another key, or []")
    return own
