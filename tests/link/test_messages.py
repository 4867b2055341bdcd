"""Each request's declarations are consistent, and each request survives the wire."""

import msgspec
import pytest

from tower.core.orders.parse import parse
from tower.link import messages as msg

REQUESTS = [
    msg.Hello(),
    msg.Watch(),
    msg.Look(),
    msg.Locate("t"),
    msg.Describe("t"),
    msg.FindLogs("t"),
    msg.Read("t"),
    msg.Examine("t"),
    msg.ListOrders(),
    msg.Give(parse("pause t")),
    msg.Answer("t", ["once"]),
    msg.ShowQuestion("t"),
    msg.LeaveToPane("t"),
    msg.Tell("t", "Hello."),
    msg.Undo("id"),
    msg.Preview("kill", "t"),
    msg.Perform("kill", "t"),
    msg.Dismiss("t"),
    msg.Poll("t"),
    msg.Rehook(),
    msg.Flush(),
    msg.Visit("t", 1, "/shop"),
    msg.ExaminePast("t", 1.0),
    msg.ListSwarms(),
    msg.ListExpenses(0.0),
    msg.Search("login", 10),
    msg.Recall("t"),
    msg.Ping(),
    msg.Run("box2", ["du"]),
    msg.Typed("y"),
]


def test_every_request_is_tried_here():
    declared = {kind for kind in msg.Request.__subclasses__() if kind.__module__ == msg.__name__}
    assert {type(request) for request in REQUESTS} == declared


@pytest.mark.parametrize("message", REQUESTS, ids=lambda message: type(message).__name__)
def test_a_request_is_consistent_and_its_declarations_stay_off_the_wire(message):
    encoded = msg.encode(message)
    assert msg.REQUEST.decode(encoded) == message
    assert not msgspec.json.decode(encoded).keys() & msg.Request.__annotations__.keys()
    assert bool(message.target_field) == (message.route is msg.Route.BY_TARGET)
    if message.target_field:
        assert (message.routing_target(), message.with_target("other").routing_target()) == ("t", "other")
    if message.is_undoable:
        assert message.is_control
    if message.is_control:
        assert message.route not in (msg.Route.EVERY_HOST, msg.Route.SELECTED_HOSTS)
        assert not message.reconnects
