"""This module turns the table in `tower.keymap` into Textual's bindings and keymap, and into hints."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from textual.binding import Binding, Keymap

from tower import keymap
from tower.keymap import Action, Remapped

_TEXTUAL_KEY_NAMES = {",": "comma", "esc": "escape"}


def bind(action: Action, method: Callable[[Any], object]) -> Binding:
    """Binds the action's default keys to a method of a screen.

    Textual finds the method by its name. It is passed here as well, so that mypy and an editor can follow the link.
    """
    if method.__name__ != f"action_{action.name}":
        # `check_action` is given only the name, and would judge the method by another action's entry in the table.
        raise ValueError(f"the action {action.name!r} cannot be bound to {method.__name__}")
    # A priority binding runs before the next key is routed, so that letters typed right after `/` reach the prompt.
    # So does the one that opens a transcript, or the keys meant for that could act as controls in the tree. The other
    # fixed keys have none, since the prompt's input must see them first.
    has_priority = action.name in keymap.REMAPPABLE or action is keymap.DETAIL
    return Binding(_key_list(action.keys), action.name, action.description, priority=has_priority, id=action.name)


def textual_keymap(remapped: Remapped) -> Keymap:
    """Returns the user's keys in the form that `App.set_keymap` takes."""
    # Textual keeps the default keys for an empty entry, so an action without keys gets one that no terminal sends.
    return {name: _key_list(keys) or f"unbound_{name}" for name, keys in remapped.items()}


def _key_list(keys: Sequence[str]) -> str:
    return ",".join(_TEXTUAL_KEY_NAMES.get(key, key) for key in keys)


@dataclass(frozen=True)
class ActiveKeys:
    """An ActiveKeys says which actions one screen offers, and which key to show for each."""

    remapped: Remapped
    allows_control: bool

    def allows(self, name: str) -> bool:
        return self.allows_control or not keymap.is_control(name)

    def key(self, action: Action) -> str:
        """Returns the key to show. It is empty if the action has no key or is not allowed."""
        keys = keymap.keys_of(action, self.remapped)
        return keys[0] if keys and self.allows(action.name) else ""

    def hint(self, action: Action, template: str) -> str:
        """Puts the action's key in the place of `{}`. The whole hint is empty if there is no key to show."""
        key = self.key(action)
        return template.replace("{}", key) if key else ""
