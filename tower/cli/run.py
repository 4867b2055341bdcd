"""`tower run`."""

import asyncio
import os
import shutil
import signal
import sys
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from tower import config
from tower.cli.common import invocation
from tower.cli.common.output import print_json
from tower.core.errors import TowerError
from tower.core.text import count, line, listing, money, short
from tower.ingest import startups
from tower.ingest.prices import Prices
from tower.paths import Paths
from tower.plans import file, schedule
from tower.plans.progress import Progress
from tower.plans.runner import Job, Runner
from tower.plans.workplace import Workplace, Worktree
from tower.runtimes import registry
from tower.runtimes.base import Runtime
from tower.system.worktrees import Repository

Say = Callable[[str], None]


def run(name: str, dry_run: bool, restart: bool, as_json: bool) -> int:
    """Returns the exit status. With `as_json` the prose goes to standard error."""
    path, paths = Path(name), Paths(os.environ)
    # A command that comes over SSH starts in the home folder, which is nobody's project.
    folder = path.resolve().parent if invocation.seen_as else Path.cwd()
    plan, runtimes = file.load(path), registry.load(os.environ)
    commands = {task.name: _command(task, runtimes, path) for task in plan.task}
    repository = _repository(folder, dry_run) if plan.isolate == "worktree" else None
    progress = Progress(paths, path, folder, repository)

    def job(task: file.Task) -> Job:
        parent = paths.worktrees / progress.key
        place = Worktree(task.name, folder, progress, repository, parent) if repository else None
        return Job(
            task, commands[task.name], runtimes.get(task.agent or ""), place or Workplace(task.name, folder, progress)
        )

    def say(words: str) -> None:
        print(words, file=sys.stderr if as_json else sys.stdout, flush=True)

    waves = [list(map(job, wave)) for wave in schedule.waves(plan.task, plan.wave_size)]
    jobs, extra = {job.task.name: job for wave in waves for job in wave}, dict[str, Any]()
    if dry_run:
        if not restart:
            progress.load()
        extra = foresee(waves, progress, config.load(paths.config), say)
    else:
        paths.prepare()
        with progress.alone():
            if not restart:
                progress.load()
            _carry_out(waves, progress, repository, say)
    if as_json:
        branch = progress.branch or progress.free_branch()
        tasks = [_fields(jobs[task.name]) for task in plan.task]
        print_json(
            {"branch": branch, "waves": [[job.task.name for job in wave] for wave in waves], "tasks": tasks} | extra
        )
    return int(not dry_run and any(job.state != "done" for job in jobs.values()))


def _repository(folder: Path, dry_run: bool) -> Repository | None:
    """The waves can be worked out without one."""
    try:
        return Repository(folder)
    except TowerError as error:
        if not dry_run:
            raise
        print(f"tower: this plan could not run here: {line(str(error), 600)}", file=sys.stderr)
        return None


def _command(task: file.Task, runtimes: Mapping[str, Runtime], path: Path) -> list[str]:
    if task.agent is None:
        return ["/bin/sh", "-c", task.command or ""]
    try:
        if task.agent not in runtimes:
            raise TowerError(f"unknown agent {line(task.agent, 40)!r}: choose from {', '.join(runtimes)}")
        if (program := shutil.which(task.agent)) is None:
            raise TowerError(f"the agent {task.agent} is not on PATH")
        return [os.path.abspath(program), *runtimes[task.agent].headless(task.prompt or "", task.model, task.args)[1:]]
    except TowerError as error:
        raise TowerError(f"{path}: task {line(task.name, 60)!r}: {error}") from None


def _carry_out(waves: list[list[Job]], progress: Progress, repository: Repository | None, say: Say) -> None:
    is_new = progress.branch is None
    progress.begin()
    runner = Runner(waves, progress, os.environ, partial(_tell, waves, say))
    say(f"plan {runner.id}" + (f", on the branch {progress.branch}" if repository else ""))
    if repository and is_new and repository.has_uncommitted:
        say("Tasks start from your last commit, without your uncommitted changes.")
    for runtime in {job.runtime for wave in waves for job in wave if job.runtime and not job.runtime.is_attached()}:
        say(f"Orders cannot hold the steps of {runtime.title} until `tower attach {runtime.name}`.")

    async def until_interrupted() -> None:
        running = asyncio.ensure_future(
            runner.run(lambda: (repository and repository.tip(progress.branch or "")) or "")
        )
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, lambda: running.cancelling() or running.cancel())
        with suppress(asyncio.CancelledError):
            await running

    asyncio.run(until_interrupted())
    states = Counter(job.state for wave in waves for job in wave)
    again = "" if states.keys() == {"done"} else ". Run the plan again to go on."
    say(", ".join(f"{number} {state}" for state, number in sorted(states.items())) + again)


def _tell(waves: list[list[Job]], say: Say, news: Job | int) -> None:
    # The terminal may be gone, which is one way to be interrupted.
    with suppress(OSError):
        if isinstance(news, int):
            say(f"wave {news} of {len(waves)}: {line(', '.join(job.task.name for job in waves[news - 1]), 400)}")
            return
        reason = line(news.reason.removeprefix("skipped: "), 400)
        say(f"  {news.state:<8}{line(news.task.name)}{f': {reason}' if reason else ''}")
        for name, place in (("log", news.log), ("worktree", news.place.worktree)):
            if place and news.state == "failed":
                say(f"          {name}: {place}")


def _fields(job: Job) -> dict[str, Any]:
    found = {"reason": job.reason, "log": job.log, "worktree": job.place.worktree}
    return {"name": job.task.name, "state": job.state} | {name: str(value) for name, value in found.items() if value}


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
