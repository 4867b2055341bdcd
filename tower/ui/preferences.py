"""All that the user has to say about the screen."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from tower.core.alerts.notify import Notify
from tower.keymap import Remapped
from tower.ui.theme import theme_files


@dataclass(frozen=True)
class Preferences:
    theme: str = theme_files.DEFAULT
    own_themes: Path | None = None
    keep_theme: Callable[[str], None] = lambda name: None
    """May raise TowerError."""
    keys: Remapped = field(default_factory=dict)
    notify: Notify = field(default_factory=Notify)
    read_only: bool = False
    ascii_only: bool = False
    colorless: bool = False
