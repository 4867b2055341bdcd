"""This module checks a TOML table against a model, and names the first fault with its place."""

import re
import tomllib
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, PlainValidator, ValidationError
from pydantic_core import ErrorDetails

from tower.core.errors import TowerError
from tower.core.text import line, suggestion

Location = Sequence[int | str]
_RENAMED = "renamed-"
_MAX_TRIED_PLACES = 200


class Table(BaseModel):
    """A Table is the model of a TOML table. It refuses unknown keys, and converts no types."""

    model_config = ConfigDict(extra="forbid", strict=True)


T = TypeVar("T", bound=Table)

one_or_more = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
"""With this, a list of one text may be written without its brackets."""
any_case = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)


def parsed_by(read: Callable[[str], object], allow_integer: bool = False) -> PlainValidator:
    """Returns a validator for a value that is written as on the command line."""

    def validator(value: object) -> object:
        if allow_integer and type(value) not in (str, int):
            raise ValueError("must be text in quotes or a whole number")
        if not allow_integer and not isinstance(value, str):
            raise ValueError("must be text in quotes")
        try:
            return read(str(value))
        except TowerError as error:
            raise ValueError(str(error)) from None

    return PlainValidator(validator)


def validated(model: type[T], table: dict[str, Any], text: str, path: Path, newest: int) -> T:
    """Returns the table of a text as a model, or raises TowerError. `newest` is the last version that is known."""
    version = table.get("version")
    if isinstance(version, int) and version > newest:
        raise TowerError(f"{path}: version {version} is from a newer tower, which this one cannot read")
    try:
        return model.model_validate(table)
    except ValidationError as error:
        # A misspelled key also makes the right one go missing, so an unknown key is reported first.
        first = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
        raise TowerError(f"{path}: {_describe(first, model, text)}") from None


def _describe(fault: ErrorDetails, model: type[Table], text: str) -> str:
    location = [part for part in fault["loc"] if part != "[key]"]
    # The items of a list are counted from one.
    place = line(".".join(str(part + 1) if isinstance(part, int) else part for part in location))
    if fault["type"] == "extra_forbidden":
        key = str(location[-1])
        if key in model.model_fields:
            return f"{place}: unknown key{_on_line(text, location)}; it belongs at the top, above the first table"
        return f"{place}: unknown key{_on_line(text, location)}{suggestion(key, _keys_beside(model, location))}"
    cause = fault["msg"].removeprefix("Value error, ") if fault["type"] == "value_error" else fault["msg"].lower()
    if "[key]" in fault["loc"]:
        return f"{place}: {cause}{_on_line(text, location, ' (line {})')}"
    return f"{place}: {cause}"


def _keys_beside(model: type[Table], location: Location) -> list[str]:
    """Returns the keys of the table that holds this location."""
    for part in location[:-1]:
        if part in model.model_fields:
            model = next(_tables_in(model.model_fields[str(part)].annotation), model)
    return [field.alias or name for name, field in model.model_fields.items()]


def _tables_in(annotation: object) -> Iterator[type[Table]]:
    if isinstance(annotation, type) and issubclass(annotation, Table):
        yield annotation
    for argument in get_args(annotation):
        yield from _tables_in(argument)


def _on_line(text: str, location: Location, template: str = " on line {}") -> str:
    """The parser gives no positions. So each place where the key's name stands is renamed in turn, and looked for."""
    *outer, key = location
    for found in islice(re.finditer(re.escape(str(key)), text), _MAX_TRIED_PLACES):
        with suppress(ValueError, LookupError, TypeError):
            table: Any = tomllib.loads(text[: found.start()] + _RENAMED + text[found.start() :])
            for part in outer:
                table = table[part]
            if f"{_RENAMED}{key}" in table:
                return template.format(text.count("\n", 0, found.start()) + 1)
    return ""
