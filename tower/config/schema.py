"""This module defines what a config file may hold."""

import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from pydantic import Field, PlainValidator

from tower import keymap
from tower.config import Config, Price
from tower.config.shared_url import checked_url
from tower.config.tables import Table, any_case, one_or_more, parsed_by, validated
from tower.core import units
from tower.core.alerts.kinds import URGENCY
from tower.core.alerts.notify import Notify
from tower.core.alerts.runaway import Thresholds
from tower.core.errors import TowerError
from tower.core.events import ToolClass
from tower.core.orders import parse
from tower.core.replay.retention import Retention
from tower.core.text import suggestion
from tower.core.view.hosts import checked

VERSION = 1

Dollars = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class _PriceTable(Table):
    """A _PriceTable is one entry under `[prices]`. Cached tokens cost as much as input unless it says otherwise."""

    input: Dollars
    output: Dollars
    cache_read: Dollars | None = None
    cache_write: Dollars | None = None

    def price(self) -> Price:
        read = self.input if self.cache_read is None else self.cache_read
        write = self.input if self.cache_write is None else self.cache_write
        return Price(self.input, read, write, self.output, write)


def _quantity_or_off(read: Callable[[str], float]) -> PlainValidator:
    """Returns a validator for a quantity that may also be "off", which gives zero."""
    return parsed_by(lambda text: 0 if text in ("off", "0") else read(text), allow_integer=True)


def _pattern(text: str) -> str:
    if not shlex.split(text):
        raise TowerError("a pattern cannot be empty")
    return text


def _switch(value: object) -> bool:
    if value not in ("on", "off") and not isinstance(value, bool):
        raise ValueError('must be "on" or "off"')
    return value in ("on", True)


def _tool_class(text: str) -> str:
    classes = get_args(ToolClass)
    if text not in classes:
        raise TowerError("unknown key" + (suggestion(text, classes) or f": choose from {', '.join(classes)}"))
    return text


_Patterns = Annotated[list[Annotated[str, parsed_by(_pattern)]], one_or_more]


class _AlertsTable(Table):
    """An _AlertsTable is the `[alerts]` table. A threshold of None keeps its default."""

    loop: Annotated[int | None, _quantity_or_off(units.whole)] = None
    silence: Annotated[float | None, _quantity_or_off(units.duration)] = None
    log_growth: Annotated[int | None, _quantity_or_off(units.byte_count)] = None
    free_disk: Annotated[int | None, _quantity_or_off(units.byte_count)] = None
    turn: Annotated[bool | None, PlainValidator(_switch)] = None


class _RecordingsTable(Table):
    """A _RecordingsTable is the `[recordings]` table, which limits how much is kept and for how long."""

    size: Annotated[int, _quantity_or_off(units.byte_count)] = Retention().size
    age: Annotated[float, _quantity_or_off(units.duration)] = Retention().age


def _alert_kind(text: str) -> str:
    if text not in ("all", *URGENCY):
        hint = suggestion(text, URGENCY) or f": choose from all, {', '.join(URGENCY)}"
        raise TowerError(f"no such kind of alert{hint}")
    return text


def _key_list(value: object) -> list[str]:
    listed: list[Any] = value if isinstance(value, list) else [value]
    if not all(isinstance(item, str) for item in listed):
        raise ValueError("must be a key in quotes, or a list of them")
    return listed


_AlertKind = Annotated[Any, parsed_by(_alert_kind)]


class _NotifyTable(Table):
    """A _NotifyTable is the `[notify]` table, which says how each kind of alert calls the operator."""

    bell: Annotated[list[_AlertKind], one_or_more] = Field(default_factory=lambda: list(Notify().bell))
    desktop: Annotated[list[_AlertKind], one_or_more] = Field(default_factory=list)
    commands: dict[_AlertKind, str] = Field(default_factory=dict)


class _SharedTable(Table):
    """A _SharedTable is the `[shared]` table, which names the server on which hosts share limits."""

    url: Annotated[str, parsed_by(checked_url)] = ""


class _ConfigFile(Table):
    """A _ConfigFile is the top level of the config file."""

    version: int = VERSION
    recent: Annotated[float, parsed_by(units.duration)] = Config.recent
    prices: dict[str, _PriceTable] = Field(default_factory=dict)
    rules: Annotated[list[Annotated[Any, parsed_by(parse.rule)]], one_or_more] = Field(default_factory=list)
    default_budget: bool = True
    hold_prompts: bool = True
    copies: Annotated[int, _quantity_or_off(units.byte_count)] = Config.copies
    text_index: bool = True
    tools: dict[Annotated[ToolClass, parsed_by(_tool_class)], _Patterns] = Field(default_factory=dict)
    alerts: _AlertsTable = _AlertsTable()
    recordings: _RecordingsTable = _RecordingsTable()
    hosts: Annotated[list[Annotated[str, parsed_by(checked)]], one_or_more] = Field(default_factory=list)
    watch_hosts: bool = True
    ssh: Annotated[Literal["built-in", "system"], any_case] = "built-in"
    theme: str = Config.theme
    keys: dict[Annotated[str, parsed_by(keymap.remappable)], Annotated[list[str], PlainValidator(_key_list)]] = Field(
        default_factory=dict
    )
    notify: _NotifyTable = _NotifyTable()
    shared: _SharedTable = _SharedTable()


def validate(table: dict[str, Any], text: str, path: Path) -> Config:
    """Turns a parsed file into a Config, or raises a TowerError that names the first fault."""
    file = validated(_ConfigFile, table, text, path, VERSION)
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
        hold_prompts=file.hold_prompts,
        tools=file.tools,
        copies=file.copies,
        text_index=file.text_index,
        alerts=alerts,
        recordings=Retention(file.recordings.size, file.recordings.age),
        hosts=tuple(dict.fromkeys(file.hosts)),
        watch_hosts=file.watch_hosts,
        system_ssh=file.ssh == "system",
        shared_url=file.shared.url,
        theme=file.theme,
        keys=remapped,
        notify=Notify(tuple(file.notify.bell), tuple(file.notify.desktop), file.notify.commands),
    )
