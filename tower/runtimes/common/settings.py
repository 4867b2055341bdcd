"""This module reads a runtime's own settings files. Only the keys that a caller asks for ever leave it."""

import json
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import Struct, field

from tower.core.text import line


class Limit(NamedTuple):
    """A Limit is one of a runtime's own limits, as `tower doctor` shows it."""

    key: str
    value: str
    source: str
    meaning: str
    """This says what the setting really limits, and how that bears on tower's orders."""


class Setting(NamedTuple):
    """A Setting is the value of one key, together with the file that sets it."""

    key: str
    value: Any
    source: str


def _parse(path: Path, text: str) -> Any:
    import tomllib

    if path.suffix == ".toml":
        return tomllib.loads(text)
    import json5

    return json5.loads(text)


class Settings(Struct):
    """Settings is a stack of tables, each with its source. A later table overrides an earlier one."""

    tables: list[tuple[str, dict[str, Any]]] = field(default_factory=list)
    unreadable: list[Limit] = field(default_factory=list)
    """Each file that could not be read has an entry here, which gives the cause."""

    @classmethod
    def read(cls, paths: Iterable[Path], parse: Callable[[Path, str], Any] = _parse) -> "Settings":
        settings = cls()
        for path in dict.fromkeys(paths):
            try:
                text = path.read_text("utf-8-sig")
                table = parse(path, text) if text.strip() else {}
            except (FileNotFoundError, NotADirectoryError):
                continue
            except (OSError, ValueError, RecursionError) as error:
                settings.unreadable.append(Limit("unreadable", "?", str(path), line(str(error), 120)))
                continue
            if isinstance(table, dict):
                settings.tables.append((str(path), table))
        return settings

    def __add__(self, other: "Settings") -> "Settings":
        return Settings(self.tables + other.tables, self.unreadable + other.unreadable)

    def below(self, key: str) -> "Settings":
        return Settings([(source, table[key]) for source, table in self.tables if isinstance(table.get(key), dict)])

    def find(self, keys: Sequence[str]) -> Setting | None:
        """Returns the setting that is in force. `keys` are dotted paths: the current name, and then older ones."""
        for source, table in reversed(self.tables):
            for key in keys:
                value: Any = table
                for step in key.split("."):
                    value = value.get(step) if isinstance(value, dict) else None
                if value is not None:
                    return Setting(key, value, source)
        return None

    def limit(self, keys: Sequence[str], default: object, meaning: str) -> Limit:
        setting = self.find(keys) or Setting(keys[0], default, "default")
        return Limit(setting.key, _format(setting.value), setting.source, meaning)


def _format(value: object) -> str:
    if value is None:
        return "unset"
    return line(value if isinstance(value, str) else json.dumps(value, default=str), 80)


def is_true(value: str | None) -> bool:
    """Says whether the value of an environment variable switches something on."""
    return (value or "").strip().lower() in ("1", "true", "yes", "on")
