"""This module checks a TOML table against a model, and names the first fault with its place."""

from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from tower.core.errors import TowerError
from tower.core.text import line


class Table(BaseModel):
    """A Table is the model of a TOML table. It refuses unknown keys, and converts no types."""

    model_config = ConfigDict(extra="forbid", strict=True)


T = TypeVar("T", bound=Table)


def validated(model: type[T], table: dict[str, Any], path: Path, newest: int) -> T:
    """Returns the table as a model, or raises TowerError. `newest` is the last version of the format that is known."""
    version = table.get("version")
    if isinstance(version, int) and version > newest:
        raise TowerError(f"{path}: version {version} is from a newer tower, which this one cannot read")
    try:
        return model.model_validate(table)
    except ValidationError as error:
        # A misspelled key also makes the right one go missing, so an unknown key is reported first.
        first = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
        raise TowerError(f"{path}: {_location(first['loc'])}: {_cause(first['type'], first['msg'])}") from None


def _location(parts: tuple[int | str, ...]) -> str:
    """Returns a place such as `rules.2`. The items of a list are counted from one."""
    names = [str(part + 1) if isinstance(part, int) else part for part in parts if part != "[key]"]
    return line(".".join(names))


def _cause(kind: str, message: str) -> str:
    if kind == "extra_forbidden":
        return "unknown key"
    if kind == "value_error":
        return message.removeprefix("Value error, ")
    return message.lower()
