"""This module is `tower run`, which runs a plan or, with `--dry-run`, only says what running it would take."""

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
"""Such a function prints one line of progress."""


def run(name: str, dry_run: bool, restart: bool, as_json: bool) -> int:
    """Runs a plan and returns the exit status. With `as_json`, the lines of progress go to standard error."""
    path = Path(name)
    paths = Paths(os.environ)
    # A command that comes over SSH starts in the home folder, so the plan's own folder is used instead.
    folder = path.resolve().parent if invocation.seen_as else Path.cwd()
    plan = file.load(path)
    runtimes = registry.load(os.environ)
    commands = {task.name: _task_command(task, runtimes, path) for task in plan.task}
    repository = _open_repository(folder, dry_run) if plan.isolate == "worktree" else None
    progress = Progress(paths, path, folder, repository)

    def make_job(task: file.Task) -> Job:
        workplace: Workplace
        if repository:
            workplace = Worktree(task.name, folder, progress, repository, paths.worktrees / progress.key)
        else:
            workplace = Workplace(task.name, folder, progress)
        return Job(task, commands[task.name], runtimes.get(task.agent or ""), workplace)

    def say(words: str) -> None:
        print(words, file=sys.stderr if as_json else sys.stdout, flush=True)

    waves = [list(map(make_job, wave)) for wave in schedule.waves(plan.task, plan.wave_size)]
    jobs = {job.task.name: job for wave in waves for job in wave}
    estimate: dict[str, Any] = {}
    if dry_run:
        if not restart:
            progress.load()
        settings = config.load(paths.config)
        _print_waves(waves, progress, say)
        estimate = {"startup": _estimate_startup(list(jobs.values()), settings, say)}
    else:
        paths.prepare()
        with progress.locked():
            if not restart:
                progress.load()
            _execute(waves, progress, repository, say)
    if as_json:
        branch = progress.branch or progress.free_branch()
        tasks = [_task_fields(jobs[task.name]) for task in plan.task]
        names_by_wave = [[job.task.name for job in wave] for wave in waves]
        print_json({"branch": branch, "waves": names_by_wave, "tasks": tasks} | estimate)
    if dry_run or all(job.state == "done" for job in jobs.values()):
        return 0
    return 1


def _open_repository(folder: Path, dry_run: bool) -> Repository | None:
    """Opens the git repository. A dry run only warns if there is none, since the waves do not depend on it."""
    try:
        return Repository(folder)
    except TowerError as error:
        if not dry_run:
            raise
        print(f"tower: this plan could not run here: {line(str(error), 600)}", file=sys.stderr)
        return None


def _task_command(task: file.Task, runtimes: Mapping[str, Runtime], path: Path) -> list[str]:
    if task.agent is None:
        return ["/bin/sh", "-c", task.command or ""]
    try:
        if task.agent not in runtimes:
            raise TowerError(f"unknown agent {line(task.agent, 40)!r}: choose from {', '.join(runtimes)}")
        program = shutil.which(task.agent)
        if program is None:
            raise TowerError(f"the agent {task.agent} is not on PATH")
        _, *arguments = runtimes[task.agent].headless(task.prompt or "", task.model, task.args)
        return [os.path.abspath(program), *arguments]
    except TowerError as error:
        raise TowerError(f"{path}: task {line(task.name, 60)!r}: {error}") from None


def _execute(waves: list[list[Job]], progress: Progress, repository: Repository | None, say: Say) -> None:
    is_new = progress.branch is None
    progress.begin()
    runner = Runner(waves, progress, os.environ, partial(_report_progress, waves, say))
    say(f"plan {runner.id}, on the branch {progress.branch}" if repository else f"plan {runner.id}")
    if repository and is_new and repository.has_uncommitted:
        say("Tasks start from your last commit, without your uncommitted changes.")
    for runtime in {job.runtime for wave in waves for job in wave if job.runtime and not job.runtime.is_attached()}:
        say(f"Tower cannot pause or limit {runtime.title} until you run `tower attach {runtime.name}`.")

    def branch_tip() -> str:
        if repository is None:
            return ""
        return repository.tip(progress.branch or "") or ""

    async def until_interrupted() -> None:
        running = asyncio.ensure_future(runner.run(branch_tip))

        def interrupt() -> None:
            # A second signal must not cut short the cleanup that the first one began.
            if not running.cancelling():
                running.cancel()

        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, interrupt)
        with suppress(asyncio.CancelledError):
            await running

    asyncio.run(until_interrupted())
    states = Counter(job.state for wave in waves for job in wave)
    again = "" if states.keys() == {"done"} else ". Run the plan again to go on."
    say(", ".join(f"{number} {state}" for state, number in sorted(states.items())) + again)


def _report_progress(waves: list[list[Job]], say: Say, news: Job | int) -> None:
    """Prints that a wave has started, when given its number, or that a job has ended."""
    # The terminal may have been closed, which also interrupts the plan.
    with suppress(OSError):
        if isinstance(news, int):
            say(f"wave {news} of {len(waves)}: {line(', '.join(job.task.name for job in waves[news - 1]), 400)}")
            return
        reason = line(news.reason.removeprefix("skipped: "), 400)
        outcome = f"  {news.state:<8}{line(news.task.name)}"
        say(f"{outcome}: {reason}" if reason else outcome)
        if news.state == "failed":
            for name, path in (("log", news.log), ("worktree", news.workplace.worktree)):
                if path:
                    say(f"          {name}: {path}")


def _task_fields(job: Job) -> dict[str, Any]:
    optional = {"reason": job.reason, "log": job.log, "worktree": job.workplace.worktree}
    return {"name": job.task.name, "state": job.state} | {name: str(value) for name, value in optional.items() if value}


def _print_waves(waves: list[list[Job]], progress: Progress, say: Say) -> None:
    """Marks each job as done or queued, according to the plan's earlier runs, and lists the waves."""
    for number, wave in enumerate(waves, 1):
        names = []
        for job in wave:
            job.state = "done" if progress.is_done(job.task.name) else "queued"
            kind = job.task.agent or "shell"
            names.append(f"{line(job.task.name)} ({'done' if job.state == 'done' else kind})")
        say(f"wave {number}: {', '.join(names)}")


def _estimate_startup(jobs: list[Job], settings: config.Config, say: Say) -> dict[str, float | None]:
    """Prints and returns what the first requests of the remaining agents will cost. A figure is None if incomplete."""
    agents = Counter(job.runtime for job in jobs if job.runtime and job.state != "done")
    measured_agents = 0
    tokens = 0
    usd: float = 0
    is_fully_priced = True
    unmeasured_runtimes = []
    for runtime, number in agents.items():
        typical = startups.typical(runtime, Prices(settings.prices))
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
