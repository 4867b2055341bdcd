"""This module describes how far a parent's waves have come, and what it will cost to start the rest."""

from collections.abc import Sequence
from math import inf
from typing import Annotated, NamedTuple

from msgspec import Struct

from tower.core.export_policy import kept_if_matches, replaced_by
from tower.core.gate_status import AccountStatus, WaveProgress
from tower.core.orders.measures import Measure
from tower.core.startup import Estimate
from tower.core.states import Status
from tower.core.text import age, count, money, short
from tower.core.thread import Thread


class Fanout(Struct, frozen=True):
    """A Fanout is the progress of one parent's waves, as its row shows it."""

    number: int
    """This is the current wave. It is 0 while the first one waits."""
    total: int
    queued: int
    progress: Annotated[str, kept_if_matches(r"wave \d+ of \d+(: \d+ of \d+ done| waits for you| starts in \d+[smhd])")]
    price: Annotated[str, kept_if_matches(r"~[\d.]+[kMG]? to start", otherwise="")] = ""
    """This is the cost of starting the queue in brief. `forecast` adds its basis and what the budget has left."""
    forecast: Annotated[str, replaced_by("")] = ""
    affordable: bool = True


class Forecast(NamedTuple):
    """A Forecast is the cost of starting some children, and whether the budgets cover it."""

    words: str
    is_affordable: bool


def likely_waves(progress: WaveProgress) -> dict[str, int]:
    """Returns the wave that each queued child will be in, if the size of a wave stays as it is."""
    size = progress.order.limit
    is_running = progress.ended < progress.members
    room = max(0, size - progress.members) if is_running else 0
    return {name: progress.number + 1 + (index - room) // size for index, name in enumerate(progress.queue)}


def of_parent(
    progress: WaveProgress, total: int, estimate: Estimate | None, accounts: Sequence[AccountStatus], now: float
) -> Fanout:
    if progress.asked_at:
        words = f"wave {progress.number + 1} of {total} waits for you"
    elif progress.due_at:
        words = f"wave {progress.number + 1} of {total} starts in {age(progress.due_at - now)}"
    else:
        words = f"wave {max(1, progress.number)} of {total}: {progress.ended} of {progress.members} done"
    queued = len(progress.queue)
    if not queued or estimate is None:
        return Fanout(progress.number, total, queued, words)
    cost = forecast(estimate, queued, accounts)
    price = f"~{short(queued * estimate.each.tokens)} to start"
    return Fanout(progress.number, total, queued, words, price, cost.words, cost.is_affordable)


def of_plan(tasks: list[Thread]) -> Fanout:
    number = max((task.planned_wave or 0 for task in tasks if task.lives), default=1)
    total = max(task.planned_wave or 0 for task in tasks)
    current = [task for task in tasks if task.planned_wave == number]
    done = sum(not task.in_turn for task in current)
    queued = sum(task.in_turn and not task.lives for task in tasks)
    return Fanout(number, total, queued, f"wave {number} of {total}: {done} of {len(current)} done")


def explain(status: Status, own: Fanout | None, parents: Fanout | None, wave: int | None) -> Status:
    """Gives a better reason to a thread that waits for its own waves, or for its turn in its parent's."""
    if status.state == "waiting" and own:
        return status._replace(reason=own.progress)
    if status.state == "queued" and parents and (wave or 0) > parents.number:
        return status._replace(reason=f"for wave {wave} of {parents.total}")
    return status


def forecast(estimate: Estimate, children: int, accounts: Sequence[AccountStatus]) -> Forecast:
    number = max(1, children)
    tokens = number * estimate.each.tokens
    usd = number * (estimate.each.cost or 0)
    subject = f"starting the {count(children, 'queued child', 'queued children')}" if children else "starting a child"
    words = f"{subject} takes about {short(tokens)} tokens"
    if usd:
        words += f" (${money(usd)})"
    words += f", going by {estimate.basis}"
    tokens_left = _left(accounts, "tokens")
    usd_left = _left(accounts, "usd")
    left = []
    if tokens_left < inf:
        left.append(f"{short(tokens_left)} tokens")
    if usd_left < inf:
        left.append(f"${money(usd_left)}")
    if left:
        words += f"; the budget has {' and '.join(left)} left"
    return Forecast(words, tokens <= tokens_left and usd <= usd_left)


def _left(accounts: Sequence[AccountStatus], measure: Measure) -> float:
    capped = [account for account in accounts if measure in account.caps]
    return min((max(0, account.caps[measure] - account.used[measure]) for account in capped), default=inf)
