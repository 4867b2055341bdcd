"""This module mends the numbers in a record, so that one bad count costs only itself.

Providers and relays have logged counts that are negative, fractional, quoted or NaN.
"""

from contextlib import suppress
from functools import cache
from typing import Annotated, Any

import msgspec
from msgspec import inspect

_LARGEST = 2**53

Count = Annotated[int, msgspec.Meta(ge=0, le=_LARGEST)] | None
Dollars = Annotated[float, msgspec.Meta(ge=0, le=_LARGEST)] | None

_type_info = cache(inspect.type_info)


def mended(record: Any, shape: Any) -> Any:
    """Returns a decoded JSON value in which each field that `shape` declares as a Count or as Dollars is valid.

    A field that is null is left out.
    """
    return _mended(record, _type_info(shape))


def _mended(value: Any, kind: inspect.Type) -> Any:
    match kind:
        case inspect.IntType(ge=0):
            number = _amount(value)
            return number and round(number)
        case inspect.FloatType(ge=0):
            return _amount(value)
        case inspect.StructType() if isinstance(value, dict):
            # Relays send null for a field that they mean to leave out.
            given = {name: inner for name, inner in value.items() if inner is not None}
            present = [field for field in kind.fields if field.encode_name in given]
            return given | {field.encode_name: _mended(given[field.encode_name], field.type) for field in present}
        case inspect.ListType() if isinstance(value, list):
            return [_mended(item, kind.item_type) for item in value]
        case inspect.UnionType():
            for member in kind.types:
                value = _mended(value, member)
    return value


def as_count(value: Any) -> int:
    return round(_amount(value) or 0)


def _amount(value: Any) -> float | None:
    """Returns None for what cannot be an amount."""
    with suppress(TypeError, ValueError, OverflowError):
        if not isinstance(value, bool) and 0 <= float(value) <= _LARGEST:
            return float(value) or 0
    return None
