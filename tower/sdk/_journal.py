"""This module writes the journal of one thread, and makes any value fit for a line of it."""

import json
import os
import shlex
import time
from collections.abc import Iterable
from contextlib import suppress

from tower.gate_protocol import Fields, encode

MAX_TEXT_CHARS = 100_000
MAX_NAME_CHARS = 200
_MAX_PATH_LIST_CHARS = 50_000
_MAX_COUNT = 2**53

StrPath = str | os.PathLike[str]


class ThreadJournal:
    """A ThreadJournal is the file of one thread. It is opened for each line, since a swarm may have thousands."""

    def __init__(self, path: str, header: Fields) -> None:
        self.path = path
        self.header = header
        self._has_header: bool | None = None
        self._may_be_torn = False

    def write(self, entry: Fields) -> bool:
        """Returns False if the line could not be written, as on a full disk. The first line makes the file."""
        if self._has_header is None:
            self._has_header = self._create(encode(self.header) + encode(entry))
            return self._has_header
        return self._has_header and self._append(encode(entry), 0)

    def _create(self, lines: bytes) -> bool:
        if self._append(lines, os.O_CREAT):
            return True
        if self._may_be_torn:
            return False
        with suppress(OSError):
            _make_private_folder(os.path.dirname(self.path))
        return self._append(lines, os.O_CREAT)

    def _append(self, line: bytes, flags: int) -> bool:
        if self._may_be_torn:
            line = b"\n" + line
        try:
            file = os.open(self.path, os.O_WRONLY | os.O_APPEND | flags, 0o600)
            try:
                self._may_be_torn = os.write(file, line) < len(line)
            finally:
                os.close(file)
        except OSError:
            return False
        return not self._may_be_torn


def _make_private_folder(path: str) -> None:
    """Unlike `os.makedirs`, this keeps the folders above it private too."""
    if path and not os.path.isdir(path):
        _make_private_folder(os.path.dirname(path))
        with suppress(FileExistsError):
            os.mkdir(path, 0o700)


def entry(type: str, thread: str, **fields: object) -> Fields:
    """Makes a line without the fields that are empty."""
    given = {name: value for name, value in fields.items() if value not in (None, "", [])}
    return {"type": type, "thread": thread, "at": time.time(), **given}


def text(value: object, limit: int = MAX_TEXT_CHARS) -> str:
    """Returns any value as a text. If that is too long, a note takes the place of its middle."""
    try:
        words = "" if value is None else str(value)
    except Exception:
        return f"<{type(value).__name__}>"
    if len(words) <= limit:
        return words
    kept = limit // 2 - 30
    return f"{words[:kept]} [… {len(words) - 2 * kept} characters left out …] {words[-kept:]}"


def name(value: object) -> str:
    return text(value, MAX_NAME_CHARS)


def command(value: object) -> str:
    """A command may be a list of words, as `subprocess` takes it."""
    return text(shlex.join(map(text, value)) if isinstance(value, list | tuple) else value)


def arguments(value: object) -> str:
    if value is not None and not isinstance(value, str):
        with suppress(Exception):
            return text(json.dumps(value, default=text, ensure_ascii=False))
    return text(value)


def tokens(value: float | None) -> int:
    """Providers and their clients report counts that are missing, fractional or NaN."""
    with suppress(TypeError, ValueError, OverflowError):
        return min(max(int(value or 0), 0), _MAX_COUNT)
    return 0


def paths(given: StrPath | Iterable[StrPath] | None) -> list[str]:
    """Returns as many of the paths as fit into a message. One path by itself counts as a list of one."""
    listed = []
    size = 0
    for path in [given] if isinstance(given, str | bytes | os.PathLike) else given or ():
        listed.append(os.fsdecode(path))
        size += len(listed[-1])
        if size > _MAX_PATH_LIST_CHARS:
            return listed[:-1]
    return listed


def working_folder() -> str:
    try:
        return os.getcwd()
    except OSError:
        return ""
