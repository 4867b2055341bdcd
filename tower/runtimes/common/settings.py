"""A runtime's own settings, read to be shown by `tower doctor`. Only the keys that are asked for ever leave here."""

import json
import tomllib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from tower.core.text import line


class Limit(NamedTuple):
    key: str
    value: str
    source: str
    meaning: str
    """What it really limits, and how that bears on tower's orders."""


def _parse(path: Path, text: str) -> Any:
    if path.suffix == ".toml":
        return tomllib.loads(text)
    import json5

    return json5.loads(text)


@dataclass
class Settings:
    """Tables with their sources. A later one wins."""

    tables: list[tuple[str, dict[str, Any]]] = field(default_factory=list)
    complaints: list[Limit] = field(default_factory=list)

    @classmethod
    def read(cls, paths: Iterable[Path], parse: Callable[[Path, str], Any] = _parse) -> "Settings":
        settings = cls()
        for path in dict.fromkeys(paths):
            try:
                text = path.read_text("utf-8-sig")
                if isinstance(table := parse(path, text) if text.strip() else {}, dict):
                    settings.tables.append((str(path), table))
            except (FileNotFoundError, NotADirectoryError):
                pass
            except (OSError, ValueError, RecursionError) as error:
                settings.complaints.append(Limit("unreadable", "?", str(path), line(str(error), 120)))
        return settings

    def __add__(self, other: "Settings") -> "Settings":
        return Settings(self.tables + other.tables, self.complaints + other.complaints)

    def below(self, key: str) -> "Settings":
        return Settings([(source, table[key]) for source, table in self.tables if isinstance(table.get(key), dict)])

    def limit(self, keys: Sequence[str], default: object, meaning: str) -> Limit:
        """`keys` are dotted paths: the current name, then older ones."""
        for source, table in reversed(self.tables):
            for key in keys:
                value: Any = table
                for step in key.split("."):
                    value = value.get(step) if isinstance(value, dict) else None
                if value is not None:
                    return Limit(key, _shown(value), source, meaning)
        return Limit(keys[0], _shown(default), "default", meaning)


def _shown(value: object) -> str:
    return "unset" if value is None else line(value if isinstance(value, str) else json.dumps(value, default=str), 80)
