"""A unified diff with the colours of the file's own language."""

from collections.abc import Iterator

from rich.syntax import Syntax
from rich.text import Text

from tower.core.text import printable
from tower.ui.theme.styles import ink, is_dark

_MOST_COLOURED = 2000
"""Lines. Past these the signs alone are coloured, since a lexer is slow."""
_SIGNS = {"+": "good", "-": "danger", " ": "faint"}


def coloured(diff: str) -> Text:
    return Text("\n", overflow="fold").join(_lines([printable(text) for text in diff.splitlines()]))


def _lines(texts: list[str]) -> Iterator[Text]:
    syntax = Syntax("", "text")
    for index, text in enumerate(texts):
        after_old, before_new = texts[index - 1][:4] == "--- ", "".join(texts[index + 1 : index + 2])[:4] == "+++ "
        if (text[:4] == "--- " and before_new) or (text[:4] == "+++ " and after_old):
            if text[4:] != "/dev/null":
                syntax = Syntax("", Syntax.guess_lexer(text[4:]), theme="ansi_dark" if is_dark() else "ansi_light")
            yield Text(text, "bold")
        elif text[:1] not in _SIGNS:
            yield Text(text, ink("accent"))
        else:
            code = Text(text[1:], ink("danger") if text[0] == "-" else "")
            if text[0] != "-" and index < _MOST_COLOURED:
                code.spans = syntax.highlight(text[1:])[: len(code)].spans
            yield Text.assemble((text[0], ink(_SIGNS[text[0]], True)), code)
