"""This module lists files in folders that other programs remove at any moment."""

import glob
import os
from pathlib import Path


def matching(folder: Path, pattern: str) -> list[Path]:
    """Returns what matches the pattern below the folder.

    `Path.glob` is not used, because on Python 3.11 it raises if a folder is removed while it searches.
    """
    return [folder / name for name in glob.iglob(pattern, root_dir=folder, recursive=True, include_hidden=True)]


def files_in(folder: str | Path) -> list[str]:
    """Returns the files in a folder and in those below it. It follows no link to a folder."""
    return [f"{top}/{name}" for top, _, names in os.walk(folder) for name in names]
