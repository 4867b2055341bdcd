"""Draws the README's picture from the demo, as tmux shows it: `uv run python -m tests.screenshot`."""

import io
import re

from rich.console import Console
from rich.terminal_theme import TerminalTheme
from rich.text import Text

from tests.support.home import Home, until
from tests.support.manual import TOP
from tests.support.tmux import Pane
from tower.ui.theme import theme_files

SIZE = 160, 26


def capture(home):
    home.env["COLORTERM"] = "truecolor"
    pane = Pane(home, "demo", ["tower", "demo"], SIZE)
    pane.shows("your turn", "billing")
    pane.select("lockfile")
    pane.press("p")
    pane.shows("lockfile", "paused")
    pane.select("search")
    pane.press("-")
    pane.shows("throttle 1 on search")
    pane.select("cart")
    pane.press("m")
    pane.shows("Tell cart")
    pane.press("Keep the old routes working.", "Enter")
    pane.shows("The old route stays")
    pane.press("j", "k")
    until(lambda: "sent to cart" not in pane.screen() and "delivered" in pane.screen(), pane.screen)
    return pane.screen("-e", "-N")


def portable(svg):
    """Drops the fonts that Rich loads from the web, and keeps the leading spaces that some viewers would trim."""
    return re.sub(r"@font-face \{.*?\}", "", svg, flags=re.DOTALL).replace("<svg ", '<svg xml:space="preserve" ', 1)


def main():
    home = Home()
    try:
        drawn = capture(home)
    finally:
        home.close()
    console = Console(file=io.StringIO(), record=True, width=SIZE[0])
    console.print(Text.from_ansi(drawn.rstrip("\n"), no_wrap=True))
    ground, ink = (tuple(bytes.fromhex(theme_files.default().colors[name][1:])) for name in ("background", "text"))
    svg = console.export_svg(title="tower demo", theme=TerminalTheme(ground, ink, [ink] * 8))
    (TOP / "docs/demo.svg").write_text(portable(svg))


if __name__ == "__main__":
    main()
