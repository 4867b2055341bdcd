"""From what the operator asked for to a change in the standing orders, with the words that confirm it."""

from typing import Literal, NamedTuple, cast

from msgspec import Struct
from msgspec.structs import replace

from tower.core.errors import TowerError
from tower.core.events import ToolClass
from tower.core.orders.measures import UNITS, Measure
from tower.core.orders.targets import scope_of
from tower.core.orders.types import Kind, Order, OrderChange, Scope, covering
from tower.core.text import age, count, line, listing
from tower.core.thread import Thread
from tower.core.units import Hours
from tower.core.view.fanout import forecast
from tower.core.view.snapshot import Snapshot

Verb = Kind | Literal["resume", "next wave", "default budget"]


class Intent(Struct, frozen=True):
    """A term that is left at None stays as the standing order has it."""

    verb: Verb
    target: str
    limit: int | None = None
    off: bool = False
    seconds: float | None = None
    by: int = 0
    """Moves a throttle from where it stands, so that keys pressed in a hurry all count."""
    auto: bool = False
    hours: Hours | None = None
    gap: float | None = None
    confirm: bool | None = None
    tool_class: ToolClass | None = None
    caps: tuple[tuple[Measure, float | None], ...] = ()
    """None takes that limit out of the budget."""

    def onto(self, bare: Order, standing: Order | None) -> Order:
        """The order with these terms."""
        before = standing or bare
        caps: dict[Measure, float | None] = dict(before.caps) | dict(self.caps)
        return replace(
            bare,
            limit=self.limit or (before.limit if bare.kind == "tools" else None),
            auto=self.auto,
            gap=before.gap if self.gap is None else self.gap,
            confirm=before.confirm if self.confirm is None else self.confirm,
            caps=tuple((measure, cap) for measure in UNITS if (cap := caps.get(measure)) is not None),
        )


class Plan(NamedTuple):
    change: OrderChange
    words: str
    releases: tuple[str, ...] = ()
    """The gate's questions that this answers with a yes."""


def plan(intent: Intent, snapshot: Snapshot) -> Plan:
    scope = scope_of(intent.target, snapshot)
    top = scope.top(snapshot.tree)
    label = top.name if top else line(str(scope))
    match intent.verb:
        case "resume" | "quota":
            return _resume(scope, label, snapshot, pauses=intent.verb == "resume")
        case "next wave":
            return _next_wave(scope, label, snapshot)
        case "default budget":
            own = tuple(order for order in _given(scope, snapshot) if order.kind == "budget")
            return Plan(
                OrderChange(lifted=own), f"{label} has no budget of its own" + _left("budget", scope, own, snapshot)
            )
    until = snapshot.now + intent.seconds if intent.seconds else None
    order = Order(
        intent.verb, scope, label, snapshot.now, until=until, hours=intent.hours, tool_class=intent.tool_class
    )
    return _lift(order, snapshot) if intent.off else _place(order, intent, snapshot)


def _given(scope: Scope, snapshot: Snapshot) -> list[Order]:
    return [order for order in snapshot.gate.orders if order.scope == scope and order.source == "operator"]


def _left(kind: Kind, scope: Scope, lifted: tuple[Order, ...], snapshot: Snapshot) -> str:
    """Names the rules that lifting an order does not touch."""
    gone = {order.key for order in lifted}
    rules = [rule for rule in snapshot.rules if rule.kind == kind and rule.scope in (scope, Scope("all"))]
    hidden = {order.key for order in snapshot.gate.orders if order.source == "operator"} - gone
    named = [
        f"the config's {rule}" if rule.source == "config" else f"the {rule}" for rule in rules if rule.key not in hidden
    ]
    return f"; still standing: {listing(named)}" if named else ""


def _lift(order: Order, snapshot: Snapshot) -> Plan:
    same = (
        old for old in _given(order.scope, snapshot) if (old.kind, old.tool_class) == (order.kind, order.tool_class)
    )
    lifted = tuple(old for old in same if order.hours in (None, old.hours))
    top = order.scope.top(snapshot.tree)
    whole_swarms = order.scope.kind == "all" or (top is not None and snapshot.tree.parent(top) is None)
    has_default = any(rule.source == "default" for rule in snapshot.rules)
    if order.kind == "budget" and whole_swarms and has_default and not any(old.caps for old in lifted):
        back = f"`tower budget {order.scope} default` brings it back"
        return Plan(OrderChange((order,), lifted), f"no budget on {order.label}, not even the default one: {back}")
    words = f"lifted {listing([str(old) for old in lifted])}" if lifted else f"no {order.kind} stood on {order.label}"
    if order.kind == "guard":
        wider = [
            o
            for o in snapshot.gate.rules.on(top.id if top else "", "guard")
            if o not in lifted and o.source == "operator"
        ]
        words = f"{words}; still standing: {wider[0]}" if wider else words if lifted else f"guard warn on {order.label}"
    return Plan(OrderChange(lifted=lifted), words + _left(order.kind, order.scope, lifted, snapshot))


def _place(order: Order, intent: Intent, snapshot: Snapshot) -> Plan:
    top, live = order.scope.top(snapshot.tree), snapshot.live_members(order.scope)
    reached = [thread for thread in live if snapshot.obeys(thread, order.kind)]
    if top and not reached and not snapshot.obeys(top, order.kind):
        raise TowerError(f"tower can only watch {order.label}: {snapshot.statuses[top.id].control[1]}")
    before = next((old for old in snapshot.gate.orders if old.key == order.key), None)
    order = intent.onto(order, before)
    if intent.by:
        order = _moved(order, before, intent.by, reached, snapshot)
    if order.kind == "budget" and not order.caps:
        return (
            _lift(order, snapshot)
            if before and before.caps
            else Plan(OrderChange(), f"no budget stood on {order.label}")
        )
    if order.kind == "kill":
        if not top and not reached:
            watched = f"; {count(len(live), 'thread')} can only be watched" if live else ""
            raise TowerError(f"nothing in {order.label} can be killed{watched}")
        victims = [order.scope.name] if top else [thread.id for thread in reached]
        order = replace(order, victims=tuple(dict.fromkeys([*(before.victims if before else ()), *victims])))
    words = f"{order}{f' for {age(intent.seconds)}' if intent.seconds else ''}: reaches {count(len(reached), 'thread')}"
    if watched_only := [thread for thread in live if not snapshot.obeys(thread, order.kind)]:
        words += f"; {len(watched_only)} can only be watched ({snapshot.statuses[watched_only[0].id].control[1]})"
    if notes := _notes(order, reached, snapshot):
        words += f". Note: {'; '.join(notes)}"
    return Plan(OrderChange((order,), (before,) if before and before.source == "operator" else ()), words)


def _notes(order: Order, reached: list[Thread], snapshot: Snapshot) -> list[str]:
    if order.kind == "pause":
        return list(dict.fromkeys(thread.hold_cost for thread in reached if thread.hold_cost))
    if order.kind == "waves":
        return [words] if (words := price_of_waves(reached, snapshot)) else []
    accounts = (
        account for thread in reached if order.kind == "budget" for account in snapshot.gate.budgets.accounts(thread)
    )
    spent = {a.order for a in accounts if a.order.key != order.key and any(map(a.is_spent, a.caps))}
    return [f"the {other} is used up too" for other in spent if other.source != "default"]


def price_of_waves(threads: list[Thread], snapshot: Snapshot) -> str:
    """For the parent among these that has the longest queue."""
    queues = {thread: len(snapshot.gate.waves.queue(thread)) for thread in threads if not thread.is_stand_in}
    parent = max(queues, key=queues.__getitem__, default=None)
    estimate = parent and snapshot.startups.estimate(parent)
    return forecast(estimate, queues[parent], parent, snapshot.gate)[0] if parent and estimate else ""


def _moved(order: Order, before: Order | None, by: int, reached: list[Thread], snapshot: Snapshot) -> Order:
    if before:
        return replace(order, limit=max(1, snapshot.gate.pacing.limit(before) + by), until=before.until)
    if by > 0:
        raise TowerError(f"{order.label} has no limit to raise")
    at_work = sum(snapshot.status(thread.id).state in ("running", "retrying") for thread in reached)
    return replace(order, limit=max(1, at_work + by))


def _next_wave(scope: Scope, label: str, snapshot: Snapshot) -> Plan:
    batches = (snapshot.gate.waves.batches.get(thread.id) for thread in scope.members(snapshot.tree))
    if not (refs := tuple(batch.ref for batch in batches if batch and (batch.asked_at or batch.due_at))):
        raise TowerError(f"no wave in {label} is waiting to be started")
    return Plan(OrderChange(), f"started the next wave of {count(len(refs), 'parent')} in {label}", refs)


def _resume(scope: Scope, label: str, snapshot: Snapshot, pauses: bool) -> Plan:
    top, outages = scope.top(snapshot.tree), snapshot.gate.quotas.outages(snapshot.now)
    own = [order for order in _given(scope, snapshot) if pauses and order.kind in ("pause", "kill")]
    freed = [o for o in outages if scope.kind == "all" or str(scope).casefold() == str(o.order.scope)]
    lifted, placed = list(own), []
    for order in snapshot.gate.orders:
        if top and order not in own and top.id in order.victims:
            spared = {thread.id for thread in snapshot.tree.subtree(top)}
            lifted.append(order)
            if rest := tuple(victim for victim in order.victims if victim not in spared):
                placed.append(replace(order, victims=rest))
    change = OrderChange(tuple(placed), tuple(lifted))
    stops = [order for order in change.onto(snapshot.gate.orders) if order.kind in ("pause", "kill")]
    stops += [outage.order for outage in outages if outage not in freed]
    above = covering(stops, snapshot.tree, top) if top else []
    if above and not lifted:
        raise TowerError(f"{label} is stopped by {above[0]}: resume {above[0].scope} instead")
    if top and not lifted and (spent := snapshot.gate.budgets.stop(top)):
        raise TowerError(
            f"{label} is {spent.why}: raise that, or lift it with `tower budget {cast(Order, spent.order).scope} off`"
        )
    words = f"resumed {label}" if lifted or freed else f"no pause or kill stood on {label}"
    left = above if top else stops
    if top and not above:
        below = {thread.id for thread in snapshot.tree.subtree(top)}
        left = [order for order in stops if order.scope.name in below]
    words += f"; still standing: {listing([str(order) for order in left])}" if left else ""
    return Plan(change, words, tuple(outage.ref for outage in freed))
