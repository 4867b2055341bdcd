"""This module colours a unified diff, with the syntax colours of each file's own language."""

from collections.abc import Iterator

from rich.syntax import Syntax
from rich.text import Text

from tower.core.text import printable
from tower.ui.theme.styles import Role, fg, is_dark

_MAX_HIGHLIGHTED_LINES = 2000
"""Later lines get no syntax colours, since a lexer is slow."""
_SIGN_ROLES: dict[str, Role] = {"+": "good", "-": "danger", " ": "faint"}


def coloured(diff: str) -> Text:
    lines = [printable(line) for line in diff.removesuffix("\n").split("\n")]
    return Text("\n", overflow="fold").join(coloured_lines(lines))


def coloured_lines(lines: list[str]) -> Iterator[Text]:
    syntax = Syntax("", "text")
    for index, line in enumerate(lines):
        sign = line[:1]
        if _is_file_header(lines, index):
            path = line[len("--- ") :]
            if path != "/dev/null":
                syntax = Syntax("", Syntax.guess_lexer(path), theme="ansi_dark" if is_dark() else "ansi_light")
            yield Text(line, "bold")
        elif sign not in _SIGN_ROLES:
            yield Text(line, fg("accent"))
        else:
            code = Text(line[1:], fg("danger") if sign == "-" else "")
            if sign != "-" and index < _MAX_HIGHLIGHTED_LINES:
                code.spans = syntax.highlight(line[1:])[: len(code)].spans
            yield Text.assemble((sign, fg(_SIGN_ROLES[sign], bold=True)), code)


def _is_file_header(lines: list[str], index: int) -> bool:
    """A header is a `---` line with a `+++` line after it. Either one alone is a changed line of the file."""
    if lines[index].startswith("--- "):
        return index + 1 < len(lines) and lines[index + 1].startswith("+++ ")
    return lines[index].startswith("+++ ") and index > 0 and lines[index - 1].startswith("--- ")
