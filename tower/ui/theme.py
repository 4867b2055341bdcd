"""Colours by what they mean."""

import tomllib
from functools import cache
from pathlib import Path

from rich.style import Style
from textual.theme import Theme

from tower.core.states import State

# In the wheel the themes lie inside the package; in a checkout, beside it.
_PLACES = [parent / "themes" for parent in Path(__file__).parents[1:3]]

_STATES: dict[State, str] = {
    "queued": "held", "running": "good", "waiting": "waiting", "asking": "attention", "retrying": "warning",
    "held": "held", "pausing": "warning", "paused": "warning", "stopping": "danger",
    "done": "faint", "failed": "danger", "killed": "danger", "lost": "danger", "stale": "warning",
}  # fmt: skip


@cache
def _colors() -> dict[str, str]:
    folder = next(place for place in _PLACES if place.is_dir())
    return dict(tomllib.loads((folder / "dark.toml").read_text())["colors"])


@cache
def ink(meaning: str, bold: bool = False) -> Style:
    return Style(color=_colors()[meaning], bold=bold)


@cache
def paper(meaning: str) -> Style:
    return Style(bgcolor=_colors()[meaning])


@cache
def ground() -> Style:
    return ink("text") + paper("background")


def state_ink(state: State) -> Style:
    return ink(_STATES[state], bold=state == "asking")


def textual_theme() -> Theme:
    colors = _colors()
    return Theme(
        name="tower",
        primary=colors["accent"],
        foreground=colors["text"],
        background=colors["background"],
        surface=colors["panel"],
        panel=colors["panel"],
        warning=colors["warning"],
        error=colors["danger"],
        success=colors["good"],
        variables={"block-cursor-background": colors["cursor"], "block-cursor-foreground": colors["text"]},
    )
