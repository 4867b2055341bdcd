"""This module lists files in folders that other programs remove at any moment."""

import glob
from pathlib import Path


def matching(folder: Path, pattern: str) -> list[Path]:
    """Returns what matches the pattern below the folder.

    `Path.glob` is not used, because on Python 3.11 it raises if a folder is removed while it searches.
    """
    return [folder / name for name in glob.iglob(pattern, root_dir=folder, recursive=True, include_hidden=True)]
