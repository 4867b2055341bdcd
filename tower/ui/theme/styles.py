"""The theme in use: colours by what they mean."""

from functools import cache

from rich.color import Color
from rich.style import Style

from tower.core.states import State
from tower.ui.theme import theme_files

_STATES: dict[State, str] = {
    "queued": "held", "running": "good", "waiting": "waiting", "asking": "attention", "retrying": "warning",
    "held": "held", "pausing": "warning", "paused": "warning", "stopping": "danger",
    "done": "faint", "failed": "danger", "killed": "danger", "lost": "danger", "stale": "warning",
}  # fmt: skip

_colors = theme_files.default().colors


def use(theme: theme_files.Theme) -> None:
    _colors.update(theme.colors)
    for styles in (ink, paper, ground):
        styles.cache_clear()


def is_dark() -> bool:
    return sum(Color.parse(_colors["background"]).get_truecolor()) < 3 * 128


@cache
def ink(meaning: str, bold: bool = False) -> Style:
    return Style(color=_colors[meaning], bold=bold)


@cache
def paper(meaning: str) -> Style:
    return Style(bgcolor=_colors[meaning])


@cache
def ground() -> Style:
    return ink("text") + paper("background")


def state_ink(state: State) -> Style:
    return ink(_STATES[state], bold=state == "asking")
