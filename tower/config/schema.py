"""What a config file may hold."""

import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import Field, PlainValidator

from tower import keymap
from tower.config import Config, Price
from tower.config.tables import Table, validated
from tower.core import units
from tower.core.alerts.kinds import URGENCY
from tower.core.alerts.notify import Notify
from tower.core.alerts.runaway import Thresholds
from tower.core.errors import TowerError
from tower.core.events import ToolClass
from tower.core.orders import parse
from tower.core.replay.retention import Retention
from tower.core.view.hosts import checked

VERSION = 1

T = TypeVar("T")
Dollars = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class _Price(Table):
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


class _Alerts(Table):
    loop: Annotated[int | None, _or_off(units.whole)] = None
    silence: Annotated[float | None, _or_off(units.duration)] = None
    log_growth: Annotated[int | None, _or_off(units.byte_count)] = None
    free_disk: Annotated[int | None, _or_off(units.byte_count)] = None


class _Recordings(Table):
    size: Annotated[int, _or_off(units.byte_count)] = Retention().size
    age: Annotated[float, _or_off(units.duration)] = Retention().age


def _kind(text: str) -> str:
    if text not in ("all", *URGENCY):
        raise TowerError(f"no such kind of alert: choose from all, {', '.join(URGENCY)}")
    return text


def _one_or_more(value: object) -> list[str]:
    listed: list[Any] = value if isinstance(value, list) else [value]
    if not all(isinstance(item, str) for item in listed):
        raise ValueError("must be a key in quotes, or a list of them")
    return listed


_Kind = Annotated[Any, _typed(_kind)]


class _Notify(Table):
    bell: list[_Kind] = Field(default_factory=lambda: list(Notify().bell))
    desktop: list[_Kind] = Field(default_factory=list)
    commands: dict[_Kind, str] = Field(default_factory=dict)


class _File(Table):
    version: int = VERSION
    recent: Annotated[float, _typed(units.duration)] = Config.recent
    prices: dict[str, _Price] = Field(default_factory=dict)
    rules: list[Annotated[Any, _typed(parse.rule)]] = Field(default_factory=list)
    default_budget: bool = True
    copies: Annotated[int, _or_off(units.byte_count)] = Config.copies
    tools: dict[ToolClass, list[Annotated[str, _typed(_pattern)]]] = Field(default_factory=dict)
    alerts: _Alerts = _Alerts()
    recordings: _Recordings = _Recordings()
    hosts: list[Annotated[str, _typed(checked)]] = Field(default_factory=list)
    ssh: Literal["built-in", "system"] = "built-in"
    theme: str = Config.theme
    keys: dict[str, Annotated[list[str], PlainValidator(_one_or_more)]] = Field(default_factory=dict)
    notify: _Notify = _Notify()


def validate(table: dict[str, Any], path: Path) -> Config:
    file = validated(_File, table, path, VERSION)
    for index, rule in enumerate(file.rules):
        if any(rule.key == earlier.key for earlier in file.rules[:index]):
            raise TowerError(f"{path}: rules.{index + 1}: an earlier rule already sets {rule.kind} on {rule.label}")
    try:
        remapped = keymap.checked(file.keys)
    except TowerError as error:
        raise TowerError(f"{path}: keys: {error}") from None
    prices = {model: entry.price() for model, entry in file.prices.items()}
    alerts = Thresholds(**{name: value for name, value in file.alerts if value is not None})
    return Config(
        recent=file.recent,
        prices=prices,
        rules=tuple(file.rules),
        default_budget=file.default_budget,
        tools=file.tools,
        copies=file.copies,
        alerts=alerts,
        recordings=Retention(file.recordings.size, file.recordings.age),
        hosts=tuple(dict.fromkeys(file.hosts)),
        system_ssh=file.ssh == "system",
        theme=file.theme,
        keys=remapped,
        notify=Notify(tuple(file.notify.bell), tuple(file.notify.desktop), file.notify.commands),
    )
