"""What a config file may hold."""

import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, PlainValidator, ValidationError

from tower.config import Config, Price
from tower.core import phrases, units
from tower.core.errors import TowerError
from tower.core.events import ToolClass
from tower.core.symptoms import Thresholds
from tower.core.text import line

VERSION = 1

T = TypeVar("T")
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


def _typed(read: Callable[[str], T], *also: type) -> PlainValidator:
    """A value that is written as on the command line. `also` are the TOML types that may stand for such a text."""

    def validator(value: object) -> T:
        if type(value) not in (str, *also):
            raise ValueError("must be text in quotes" + " or a whole number" * bool(also))
        try:
            return read(str(value))
        except TowerError as error:
            raise ValueError(str(error)) from None

    return PlainValidator(validator)


def _or_off(read: Callable[[str], float]) -> PlainValidator:
    return _typed(lambda text: 0 if text in ("off", "0") else read(text), int)


def _pattern(text: str) -> str:
    if not shlex.split(text):
        raise TowerError("a pattern cannot be empty")
    return text


class _Alerts(_Table):
    loop: Annotated[int | None, _or_off(units.whole)] = None
    silence: Annotated[float | None, _or_off(units.duration)] = None
    log_growth: Annotated[int | None, _or_off(units.byte_count)] = None
    free_disk: Annotated[int | None, _or_off(units.byte_count)] = None


class _File(_Table):
    version: int = VERSION
    recent: Annotated[float, _typed(units.duration)] = Config.recent
    prices: dict[str, _Price] = {}
    rules: list[Annotated[Any, _typed(phrases.rule)]] = []
    default_budget: bool = True
    tools: dict[ToolClass, list[Annotated[str, _typed(_pattern)]]] = {}
    alerts: _Alerts = _Alerts()


def validate(table: dict[str, Any], path: Path) -> Config:
    if isinstance(version := table.get("version"), int) and version > VERSION:
        raise TowerError(f"{path}: version {version} is from a newer tower, which this one cannot read")
    try:
        file = _File.model_validate(table)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(str(part + 1 if isinstance(part, int) else part) for part in first["loc"] if part != "[key]")
        causes = {"extra_forbidden": "unknown key", "value_error": first["msg"].removeprefix("Value error, ")}
        raise TowerError(f"{path}: {line(place)}: {causes.get(first['type'], first['msg'].lower())}") from None
    for index, rule in enumerate(file.rules):
        if any(rule.key == earlier.key for earlier in file.rules[:index]):
            raise TowerError(f"{path}: rules.{index + 1}: an earlier rule already sets {rule.kind} on {rule.label}")
    prices = {model: entry.price() for model, entry in file.prices.items()}
    alerts = Thresholds(**{name: value for name, value in file.alerts if value is not None})
    return Config(file.recent, prices, tuple(file.rules), file.default_budget, file.tools, alerts)
