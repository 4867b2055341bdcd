"""An export without `--with-text` holds nothing that was said, and still replays like its recording."""

import random
import re
from typing import Literal, NamedTuple

import pytest
from msgspec import Struct, inspect
from msgspec.structs import replace

from tests.archive.test_timeline import Watched
from tests.support.recorded import timeline_of
from tests.support.scene import Scene, in_waves, night
from tower.core import events as ev
from tower.core.export_policy import WITHHELD, Public
from tower.core.replay import codec
from tower.core.replay.redaction import redact

IDS_PATHS_AND_NAMES = {
    "ThreadDescribed.likely_provider", "ThreadDescribed.default_provider", "TokensSpent.provider", "TokensSpent.doubt",
    "Terms.tier", "Terms.region", "Terms.tool", "AgentMessage.id", "QueuedSpawn.parent", "ChildModel.model",
    "thread", "victims", "Scope.name", "AgentLaunched.agent", "SpawnStarted.root", "StandInReplaced.stand_in",
    "ThreadDescribed.runtime", "ThreadDescribed.parent", "ThreadDescribed.root", "ThreadDescribed.spawn_call",
    "ThreadDescribed.cwd", "ThreadDescribed.provider", "ThreadDescribed.model", "TokensSpent.model",
    "ThreadDescribed.label", "ThreadDescribed.alias", "SpawnRequested.label", "SpawnRequested.parent", "Spawn.id",
    "ToolStarted.call", "ToolStarted.tool", "ToolEnded.call", "QuestionAsked.call", "LogRead.key", "FileRead.path",
    "FileWritten.path", "FileWritten.shared", "Ruled.subject", "OrderStatus.target", "BudgetUsage.target",
    "Alert.scope", "Alert.lost_from", "WriteRefused.path", "OverwriteNoted.path", "ConflictNoted.path",
}  # fmt: skip
"""A label is here because a child's short name is exported. Titles and quotations have tests of their own."""
PROVIDERS_WORDS = {"TurnEnded.reason", "TurnEnded.error", "RequestRetried.error", "Alert.message"}


def plant(kind, rng, where=""):
    """Builds a value of the type, in which each text is a secret that names its field."""
    match kind:
        case inspect.StructType():
            name = kind.cls.__name__
            fields = {field.name: plant(field.type, rng, f"{name}.{field.name}") for field in kind.fields}
            if fields.get("trouble") or fields.get("kind") == "quota":
                fields |= {field: "the provider's words" for field in fields if f"{name}.{field}" in PROVIDERS_WORDS}
            return kind.cls(**fields)
        case inspect.Metadata():
            return plant(kind.type, rng, where)
        case inspect.UnionType():
            return plant(rng.choice(kind.types), rng, where)
        case inspect.LiteralType():
            return rng.choice(kind.values)
        case inspect.StrType():
            return f"<{where}>"
        case inspect.VarTupleType():
            return (plant(kind.item_type, rng, where),)
        case inspect.FrozenSetType():
            return frozenset([plant(kind.item_type, rng, where)])
        case inspect.TupleType():
            return tuple(plant(item, rng, where) for item in kind.item_types)
    return {inspect.IntType: 7, inspect.FloatType: 7.0, inspect.BoolType: True, inspect.NoneType: None}[type(kind)]


@pytest.mark.parametrize("kind", sorted(codec.RECORDED, key=str), ids=lambda kind: kind.__name__)
def test_a_secret_in_any_text_field_stays_out_of_an_export(kind):
    rng, described = random.Random(0), inspect.type_info(kind)
    data = codec.encode(redact([plant(described, rng) for _ in range(200)]))
    exported = set(re.findall(r"<(\w+\.\w+)>", data.decode()))
    assert f"{kind.__name__}.thread" in exported
    assert {name for name in exported if IDS_PATHS_AND_NAMES.isdisjoint([name, name.partition(".")[2]])} == set()
    assert len(codec.decode(data)) == 200


class Pair(NamedTuple):
    text: str
    number: int


class Inner(Struct, frozen=True):
    id: Public
    text: str


class Careless(ev.Event, frozen=True):
    """Its author has declared almost nothing."""

    text: str | None
    mode: Literal["fast"] | str
    partly_public: tuple[Public, str]
    nested: dict[str, list[Inner]]
    pair: Pair
    data: bytes


def test_an_event_that_is_not_marked_is_neither_recorded_nor_exported():
    class Derived(ev.TurnStarted, frozen=True):
        pass

    assert Careless not in codec.RECORDED
    assert redact([Derived("a", 1), Careless("a", 1, "", "", ("", ""), {}, Pair("", 0), b"")]) == []


def test_text_with_no_declaration_is_withheld_at_any_depth(monkeypatch):
    monkeypatch.setattr(Careless, "is_recorded", classmethod(lambda cls: True))
    event = Careless("a", 1, "x", "fast", ("x", "x"), {"x": [Inner("id", "x")]}, Pair("x", 2), b"x")
    expected = Careless(
        "a", 1, WITHHELD, "fast", (WITHHELD, WITHHELD), {WITHHELD: [Inner("id", WITHHELD)]}, Pair(WITHHELD, 2), b""
    )
    assert redact([event, replace(event, mode="x")]) == [expected, replace(expected, mode=WITHHELD)]


@pytest.mark.parametrize(
    ("about", "exported"),
    [
        ({"label": "shop: Secret plan", "cwd": "/home/dev/shop"}, "shop"),
        ({"label": "Secret plan"}, ""),
        ({"label": "Secret: the plan", "cwd": "/home/dev/shop"}, "shop"),
        ({"label": "cart", "parent": "root"}, "cart"),
        ({"label": "find the secret key", "parent": "root", "task": "find the\nsecret key now"}, ""),
        ({"label": "find the secret…", "parent": "root"}, ""),
        ({"label": "migration", "planned_wave": 0}, "migration"),
    ],
)
def test_a_name_is_exported_but_not_a_title_or_the_start_of_a_task(about, exported):
    (event,) = redact([ev.ThreadDescribed("a", 1, **about)])
    assert event.label == exported


def test_a_title_does_not_leave_by_way_of_an_order_or_a_hold():
    scene = Scene()
    scene.agent("root", None, [])
    scene.agent("child", "root", [])
    scene.tell(ev.ThreadDescribed, "root", label="shop: Secret plan")
    scene.order("guard root protect")
    for name in ("root", "child"):
        scene.ask(name, "tool", call=name, files=(("/home/dev/shop/a.py", "edit"),))
    scene.order("pause root")
    events = scene.recording()
    assert b"after shop: Secret plan" in codec.encode(events)
    assert b"Secret" not in codec.encode(redact(events))
    timeline = timeline_of(redact(events))
    orders = {str(status.order) for status in timeline.view(timeline.last).overview.orders}
    assert orders == {"guard protect on shop", "pause on shop"}


def facts(view):
    rows = {r.id: (r.parent, r.state, r.tokens, r.cost, r.files, r.wave, r.verdicts) for r in view.rows.values()}
    orders = [replace(status, order=replace(status.order, label=""), note="") for status in view.overview.orders]
    alerts = [(alert.kind, alert.thread, alert.at) for alert in view.overview.alerts]
    return rows, orders, view.overview.conflicts, view.overview.budgets, alerts


def assert_export_replays_alike(events):
    whole, export = timeline_of(events), timeline_of(codec.decode(codec.encode(redact(events))))
    assert export.moments == whole.moments
    assert [mark[:3] for mark in export.marks] == [mark[:3] for mark in whole.marks]
    for moment in whole.moments:
        assert facts(export.view(moment)) == facts(whole.view(moment))


@pytest.mark.parametrize("scene", [night, in_waves])
def test_an_export_replays_with_the_same_states_totals_orders_and_conflicts(scene):
    assert_export_replays_alike(scene().recording())


@pytest.mark.parametrize("seed", range(5))
def test_so_does_the_export_of_a_random_swarm_under_random_orders(seed):
    assert_export_replays_alike(Watched(seed).run().recording())
