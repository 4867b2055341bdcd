"""Changes one key of the config file, and keeps its comments and layout."""

from pathlib import Path

import tomlkit

from tower import config

_BOM = "\ufeff"


def with_key(path: Path, key: str, value: object) -> bytes:
    """The file's new content. Raises if it is broken as it stands."""
    config.load(path)
    text = path.read_bytes().decode() if path.exists() else "version = 1\n"
    document = tomlkit.parse(text.removeprefix(_BOM).replace("\r\n", "\n"))
    if isinstance(value, list) and isinstance(standing := document.get(key), list):
        # In place, for the sake of the comments among its items.
        for item in [item for item in standing if item not in value]:
            standing.remove(item)
        standing.extend(item for item in value if item not in list(standing))
    else:
        document[key] = value
    changed = tomlkit.dumps(document)
    return (_BOM * text.startswith(_BOM) + (changed.replace("\n", "\r\n") if "\r\n" in text else changed)).encode()
