"""This module renders an agent's Markdown as lines of text, in the colours of the theme."""

import io
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import ClassVar

from markdown_it import MarkdownIt
from rich import markdown
from rich.console import Console, ConsoleOptions
from rich.style import Style
from rich.syntax import Syntax
from rich.text import Text
from rich.theme import Theme

from tower.core.text import harmless
from tower.ui.theme.styles import fg, is_dark

# Rich leaves HTML out, so it must be parsed as plain text to be seen.
_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["strikethrough", "table"])
_MARKUP = re.compile(r"[*_`#|>~\[]|^\s*(?:[-+=]|\d+[.)])", re.MULTILINE)
_MAX_CHARS = 20_000
"""A longer text would delay the keys while it is rendered."""


class _Heading(markdown.Heading):
    """A _Heading begins at the left edge, where Rich would centre it."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Text]:
        yield self.text


class _CodeBlock(markdown.CodeBlock):
    """A _CodeBlock has no frame and no background, so that it suits every theme."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Syntax]:
        code = str(self.text).rstrip()
        yield Syntax(code, self.lexer_name, theme=self.theme, word_wrap=True, padding=(0, 0, 0, 2))


class _Markdown(markdown.Markdown):
    """A _Markdown keeps an agent's line breaks and its HTML, and prints the address of a link as text."""

    elements: ClassVar[dict[str, type[markdown.MarkdownElement]]] = markdown.Markdown.elements | {
        "heading_open": _Heading,
        "fence": _CodeBlock,
        "code_block": _CodeBlock,
    }

    def __init__(self, text: str) -> None:
        super().__init__("", code_theme="ansi_dark" if is_dark() else "ansi_light", hyperlinks=False)
        self.parsed = _PARSER.parse(text)
        for token in self.parsed:
            for child in token.children or ():
                if child.type == "softbreak":
                    child.type = "hardbreak"


def is_worth_rendering(text: str) -> bool:
    return len(text) <= _MAX_CHARS and _MARKUP.search(text) is not None


def lines(text: str, width: int) -> list[Text]:
    console = _console(fg("accent"), fg("faint"))
    rendered = console.render_lines(_Markdown(text), console.options.update(width=width), pad=False)
    # An entity such as `&#13;` becomes a control character only now.
    found = []
    for segments in rendered:
        parts = [(harmless(segment.text), segment.style or "") for segment in segments]
        found.append(Text.assemble(*parts))
    for line in found:
        line.rstrip()
    while found and not found[0]:
        del found[0]
    return found


@lru_cache(maxsize=1)
def _console(accent: Style, faint: Style) -> Console:
    """The styles are arguments so that another theme misses the cache."""
    styles = {f"markdown.h{level}": accent + Style(bold=True) for level in range(1, 7)}
    styles |= {f"markdown.{name}": accent for name in ("code", "list", "item.number", "link", "table.header")}
    styles |= {f"markdown.{name}": faint for name in ("block_quote", "hr", "link_url", "table.border")}
    return Console(file=io.StringIO(), theme=Theme(styles), legacy_windows=False)
