"""This module is `tower run --dry-run`, which says what running a plan would take."""

from collections import Counter
from collections.abc import Callable

from tower.cli.common import connections
from tower.core.text import count, line, listing, money, short
from tower.ingest import startups
from tower.ingest.prices import Prices
from tower.plans import schedule
from tower.plans.job import Job
from tower.plans.runner import RunSetting


def describe(setting: RunSetting, jobs: list[Job], again: bool, say: Callable[[str], None]) -> dict[str, float | None]:
    """Marks each job as done or queued, lists the waves, and returns what starting the agents will cost."""
    by_name = {job.task.name: job for job in jobs}
    for job in jobs:
        job.state = "done" if setting.progress.is_done(job.task.name) and not again else "queued"

    def name_and_kind(job: Job) -> str:
        kind = job.agents[0].runtime.name if job.agents else "shell"
        return f"{line(job.task.name)} ({'done' if job.state == 'done' else kind})"

    for number, wave in enumerate(schedule.waves([job.task for job in jobs], setting.plan.wave_size), 1):
        say(f"wave {number}: {', '.join(name_and_kind(by_name[task.name]) for task in wave)}")
    if setting.plan.schedule == "eager":
        say("The schedule is eager, so a task does not wait for the rest of the wave before it.")
    return _estimate_startup(jobs, say)


def _estimate_startup(jobs: list[Job], say: Callable[[str], None]) -> dict[str, float | None]:
    """Prints and returns what the first requests of the remaining agents will cost. A figure is None if incomplete."""
    agents = Counter(job.agents[0].runtime for job in jobs if job.agents and job.state != "done")
    measured_agents = 0
    tokens = 0
    usd: float = 0
    is_fully_priced = True
    unmeasured_runtimes = []
    for runtime, number in agents.items():
        typical = startups.typical(runtime, Prices(connections.settings().prices))
        if not typical:
            unmeasured_runtimes.append(runtime.name)
            continue
        measured_agents += number
        tokens += number * typical.tokens
        if typical.cost:
            usd += number * typical.cost
        else:
            is_fully_priced = False
    if measured_agents:
        started = count(measured_agents, "agent")
        cost = money(usd or None, not is_fully_priced)
        say(f"Starting {started} takes about {short(tokens)} tokens (${cost}), going by earlier runs.")
    if not agents:
        say("No agent is to be started, so that takes no tokens.")
    if unmeasured_runtimes:
        say(f"The cost of starting {listing(unmeasured_runtimes)} is not known: there is no earlier run to go by.")
        return {"tokens": None, "cost_usd": None}
    return {"tokens": tokens, "cost_usd": usd if is_fully_priced else None}
