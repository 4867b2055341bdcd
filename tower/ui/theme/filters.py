"""These filters change every line on its way to a terminal that has no colours, or only ASCII."""

from rich.cells import cell_len, split_graphemes
from rich.segment import Segment
from textual.color import Color
from textual.filter import LineFilter

from tower.ui.theme.glyphs import stand_in


class AsciiOnly(LineFilter):
    """An AsciiOnly filter replaces each character outside ASCII by ASCII of the same width."""

    def apply(self, segments: list[Segment], background: Color) -> list[Segment]:
        return [piece if piece.text.isascii() else piece._replace(text=_to_ascii(piece.text)) for piece in segments]


def _to_ascii(text: str) -> str:
    graphemes, _ = split_graphemes(text)
    return "".join(stand_in(text[start], cell_len(text[start:end])) for start, end, _ in graphemes)


class Colorless(LineFilter):
    """A Colorless filter removes all colour. Under NO_COLOR Textual uses greys, which are colours to a terminal."""

    def apply(self, segments: list[Segment], background: Color) -> list[Segment]:
        return [piece._replace(style=piece.style.without_color) if piece.style else piece for piece in segments]
