"""How far a parent's waves have come, and what it will cost to start the rest."""

from math import inf
from typing import Annotated

from msgspec import Struct

from tower.core.export_policy import kept_if_matches, replaced_by
from tower.core.gate.gate import Gate
from tower.core.startup import Estimate, Startups
from tower.core.states import Status
from tower.core.text import age, count, money, short
from tower.core.thread import Thread


class Fanout(Struct, frozen=True):
    number: int
    """The current wave. It is 0 while the first waits."""
    total: int
    queued: int
    progress: Annotated[str, kept_if_matches(r"wave \d+ of \d+(: \d+ of \d+ done| waits for you| starts in \d+[smhd])")]
    price: Annotated[str, kept_if_matches(r"~[\d.]+[kMG]? to start", otherwise="")] = ""
    """Of starting the queue: in brief, and then with its basis and the budget."""
    forecast: Annotated[str, replaced_by("")] = ""
    affordable: bool = True


def of_parent(parent: Thread, gate: Gate, startups: Startups, now: float) -> tuple[Fanout, dict[str, int]]:
    """With the wave that each queued child will be in, if the size stays as it is."""
    batch, queue = gate.waves.batches[parent.id], gate.waves.queue(parent)
    size, done = batch.order.limit or 1, sum(gate.waves.ended_at(seat, now) < inf for seat in batch.seats)
    room = max(0, size - len(batch.seats)) if done < len(batch.seats) else 0
    numbers = {child.id: batch.number + 1 + (index - room) // size for index, child in enumerate(queue)}
    total = max([batch.number, *numbers.values()])
    if batch.asked_at:
        progress = f"wave {batch.number + 1} of {total} waits for you"
    elif batch.due_at:
        progress = f"wave {batch.number + 1} of {total} starts in {age(batch.due_at - now)}"
    else:
        progress = f"wave {max(1, batch.number)} of {total}: {done} of {len(batch.seats)} done"
    if not queue or (estimate := startups.estimate(parent)) is None:
        return Fanout(batch.number, total, len(queue), progress), numbers
    words, affordable = forecast(estimate, len(queue), parent, gate)
    price = f"~{short(len(queue) * estimate.each.tokens)} to start"
    return Fanout(batch.number, total, len(queue), progress, price, words, affordable), numbers


def of_plan(tasks: list[Thread]) -> Fanout:
    number = max((task.planned_wave or 0 for task in tasks if task.lives), default=1)
    total, current = max(task.planned_wave or 0 for task in tasks), [t for t in tasks if t.planned_wave == number]
    progress = f"wave {number} of {total}: {sum(not task.in_turn for task in current)} of {len(current)} done"
    return Fanout(number, total, sum(task.in_turn and not task.lives for task in tasks), progress)


def explain(status: Status, own: Fanout | None, above: Fanout | None, wave: int | None) -> Status:
    """Under waves, a wait has a better reason to give."""
    if status.state == "waiting" and own:
        return status._replace(reason=own.progress)
    if status.state == "queued" and above and (wave or 0) > above.number:
        return status._replace(reason=f"for wave {wave} of {above.total}")
    return status


def forecast(estimate: Estimate, children: int, parent: Thread, gate: Gate) -> tuple[str, bool]:
    """In words, and whether what is left of the budgets covers it."""
    each, number = estimate.each, max(1, children)
    tokens, usd = number * each.tokens, None if each.cost is None else number * each.cost
    subject = f"starting the {count(children, 'queued child', 'queued children')}" if children else "starting a child"
    words = f"{subject} takes about {short(tokens)} tokens{f' (${money(usd)})' if usd else ''}"
    words += f", going by {estimate.basis}"
    accounts = gate.budgets.accounts(parent)
    tokens_left = min(
        (max(0, a.caps["tokens"] - a.used["tokens"]) for a in accounts if "tokens" in a.caps), default=inf
    )
    usd_left = min((max(0, a.caps["usd"] - a.used["usd"]) for a in accounts if "usd" in a.caps), default=inf)
    left = [f"{short(tokens_left)} tokens"] if tokens_left < inf else []
    left += [f"${money(usd_left)}"] if usd_left < inf else []
    affordable = tokens <= tokens_left and (usd or 0) <= usd_left
    return words + (f"; the budget has {' and '.join(left)} left" if left else ""), affordable
