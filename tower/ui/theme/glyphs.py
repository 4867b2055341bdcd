"""Stand-ins for a terminal that has only ASCII. Each keeps its width, so that columns stay aligned."""

from unicodedata import combining, east_asian_width, normalize

_PLAIN = {
    "-": "─▔", "=": "━", "|": "│┃▌▐▊▎▏", "+": "├╭╮╰╯┌┐┘▸", "`": "└", "*": "•", "v": "▾", "^": "▲", "~": "…",
    "_": "▁", ".": "▂░·", ":": "▃", "o": "▄", "O": "▅", "%": "▆", "#": "▇█",
}  # fmt: skip
_STAND_INS = {glyph: plain for plain, glyphs in _PLAIN.items() for glyph in glyphs}


def stand_in(character: str, width: int | None = None) -> str:
    if width is None:
        width = 0 if combining(character) else 2 if east_asian_width(character) in "WF" else 1
    plain = _STAND_INS.get(character) or normalize("NFD", character)[0]
    return plain if plain.isascii() and width == 1 else "?" * width
