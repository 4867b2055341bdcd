"""The command palette lists each action that a screen allows, with its key, and each theme."""

from collections.abc import Sequence
from functools import partial

from textual.app import CommandCallback
from textual.screen import Screen

from tower import keymap
from tower.keymap import Action
from tower.ui.keys import ActiveKeys
from tower.ui.theme.switcher import ThemeSwitcher

_UNLISTED_ACTIONS = (keymap.DOWN, keymap.UP, keymap.PAGE_DOWN, keymap.PAGE_UP, keymap.PALETTE, keymap.DEMO)


def show(screen: Screen[None], actions: Sequence[Action], keys: ActiveKeys, themes: ThemeSwitcher) -> None:
    commands: list[tuple[str, CommandCallback]] = []
    for action in actions:
        if action in _UNLISTED_ACTIONS or not keys.allows(action.name):
            continue
        title = f"{action.name.replace('_', ' ')}: {action.description}{keys.hint(action, '  ({})')}"
        commands.append((title, partial(screen.run_action, action.name)))
    for name in themes.reload():
        commands.append((f"theme: {name}", partial(themes.choose, name)))
    screen.app.search_commands(commands, "an action or a theme")
