"""Checks a TOML table against a model, and names the first fault with its place."""

from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from tower.core.errors import TowerError
from tower.core.text import line


class Table(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


T = TypeVar("T", bound=Table)


def validated(model: type[T], table: dict[str, Any], path: Path, newest: int) -> T:
    if isinstance(version := table.get("version"), int) and version > newest:
        raise TowerError(f"{path}: version {version} is from a newer tower, which this one cannot read")
    try:
        return model.model_validate(table)
    except ValidationError as error:
        # A key that is misspelled also makes the right one go missing.
        first = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
        place = ".".join(str(part + 1 if isinstance(part, int) else part) for part in first["loc"] if part != "[key]")
        causes = {"extra_forbidden": "unknown key", "value_error": first["msg"].removeprefix("Value error, ")}
        raise TowerError(f"{path}: {line(place)}: {causes.get(first['type'], first['msg'].lower())}") from None
