"""The command palette: each action of a screen with its key, and each theme."""

from functools import partial

from textual.app import CommandCallback
from textual.screen import Screen

from tower.ui.keys import Keymap
from tower.ui.theme.switcher import Theming

_NEEDLESS = ("down", "up", "page_down", "page_up", "palette", "demo")


def show(screen: Screen[None], keymap: Keymap, theming: Theming) -> None:
    commands: list[tuple[str, CommandCallback]] = []
    for action in (action for action in keymap.actions if action.name not in _NEEDLESS):
        key = f"  ({action.keys[0]})" if action.keys else ""
        commands.append(
            (f"{action.name.replace('_', ' ')}: {action.words}{key}", partial(screen.run_action, action.call))
        )
    commands += [(f"theme: {name}", partial(theming.choose, name)) for name in theming.names()]
    screen.app.search_commands(commands, "an action or a theme")
