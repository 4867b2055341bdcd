"""From what the operator typed to a change in the standing orders, with the words that confirm it."""

from collections.abc import Iterable
from typing import Literal, cast

from msgspec import Struct
from msgspec.structs import replace

from tower.core.errors import TowerError
from tower.core.orders import Change, Kind, Order, Scope, covering
from tower.core.survey import Survey
from tower.core.text import age, count, line, listing
from tower.core.thread import Thread

Verb = Kind | Literal["resume"]


class Intent(Struct, frozen=True):
    verb: Verb
    target: str
    limit: int | None = None
    off: bool = False
    seconds: float | None = None
    by: int = 0
    """Moves a throttle from where it stands, so that keys pressed in a hurry all count."""


class UnknownTarget(TowerError):
    pass


def parse_limit(text: str) -> int | None:
    """None for `off`."""
    if text != "off" and not (text.isascii() and text.isdecimal() and len(text) < 10 and int(text) > 0):
        raise TowerError(f"{line(text, 40)!r} is not a limit: give a whole number from 1 up, or off")
    return None if text == "off" else int(text)


def parse(text: str) -> Intent:
    """An order typed on the screen, spelled as on the command line."""
    match text.split():
        case [("pause" | "resume" | "serialize" | "kill") as verb, target]:
            return Intent(cast(Verb, verb), target)
        case ["serialize", target, "off"]:
            return Intent("serialize", target, off=True)
        case ["throttle", target, number]:
            return Intent("throttle", target, limit := parse_limit(number), off=limit is None)
    raise TowerError("type pause, resume, kill, serialize or throttle, then a target, as in: throttle all 4")


def resolve(target: str, ids: Iterable[str]) -> Scope:
    kind, colon, name = target.partition(":")
    if target == "all":
        return Scope("all")
    if colon and kind in ("provider", "model"):
        if not name:
            raise TowerError(f"{target!r} needs a name after the colon")
        return Scope("provider" if kind == "provider" else "model", name)
    matches = sorted({id for id in ids if target and (id.startswith(target) or id.endswith(target))})
    if target in matches or len(matches) == 1:
        return Scope("thread", target if target in matches else matches[0])
    if matches:
        raise TowerError(f"{line(target)!r} matches {count(len(matches), 'thread')}: {listing(matches, 3)}")
    raise UnknownTarget(
        f"no thread matches {line(target)!r}: a target is an id from `tower ls`, all, provider:NAME or model:NAME"
    )


def scope_of(target: str, survey: Survey) -> Scope:
    """An order can be named even when its thread's log is gone, so that it can always be lifted."""
    ordered = [order.scope.name for order in survey.gate.orders if order.scope.kind == "thread"]
    scope = resolve(target, [*survey.tree.threads, *ordered])
    thread = survey.tree.threads.get(scope.name) if scope.kind == "thread" else None
    # An order given to a child before it had an id stands under the id of its spawn call.
    return (
        Scope("thread", thread.spawn_call) if thread and thread.spawn_call and thread.spawn_call in ordered else scope
    )


def plan(intent: Intent, survey: Survey) -> tuple[Change, str]:
    scope = scope_of(intent.target, survey)
    top = scope.top(survey.tree)
    label = top.name if top else line(str(scope))
    standing = {order.kind: order for order in survey.gate.orders if order.scope == scope}
    if intent.verb == "resume":
        return _resume(label, top, [order for order in standing.values() if order.kind in ("pause", "kill")], survey)
    before = (standing[intent.verb],) if intent.verb in standing else ()
    if intent.off:
        return Change(lifted=before), f"lifted {before[0]}" if before else f"no {intent.verb} stood on {label}"

    live = survey.live_members(scope)
    reached = [thread for thread in live if survey.obeys(thread, intent.verb)]
    if top and not reached and not survey.obeys(top, intent.verb):
        raise TowerError(f"tower can only watch {label}: {survey.controls[top.id][1]}")
    until = survey.now + intent.seconds if intent.seconds else None
    order = Order(intent.verb, scope, label, survey.now, intent.limit, until)
    if intent.by:
        order = _moved(order, before[0] if before else None, intent.by, reached, survey)
    if intent.verb == "kill":
        if not top and not reached:
            watched = f"; {count(len(live), 'thread')} can only be watched" if live else ""
            raise TowerError(f"nothing in {label} can be killed{watched}")
        victims = [scope.name] if top else [thread.id for thread in reached]
        order = replace(order, victims=tuple(dict.fromkeys([*(before[0].victims if before else ()), *victims])))
    words = f"{order}{f' for {age(intent.seconds)}' if intent.seconds else ''}: reaches {count(len(reached), 'thread')}"
    if watched_only := [thread for thread in live if not survey.obeys(thread, intent.verb)]:
        words += f"; {len(watched_only)} can only be watched ({survey.controls[watched_only[0].id][1]})"
    if intent.verb == "pause" and (costs := dict.fromkeys(thread.hold_cost for thread in reached if thread.hold_cost)):
        words += f". Note: {'; '.join(costs)}"
    return Change((order,), before), words


def _moved(order: Order, before: Order | None, by: int, reached: list[Thread], survey: Survey) -> Order:
    if before and before.limit:
        return replace(order, limit=max(1, before.limit + by), until=before.until)
    if by > 0:
        raise TowerError(f"{order.label} has no limit to raise")
    at_work = sum(survey.statuses[thread.id].state in ("running", "retrying") for thread in reached)
    return replace(order, limit=max(1, at_work + by))


def _resume(label: str, top: Thread | None, own: list[Order], survey: Survey) -> tuple[Change, str]:
    lifted, placed = list(own), []
    for order in survey.gate.orders:
        if top and order not in own and top.id in order.victims:
            spared = {thread.id for thread in survey.tree.subtree(top)}
            lifted.append(order)
            if rest := tuple(victim for victim in order.victims if victim not in spared):
                placed.append(replace(order, victims=rest))
    change = Change(tuple(placed), tuple(lifted))
    stops = [order for order in change.onto(survey.gate.orders) if order.kind in ("pause", "kill")]
    above = covering(stops, survey.tree, top) if top else []
    if above and not lifted:
        raise TowerError(f"{label} is stopped by {above[0]}: resume {above[0].scope} instead")
    words = f"resumed {label}" if lifted else f"no pause or kill stood on {label}"
    left = above if top else stops
    if top and not above:
        below = {thread.id for thread in survey.tree.subtree(top)}
        left = [order for order in stops if order.scope.name in below]
    return change, words + (f"; still standing: {listing([str(order) for order in left])}" if left else "")
