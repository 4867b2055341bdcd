"""The command line hands the user's settings to the screen in this form, since `ui/` reads no config."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from tower.core.alerts.notify import Notify
from tower.keymap import Remapped
from tower.ui.theme import theme_files


@dataclass(frozen=True)
class Preferences:
    """A Preferences holds the settings for the screen from the config, the environment and the command line."""

    theme: str = theme_files.DEFAULT
    own_themes: Path | None = None
    """This is the folder of the user's theme files."""
    keep_theme: Callable[[str], None] | None = None
    """This stores the choice of a theme, and may raise TowerError. Without it, a choice lasts until the app exits."""
    keys: Remapped = field(default_factory=dict)
    notify: Notify = field(default_factory=Notify)
    read_only: bool = False
    ascii_only: bool = False
    colorless: bool = False
