"""What is done to every line on its way to a terminal that has no colours, or only ASCII."""

from rich.cells import cell_len, split_graphemes
from rich.segment import Segment
from textual.color import Color
from textual.filter import LineFilter

from tower.ui.theme.glyphs import stand_in


class AsciiOnly(LineFilter):
    def apply(self, segments: list[Segment], background: Color) -> list[Segment]:
        return [piece if piece.text.isascii() else piece._replace(text=_plain(piece.text)) for piece in segments]


def _plain(text: str) -> str:
    return "".join(stand_in(text[start], cell_len(text[start:end])) for start, end, _ in split_graphemes(text)[0])


class Colorless(LineFilter):
    """Textual's own answer to NO_COLOR is shades of grey, which are colours to a terminal."""

    def apply(self, segments: list[Segment], background: Color) -> list[Segment]:
        return [piece._replace(style=piece.style.without_color) if piece.style else piece for piece in segments]
