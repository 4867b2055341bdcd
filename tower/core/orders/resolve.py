"""This module works out what an intent changes in the standing orders, and the words that confirm it."""

from typing import NamedTuple

from msgspec.structs import replace

from tower.core.errors import TowerError
from tower.core.orders import syntax
from tower.core.orders.change import OrderChange
from tower.core.orders.intent import Intent
from tower.core.orders.scope import EVERYTHING, Scope
from tower.core.orders.types import Budget, Guard, Kill, Kind, Order, Pause, Throttle, Waves, covering, of_kind
from tower.core.text import age, count, line, listing, suggestion
from tower.core.thread import Thread
from tower.core.view.snapshot import Snapshot


class Resolution(NamedTuple):
    """A Resolution is all that follows from one intent."""

    change: OrderChange
    words: str
    approvals: tuple[str, ...] = ()
    """These are the references of the gate's questions that the intent answers with a yes."""


def resolve(intent: Intent, snapshot: Snapshot) -> Resolution:
    scope = snapshot.scope_of(intent.target)
    top = scope.top(snapshot.tree)
    label = top.name if top else line(str(scope))
    match intent.verb:
        case "resume":
            return _resume(scope, label, snapshot, lifts_stops=True)
        case "end quota hold":
            return _resume(scope, label, snapshot, lifts_stops=False)
        case "next wave":
            return _next_wave(scope, label, snapshot)
        case "default budget":
            lifted = tuple(old for old in of_kind(_given_to(scope, snapshot), Budget) if not old.per_day)
            words = f"{label} has no budget of its own" + _remaining_rules("budget", scope, lifted, snapshot)
            return Resolution(OrderChange(lifted=lifted), words)
    order = syntax.new_order(intent, scope, label, snapshot.now)
    return _lift(order, snapshot) if intent.off else _place(order, intent, snapshot)


def _given_to(scope: Scope, snapshot: Snapshot) -> list[Order]:
    return [order for order in snapshot.orders if order.scope == scope and order.source == "operator"]


def _remaining_rules(kind: Kind, scope: Scope, lifted: tuple[Order, ...], snapshot: Snapshot) -> str:
    """Names the rules that still apply after some orders were lifted."""
    overridden = {order.key for order in snapshot.orders if order.source == "operator"}
    overridden -= {order.key for order in lifted}
    names = []
    for rule in snapshot.rules:
        if rule.kind == kind and rule.scope in (scope, EVERYTHING) and rule.key not in overridden:
            names.append(f"the config's {rule}" if rule.source == "config" else f"the {rule}")
    return f"; still standing: {listing(names)}" if names else ""


def _lift(order: Order, snapshot: Snapshot) -> Resolution:
    """Without hours, the orders for every span of hours are lifted. A shared or a daily one has to be named as such."""
    same_kind = [old for old in _given_to(order.scope, snapshot) if old.kind == order.kind]
    lifted = tuple(old for old in same_kind if _is_named(old, order))
    others = [old for old in same_kind if old not in lifted and (old.is_shared or old.variant == "day")]
    if isinstance(order, Budget) and not (order.per_day or others) and _waives_default(order, lifted, snapshot):
        way_back = f"`tower budget {order.scope} default` brings it back"
        words = f"no budget on {order.label}, not even the default one: {way_back}"
        return Resolution(OrderChange((order,), lifted), words)
    words = f"no {order.kind} stood on {order.label}"
    if lifted:
        words = f"lifted {listing([str(old) for old in lifted])}"
    if others:
        words += f"; still standing: {others[0]}, which `off {others[0].options}` lifts"
    if isinstance(order, Guard):
        if wider := _wider_guard(order, lifted, snapshot):
            words += f"; still standing: {wider}"
        elif not lifted:
            words = f"guard warn on {order.label}"
    return Resolution(OrderChange(lifted=lifted), words + _remaining_rules(order.kind, order.scope, lifted, snapshot))


def _is_named(standing: Order, named: Order) -> bool:
    covers_variant = named.variant == standing.variant or (named.variant is None and standing.variant != "day")
    return covers_variant and named.is_shared == standing.is_shared


def _waives_default(order: Budget, lifted: tuple[Order, ...], snapshot: Snapshot) -> bool:
    """`budget TARGET off` switches the default off where it names whole swarms that have no budget of their own."""
    top = order.scope.top(snapshot.tree)
    names_whole_swarms = order.scope == EVERYTHING or (top is not None and snapshot.tree.parent(top) is None)
    has_default = any(rule.source == "default" for rule in snapshot.rules)
    has_own = any(old.caps for old in of_kind(lifted, Budget))
    return names_whole_swarms and has_default and not has_own


def _wider_guard(order: Guard, lifted: tuple[Order, ...], snapshot: Snapshot) -> Guard | None:
    top = order.scope.top(snapshot.tree)
    if top is None:
        return None
    guards = covering(of_kind(snapshot.orders, Guard), snapshot.tree, top)
    return next((guard for guard in guards if guard not in lifted and guard.source == "operator"), None)


def _place(order: Order, intent: Intent, snapshot: Snapshot) -> Resolution:
    top = order.scope.top(snapshot.tree)
    live = snapshot.live_members(order.scope)
    kind = order.kind
    reached: list[Thread] = []
    watched: list[Thread] = []
    for thread in live:
        group = reached if snapshot.obeys(thread, kind) else watched
        group.append(thread)
    if top and not reached and not snapshot.obeys(top, kind):
        raise TowerError(f"tower can only watch {order.label}: {snapshot.control_reason(top)}")

    before = next((old for old in snapshot.orders if old.key == order.key), None)
    if before:
        renewed = replace(before, label=order.label, placed_at=order.placed_at, until=order.until, source=order.source)
        order = syntax.with_terms(renewed, intent)
    if isinstance(order, Throttle) and intent.by:
        order = _moved(order, before, intent.by, reached, snapshot)
    if isinstance(order, Budget) and not order.caps:
        if isinstance(before, Budget) and before.caps:
            return _lift(order, snapshot)
        return Resolution(OrderChange(), f"no budget stood on {order.label}")
    if isinstance(order, Kill):
        order = _with_victims(order, top, reached, watched)

    words = f"{order} for {age(intent.seconds)}" if intent.seconds else str(order)
    words += f": reaches {count(len(reached), 'thread')}"
    if watched:
        words += f"; {len(watched)} can only be watched ({snapshot.control_reason(watched[0])})"
    if not live:
        words += _likely_typo(order.scope, snapshot)
    if notes := _notes(order, reached, snapshot):
        words += f". Note: {'; '.join(notes)}"
    replaced = (before,) if before and before.source == "operator" else ()
    return Resolution(OrderChange((order,), replaced), words)


def _likely_typo(scope: Scope, snapshot: Snapshot) -> str:
    if scope.kind not in ("provider", "model") or scope.members(snapshot.tree):
        return ""
    threads = snapshot.tree.threads.values()
    return suggestion(scope.name, {name for each in threads if (name := getattr(each, scope.kind))})


def _with_victims(order: Kill, top: Thread | None, reached: list[Thread], watched: list[Thread]) -> Kill:
    if not top and not reached:
        note = f"; {count(len(watched), 'thread')} can only be watched" if watched else ""
        raise TowerError(f"nothing in {order.label} can be killed{note}")
    victims = [order.scope.name] if top else [thread.id for thread in reached]
    return replace(order, victims=tuple(dict.fromkeys([*order.victims, *victims])))


def _moved(order: Throttle, before: Order | None, by: int, reached: list[Thread], snapshot: Snapshot) -> Throttle:
    """Moves the standing limit. Where none stands, it starts from the number of threads that are running."""
    if before:
        return replace(order, limit=max(1, snapshot.current_limit(before) + by), until=before.until)
    if by > 0:
        raise TowerError(f"{order.label} has no limit to raise")
    running = sum(snapshot.status(thread.id).state in ("running", "retrying") for thread in reached)
    return replace(order, limit=max(1, running + by))


def _notes(order: Order, reached: list[Thread], snapshot: Snapshot) -> list[str]:
    """Returns what the operator should know about the effect of a new order."""
    if isinstance(order, Pause):
        return list(dict.fromkeys(thread.hold_cost for thread in reached if thread.hold_cost))
    if isinstance(order, Waves):
        forecast = snapshot.startup_forecast(reached)
        return [forecast] if forecast else []
    if isinstance(order, Budget):
        accounts = [account for thread in reached for account in snapshot.accounts_of(thread)]
        spent = {account.order for account in accounts if any(map(account.is_spent, account.caps))}
        others = [other for other in spent if other.key != order.key and other.source != "default"]
        return [f"the {other} is used up too" for other in others]
    return []


def _next_wave(scope: Scope, label: str, snapshot: Snapshot) -> Resolution:
    refs = []
    for thread in scope.members(snapshot.tree):
        progress = snapshot.wave_progress.get(thread.id)
        if progress and (progress.asked_at or progress.due_at):
            refs.append(progress.ref)
    if not refs:
        raise TowerError(f"no wave in {label} is waiting to be started")
    return Resolution(OrderChange(), f"started the next wave of {count(len(refs), 'parent')} in {label}", tuple(refs))


def _resume(scope: Scope, label: str, snapshot: Snapshot, lifts_stops: bool) -> Resolution:
    """Ends the quota holds on the scope, and with `lifts_stops` its pause and its kill as well."""
    top = scope.top(snapshot.tree)
    freed = [
        outage for outage in snapshot.outages if scope == EVERYTHING or str(scope).casefold() == str(outage.order.scope)
    ]
    change = _lift_stops(scope, top, snapshot) if lifts_stops else OrderChange()
    stops: list[Order] = [order for order in change.onto(snapshot.orders) if isinstance(order, Pause | Kill)]
    stops += [outage.order for outage in snapshot.outages if outage not in freed]
    if top:
        stops = _stops_around(top, label, stops, change, snapshot)
    words = f"resumed {label}" if change.lifted or freed else f"no pause or kill stood on {label}"
    if stops:
        words += f"; still standing: {listing([str(order) for order in stops])}"
    return Resolution(change, words, tuple(outage.ref for outage in freed))


def _lift_stops(scope: Scope, top: Thread | None, snapshot: Snapshot) -> OrderChange:
    own: list[Order] = [order for order in _given_to(scope, snapshot) if isinstance(order, Pause | Kill)]
    lifted = list(own)
    placed: list[Order] = []
    # A broad kill names its victims one by one, so it can be narrowed to spare one subtree.
    for kill in of_kind(snapshot.orders, Kill):
        if top and kill not in own and top.id in kill.victims:
            spared = {thread.id for thread in snapshot.tree.subtree(top)}
            remaining = tuple(victim for victim in kill.victims if victim not in spared)
            lifted.append(kill)
            if remaining:
                placed.append(replace(kill, victims=remaining))
    return OrderChange(tuple(placed), tuple(lifted))


def _stops_around(top: Thread, label: str, stops: list[Order], change: OrderChange, snapshot: Snapshot) -> list[Order]:
    """Returns the stops that still cover a thread, or else those below it. Raises if the resume would do nothing."""
    above = covering(stops, snapshot.tree, top)
    if not change.lifted:
        if above:
            raise TowerError(f"{label} is stopped by {above[0]}: resume {above[0].scope} instead")
        for account in snapshot.accounts_of(top):
            if measure := account.paused_at():
                command = f"tower budget {account.order.scope} off {account.order.options}".strip()
                remedy = f"raise that, or lift it with `{command}`"
                raise TowerError(f"{label} is {account.describe_cap(measure)}: {remedy}")
    below = {thread.id for thread in snapshot.tree.subtree(top)}
    return above or [order for order in stops if order.scope.name in below]
