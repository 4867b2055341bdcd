"""These are the text styles of the theme in use. Code asks for a colour by its role, such as "danger"."""

from functools import cache
from typing import Literal

from rich.color import Color
from rich.style import Style

from tower.core.states import State
from tower.ui.theme import theme_files

Role = Literal[
    "background", "panel", "cursor",
    "text", "faint", "accent", "good", "waiting", "held", "warning", "danger", "attention",
]  # fmt: skip
"""The roles are the keys of the `[colors]` table in a theme file."""

_STATE_ROLES: dict[State, Role] = {
    "queued": "held", "running": "good", "waiting": "waiting", "asking": "attention", "retrying": "warning",
    "held": "held", "pausing": "warning", "paused": "warning", "stopping": "danger",
    "done": "faint", "failed": "danger", "killed": "faint", "lost": "danger", "stale": "warning",
    "skipped": "faint",
}  # fmt: skip

# A process draws to one terminal, so it has one theme. Only `use` changes it.
_colors = theme_files.default().colors


def use(theme: theme_files.Theme) -> None:
    """Makes this the theme of all text that is built from now on."""
    _colors.update(theme.colors)
    for cached in (fg, bg, base_style):
        cached.cache_clear()


def is_dark() -> bool:
    return sum(Color.parse(_colors["background"]).get_truecolor()) < 3 * 128


@cache
def fg(role: Role, bold: bool = False) -> Style:
    return Style(color=_colors[role], bold=bold)


@cache
def bg(role: Role) -> Style:
    return Style(bgcolor=_colors[role])


@cache
def base_style() -> Style:
    return fg("text") + bg("background")


def state_style(state: State) -> Style:
    return fg(_STATE_ROLES[state], bold=state == "asking")
