"""This module changes one key of the config file, and keeps its comments and layout."""

from pathlib import Path

import tomlkit

from tower import config

_BOM = "\ufeff"


def with_key(path: Path, key: str, value: object) -> bytes:
    """Returns the file's content with one key set. Raises TowerError if the file is already broken."""
    config.load(path)
    text = path.read_bytes().decode() if path.exists() else "version = 1\n"
    document = tomlkit.parse(text.removeprefix(_BOM).replace("\r\n", "\n"))
    current = document.get(key)
    if isinstance(value, list) and isinstance(current, list):
        # The list is changed in place, which keeps the comments among its items.
        for item in [item for item in current if item not in value]:
            current.remove(item)
        current.extend(item for item in value if item not in list(current))
    else:
        document[key] = value
    changed = tomlkit.dumps(document)
    if "\r\n" in text:
        changed = changed.replace("\n", "\r\n")
    if text.startswith(_BOM):
        changed = _BOM + changed
    return changed.encode()
