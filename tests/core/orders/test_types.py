"""Each kind of order is one class and one row, and the orders that earlier releases stored still open."""

from typing import get_args

import msgspec
import pytest

from tower.core.orders import parse
from tower.core.orders.scope import EVERYTHING
from tower.core.orders.syntax import SYNTAX
from tower.core.orders.types import BaseOrder, Kind, Order, QuotaHold


def test_every_kind_has_its_class_and_its_row():
    kinds = {order_type(EVERYTHING, "all", 0).kind: order_type for order_type in get_args(Order)}
    rows = {verb: row.order_type for verb, row in SYNTAX.items() if row.order_type}
    assert set(kinds.values()) == set(BaseOrder.__subclasses__())
    assert set(kinds) == set(get_args(Kind))
    assert rows | {"quota": QuotaHold} == kinds


@pytest.mark.parametrize(
    ("rule", "terms"),
    [
        ("serialize all", {}),
        ("guard all protect", {}),
        ("throttle all auto --hours 13-18", {"auto": True, "hours": {"start": 780, "end": 1080}}),
        ("rate all 20", {"limit": 20}),
        ("waves all 8 --gap 30s --confirm", {"limit": 8, "gap": 30.0, "confirm": True}),
        ("tools all external ask", {"tool_class": "external", "confirm": True}),
        ("budget all --usd 5 --spawns 3", {"caps": [["usd", 5.0], ["spawns", 3]]}),
    ],
)
def test_an_order_that_was_stored_with_the_fields_of_every_kind_opens(rule, terms):
    stored = {
        "kind": rule.split()[0], "scope": {"kind": "all", "name": ""}, "label": "all", "placed_at": 0, "limit": None,
        "until": None, "victims": [], "auto": False, "hours": None, "gap": 0.0, "confirm": False, "tool_class": None,
        "caps": [], "source": "config",
    }  # fmt: skip
    assert msgspec.json.decode(msgspec.json.encode(stored | terms), type=Order) == parse.rule(rule)
