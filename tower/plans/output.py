"""This module picks out of a failed command's output what says why it failed."""

import re
from pathlib import Path

from tower.core.text import harmless, line

_TAIL_BYTES = 6000
_TAIL_LINES = 60
_SHORT_OUTPUT_LINES = 3
_NAMES_A_FAILURE = re.compile(r"^(FAILED|FAIL\b|ERROR\b|E  |not ok|[\w.]*(Error|Exception)\b)|\berror(\[\w+\])?:", re.I)


def tail(log: Path, start: int) -> str:
    """Returns the last lines of what was written to a file from an offset on."""
    with log.open("rb") as file:
        file.seek(max(start, log.stat().st_size - _TAIL_BYTES))
        text = file.read(_TAIL_BYTES).decode(errors="replace")
    return "\n".join(map(harmless, text.splitlines()[-_TAIL_LINES:])).strip("\n")


def gist(output: str) -> str:
    """Returns the last line that names a failure, or else the last few lines."""
    lines = [text.strip() for text in output.splitlines() if text.strip()]
    failures = [text for text in lines if _NAMES_A_FAILURE.search(text)]
    if failures and len(lines) > _SHORT_OUTPUT_LINES:
        return line(failures[-1], 300)
    return line(" ".join(lines[-_SHORT_OUTPUT_LINES:]), 300)


def with_gist(words: str, output: str) -> str:
    return f"{words}: {gist(output)}" if output.strip() else words
