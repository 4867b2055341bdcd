"""A terminal that has only ASCII gets these replacements. Each keeps its width, so that columns stay aligned."""

from unicodedata import combining, east_asian_width, normalize

_GLYPHS_BY_ASCII = {
    "-": "─▔", "=": "━", "|": "│┃▌▐▊▎▏", "+": "├╭╮╰╯┌┐┘▸", "`": "└", "*": "•", "v": "▾", "^": "▲", "~": "…",
    "_": "▁", ".": "▂░·", ":": "▃", "o": "▄", "O": "▅", "%": "▆", "#": "▇█",
}  # fmt: skip
_ASCII_BY_GLYPH = {glyph: plain for plain, glyphs in _GLYPHS_BY_ASCII.items() for glyph in glyphs}


def stand_in(character: str, width: int | None = None) -> str:
    """Returns ASCII for the character: a similar glyph, the letter without its accent, or else a `?` for each cell."""
    if width is None:
        width = _cell_width(character)
    plain = _ASCII_BY_GLYPH.get(character) or normalize("NFD", character)[0]
    return plain if plain.isascii() and width == 1 else "?" * width


def _cell_width(character: str) -> int:
    if combining(character):
        return 0
    return 2 if east_asian_width(character) in ("W", "F") else 1
