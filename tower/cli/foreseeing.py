"""`tower run --dry-run`: the waves, and what it will take to start their agents."""

from collections import Counter
from collections.abc import Callable
from typing import Any

from tower import config
from tower.core.text import count, line, listing, money, short
from tower.ingest import startups
from tower.ingest.prices import Prices
from tower.plans.progress import Progress
from tower.plans.runner import Job


def foresee(
    waves: list[list[Job]], progress: Progress, settings: config.Config, say: Callable[[str], None]
) -> dict[str, Any]:
    for number, wave in enumerate(waves, 1):
        for job in wave:
            job.state = "done" if progress.is_done(job.task.name) else "queued"
        names = (f"{line(j.task.name)} ({'done' if j.state == 'done' else j.task.agent or 'shell'})" for j in wave)
        say(f"wave {number}: {', '.join(names)}")
    agents = Counter(job.runtime for wave in waves for job in wave if job.runtime and job.state != "done")
    measured = {runtime: startups.typical(runtime, Prices(settings.prices)) for runtime in agents}
    known = [(agents[runtime], each) for runtime, each in measured.items() if each]
    tokens, usd = sum(n * each.tokens for n, each in known), sum(n * (each.cost or 0) for n, each in known)
    unknown, priced = [runtime.name for runtime, each in measured.items() if not each], all(e.cost for _, e in known)
    if known:
        started = count(sum(number for number, _ in known), "agent")
        cost = money(usd or None, not priced)
        say(f"Starting {started} takes about {short(tokens)} tokens (${cost}), going by earlier runs.")
    if unknown:
        say(f"What it takes to start {listing(unknown)} is not known: there is no earlier run to go by.")
    if not agents:
        say("No agent is to be started, so that takes no tokens.")
    return {"startup": {"tokens": None if unknown else tokens, "cost_usd": usd if priced and not unknown else None}}
