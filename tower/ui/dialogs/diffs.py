"""This module colours a unified diff, with the syntax colours of each file's own language."""

from collections.abc import Iterator
from functools import lru_cache
from typing import TYPE_CHECKING

from rich.text import Text

from tower.core.text import printable
from tower.ui.theme.styles import Role, fg, is_dark

if TYPE_CHECKING:
    from rich.syntax import Syntax

_MAX_HIGHLIGHTED_LINES = 2000
"""Later lines get no syntax colours, since a lexer is slow."""
_SIGN_ROLES: dict[str, Role] = {"+": "good", "-": "danger", " ": "faint"}


def coloured(diff: str) -> Text:
    lines = [printable(line) for line in diff.removesuffix("\n").split("\n")]
    return Text("\n", overflow="fold").join(coloured_lines(lines))


def coloured_lines(lines: list[str]) -> Iterator[Text]:
    path = ""
    for index, line in enumerate(lines):
        if _is_file_header(lines, index):
            name = line[len("--- ") :]
            path = path if name == "/dev/null" else name
            yield Text(line, "bold")
        elif line[:1] in _SIGN_ROLES:
            yield code_line(line, path if index < _MAX_HIGHLIGHTED_LINES else "")
        else:
            yield Text(line, fg("accent"))


def code_line(line: str, path: str) -> Text:
    """Colours a line that starts with its sign. The path decides the language."""
    sign = line[:1]
    code = Text(line[1:], fg("danger") if sign == "-" else "")
    if sign != "-" and path:
        code.spans = _syntax(path, is_dark()).highlight(line[1:])[: len(code)].spans
    return Text.assemble((sign, fg(_SIGN_ROLES.get(sign, "faint"), bold=True)), code)


@lru_cache(maxsize=64)
def _syntax(path: str, on_dark: bool) -> "Syntax":
    # The first screen should not wait for this import.
    from rich.syntax import Syntax

    return Syntax("", Syntax.guess_lexer(path), theme="ansi_dark" if on_dark else "ansi_light")


def _is_file_header(lines: list[str], index: int) -> bool:
    """A header is a `---` line with a `+++` line after it. Either one alone is a changed line of the file."""
    if lines[index].startswith("--- "):
        return index + 1 < len(lines) and lines[index + 1].startswith("+++ ")
    return lines[index].startswith("+++ ") and index > 0 and lines[index - 1].startswith("--- ")
