"""This module reads the names that Codex shows for its threads, which it keeps in one file beside the rollouts."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from tower.core.text import line
from tower.runtimes.common.records import lines, loose, text_at


class ThreadNames:
    """ThreadNames is the content of `session_index.jsonl`, which is read again whenever it has changed."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._read: tuple[object, Mapping[str, str]] = None, {}
        """This is the file's state with its names. They are replaced together, since any thread may ask."""

    def current(self) -> Mapping[str, str]:
        with suppress(OSError):
            stat = self._path.stat()
            state = stat.st_ino, stat.st_size, stat.st_mtime_ns
            if state != self._read[0] and self._path.is_file():
                # Each renaming adds a line, so the last one of a thread wins.
                entries = map(loose, lines(self._path))
                names = {text_at(entry, "id"): line(text_at(entry, "thread_name")) for entry in entries}
                self._read = state, {thread: name for thread, name in names.items() if thread and name}
        return self._read[1]
