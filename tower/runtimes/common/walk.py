"""This module lists the files below a runtime's log folders, through symbolic links too."""

import os
from collections.abc import Container, Iterable, Iterator
from pathlib import Path


def files_below(folders: Iterable[Path], mark: str, skipped: Container[str] = ()) -> Iterator[str]:
    """Yields the path of each file with the mark in its name, and enters no folder that has a skipped name.

    A link is followed only to a place that has not been listed, and never to one above the folder, such as the home.
    """
    listed: list[str] = []
    for folder in folders:
        top = _real(str(folder))
        links = [str(folder)]
        while links:
            start = links.pop(0)
            real = _real(start)
            if not (real.startswith(tuple(listed)) or (top.startswith(real) and top != real)):
                listed.append(real)
                yield from _walk(start, mark, skipped, links)


def _real(folder: str) -> str:
    """The path ends in a slash, so that it is a prefix only of what is in the folder."""
    return os.path.join(os.path.realpath(folder), "")


def _walk(top: str, mark: str, skipped: Container[str], links: list[str]) -> Iterator[str]:
    """Yields the files below a folder, and adds the links to other folders to `links`."""
    pending = [top]
    while pending:
        try:
            with os.scandir(pending.pop()) as scan:
                entries = list(scan)
        except OSError:
            continue
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                if entry.name not in skipped:
                    pending.append(entry.path)
            elif entry.is_symlink() and os.path.isdir(entry.path):
                if entry.name not in skipped:
                    links.append(entry.path)
            elif mark in entry.name:
                yield entry.path
