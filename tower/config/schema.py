"""What a config file may hold."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from tower.config import Config, Price
from tower.core.errors import TowerError
from tower.core.text import duration, line

VERSION = 1

Dollars = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class _Price(_Table):
    input: Dollars
    output: Dollars
    cache_read: Dollars | None = None
    cache_write: Dollars | None = None

    def price(self) -> Price:
        read, write = (self.input if rate is None else rate for rate in (self.cache_read, self.cache_write))
        return Price(self.input, read, write, self.output, write)


class _File(_Table):
    version: int = VERSION
    recent: str = "1h"
    prices: dict[str, _Price] = {}


def validate(table: dict[str, Any], path: Path) -> Config:
    if isinstance(version := table.get("version"), int) and version > VERSION:
        raise TowerError(f"{path}: version {version} is from a newer tower, which this one cannot read")
    try:
        file = _File.model_validate(table)
        return Config(duration(file.recent), {model: entry.price() for model, entry in file.prices.items()})
    except ValidationError as error:
        first = error.errors()[0]
        cause = "unknown key" if first["type"] == "extra_forbidden" else first["msg"].lower()
        raise TowerError(f"{path}: {line('.'.join(map(str, first['loc'])))}: {cause}") from None
    except TowerError as error:
        raise TowerError(f"{path}: recent: {error}") from None
