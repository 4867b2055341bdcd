"""Each theme is legible, and a choice of theme is applied and stored."""

from itertools import combinations
from math import dist

import pytest

from tests.support.home import until
from tests.support.scene import busy
from tests.support.screen import select, shows
from tests.support.tmux import Pane
from tower.ui.theme import theme_files

pytestmark = pytest.mark.usefixtures("in_utc")

BUILT_IN = theme_files.find(None)[0]
BACKGROUNDS = ("background", "panel", "cursor")
# These matrices are from Machado, Oliveira and Fernandes (2009), at full severity, for linear RGB.
COLOR_BLINDNESS = {
    "protanopia": ((0.152, 1.053, -0.205), (0.115, 0.786, 0.099), (-0.004, -0.048, 1.052)),
    "deuteranopia": ((0.367, 0.861, -0.228), (0.280, 0.673, 0.047), (-0.012, 0.043, 0.969)),
    "tritanopia": ((1.256, -0.077, -0.179), (-0.078, 0.931, 0.148), (0.005, 0.691, 0.304)),
}


def linear(color):
    parts = (part / 255 for part in bytes.fromhex(color[1:]))
    return [part / 12.92 if part <= 0.04045 else ((part + 0.055) / 1.055) ** 2.4 for part in parts]


def weighted(weights, color):
    return sum(weight * part for weight, part in zip(weights, linear(color), strict=True))


def contrast(*pair):
    dark, light = sorted(weighted((0.2126, 0.7152, 0.0722), color) + 0.05 for color in pair)
    return light / dark


@pytest.mark.parametrize(("name", "least"), [("dark", 3.9), ("light", 4.5), ("colorblind", 4.5), ("high-contrast", 7)])
def test_every_colour_can_be_read_on_every_background(name, least):
    colors = BUILT_IN[name].colors
    inks = colors.keys() - set(BACKGROUNDS)
    assert min(contrast(colors[ink], colors["background"]) for ink in inks) >= max(least, 4.5)
    assert min((contrast(colors[ink], colors[ground]), ink, ground) for ink in inks for ground in BACKGROUNDS) >= (
        least,
    )


def test_the_colorblind_theme_keeps_good_warning_and_danger_apart_where_the_dark_one_does_not():
    def nearest(name):
        colors = [BUILT_IN[name].colors[meaning] for meaning in ("good", "warning", "danger", "attention")]
        seen = (
            [[max(0, weighted(row, c)) ** (1 / 2.2) for row in sight] for c in colors]
            for sight in COLOR_BLINDNESS.values()
        )
        return min(dist(*pair) for each in seen for pair in combinations(each, 2))

    assert nearest("colorblind") > 0.15
    assert nearest("colorblind") > nearest("dark")


@pytest.mark.parametrize("name", BUILT_IN)
def test_picture(snap_compare, name):
    async def arrive(pilot):
        await select(pilot, "cart")
        await shows(pilot, "1 failed")

    assert snap_compare(busy().app(theme=name), terminal_size=(120, 32), run_before=arrive)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"[colors", "not valid TOML"),
        (b"\xff\xfe", "not UTF-8"),
        (b"version = 2\n[colors]", "version 2"),
        (b"version = 1", "no [colors]"),
        (b'[colours]\ngood = "#00ff00"', "colours: unknown key"),
        (b'[colors]\ngod = "#00ff00"', "colors.god: unknown key"),
        (b'[colors]\ngood = "green"', "colors.good: must be written like"),
    ],
)
def test_a_broken_theme_is_named_and_skipped(tmp_path, content, cause):
    (tmp_path / "light.toml").write_bytes(content)
    (tmp_path / "mine.toml").write_bytes(b'\xef\xbb\xbf[colors]\r\ngood = "#00FF00"\r\n')
    found, (fault,) = theme_files.find(tmp_path)
    assert (str(tmp_path / "light.toml") in fault, cause in fault) == (True, True)
    assert found == BUILT_IN | {"mine": ("mine", BUILT_IN["dark"].colors | {"good": "#00FF00"})}


def test_a_switch_repaints_everything_and_is_kept(home):
    def grounds(pane):
        drawn = pane.screen("-e")
        return {name for name, code in (("dark", "48;2;20;23;28"), ("mine", "48;2;1;2;3")) if code in drawn}

    config = home.write(".config/tower/config.toml", "# my own\n[alerts]\nloop = 3\n")
    home.write(".config/tower/themes/mine.toml", '[colors]\nbackground = "#010203"\n')
    home.write(".config/tower/themes/torn.toml", "[colors")
    home.env["COLORTERM"] = "truecolor"
    pane = Pane(home, "first", ["tower", "demo"])
    pane.shows("TOML:")
    pane.shows("reindex")
    assert grounds(pane) == {"dark"}
    pane.press(*"TTTT")
    until(lambda: grounds(pane) == {"mine"}, lambda: pane.screen("-e"))
    until(lambda: 'theme = "mine"' in config.read_text())
    assert "# my own" in config.read_text()
    assert "loop = 3" in home.tower("config").stdout
    pane.press("q")

    again = Pane(home, "second", ["tower"])
    again.shows("No agent is running")
    assert grounds(again) == {"mine"}
