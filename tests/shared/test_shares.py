"""What a gate takes from the shared server, and what it may use once that is lost. No test here needs a server."""

import msgspec
import pytest

from tests.support.paths import FORMATS
from tests.support.world import World
from tower.config.shared_url import checked_url, without_secrets
from tower.core.errors import TowerError
from tower.core.orders.scope import EVERYTHING, Scope
from tower.core.orders.types import Budget, Pause, Rate, Throttle
from tower.core.sharing import SharedGrants, SlotGrant
from tower.host import changes
from tower.shared import memory, records
from tower.shared.protocol import LEASE_S, Allotment, ServerReply
from tower.shared.shares import HostShares


@pytest.fixture
def world():
    world = World()
    world.apply(changes.SharesSet(SharedGrants({}, 0, {})))
    for name in "abcdef":
        world.start(name)
    return world


def wanted(world):
    return {order.kind: need.wanted for order, need in world.model.shared_needs().slots.items()}


def grant(world, **slots):
    grants = {order.key: SlotGrant(slots.get(order.kind, 0)) for order in world.given}
    world.apply(changes.SharesSet(SharedGrants(grants, 0, {})))


def test_a_host_wants_only_the_slots_that_it_could_use(world):
    for order in ("throttle all 4", "throttle all 9 --shared", "rate all 50 --shared"):
        world.order(order)
    tickets = [world.ask(name) for name in "abcdef"]
    assert wanted(world) == {"rate": 4, "throttle": 0}
    grant(world, rate=3)
    assert (wanted(world), sum(map(world.granted, tickets))) == ({"rate": 4, "throttle": 3}, 0)
    grant(world, rate=3, throttle=2)
    assert sum(map(world.granted, tickets)) == 2


def test_a_grant_above_the_limit_gives_no_more_than_the_limit(world):
    world.order("throttle all 2 --shared")
    grant(world, throttle=99)
    assert sum(world.granted(world.ask(name)) for name in "abcdef") == 2


@pytest.mark.parametrize(("limit", "had", "at_once", "later"), [(9, 9, 3, 3), (9, 1, 1, 3), (2, 0, 0, 1)])
def test_a_lost_server_leaves_an_even_share_but_no_host_gains_at_once(world, limit, had, at_once, later):
    world.order(f"throttle all {limit} --shared")
    (order,) = world.given
    shares = HostShares(memory.ServerMemory())
    shares.take(ServerReply(3, "", {records.name_of(order): Allotment(had, had, 0)}, {}), 0, 0.0)
    shares.lose_server(1.0)
    slots = [shares.grants(world.model.shared_needs(), now).slots[order.key].slots for now in (1.0, 1.0 + LEASE_S)]
    assert slots == [at_once, later]


@pytest.mark.parametrize(
    "order",
    [
        Pause(EVERYTHING, "all", 0),
        Throttle(EVERYTHING, "all", 0, limit=3),
        Throttle(EVERYTHING, "all", 0, limit=0, shared=True),
        Throttle(Scope("thread", "a"), "a", 0, limit=3, shared=True),
        Rate(EVERYTHING, "all", 1e30, shared=True),
        Budget(EVERYTHING, "all", 0, per_day=True, shared=True),
        Budget(EVERYTHING, "all", 0, caps=(("spawns", 1),), per_day=True, shared=True),
    ],
    ids=str,
)
def test_a_record_becomes_a_sound_shared_limit_or_nothing(order):
    assert records.decode(records.name_of(order), msgspec.json.encode(order).decode()) is None


def test_the_stored_copy_of_format_1_opens():
    remembered = memory.load(FORMATS / "shared-1.json")
    ((name, record),) = remembered.records.items()
    assert str(records.decode(name, record.value)) == "shared budget of $50.00 a day on all"
    assert (remembered.hosts, remembered.sums[name]["box2-0a1b2c3d"]) == (3, {"tokens": 1200, "usd": 4.5})


def test_no_password_is_shown_whether_the_url_is_sound_or_not():
    assert without_secrets(checked_url(" valkeys://me:sesame@box:6380/2?password=sesame ")) == "valkeys://box:6380/2"
    for url in ("http://:sesame@box", "redis://:12/sesame@box/0", "redis://:1#sesame@box", "sesame@box:6379"):
        with pytest.raises(TowerError, match="must be like") as refusal:
            checked_url(url)
        assert "sesame" not in str(refusal.value)
