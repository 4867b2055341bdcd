"""This module is `tower run`, which runs a plan's tasks, or accepts or drops one of them."""

import asyncio
import os
import signal
import sys
from collections import Counter
from collections.abc import Coroutine
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from tower.archive.plan_report import last_ending
from tower.cli.common import connections, unseen
from tower.cli.common.output import print_json
from tower.cli.plans import detach, dry_run
from tower.cli.plans.setting import archive, ensure_orders_apply, make_jobs, open_setting, report_of
from tower.core.errors import TowerError
from tower.core.orders.measures import Measure
from tower.core.orders.scope import Scope
from tower.core.text import line, prose, size
from tower.paths import Paths
from tower.plans import schedule
from tower.plans.file import Task
from tower.plans.job import Job
from tower.plans.runner import Runner, RunSetting
from tower.plans.task_work import runs_in

_MAX_NOTE_BYTES = 20_000
_SHOWN_OUTPUT_LINES = 10
_DETAIL_INDENT = " " * 10


class RunOptions(NamedTuple):
    """RunOptions are the flags of `tower run`."""

    dry_run: bool
    restart: bool
    as_json: bool
    only: list[str]
    note: str
    accept: str | None
    drop: str | None
    started_fd: int | None
    """A detached run writes to this file descriptor once it has started."""

    def flags(self) -> list[str]:
        """Returns the words that make another process do the same."""
        values = [("--note", self.note), ("--accept", self.accept), ("--drop", self.drop)]
        values += [("--only", name) for name in self.only]
        flags = [word for flag, value in values if value for word in (flag, value)]
        return [*flags, "--restart"] if self.restart else flags


class _Printer:
    """A _Printer prints how a run goes. With `--json` it uses standard error."""

    def __init__(self, setting: RunSetting, options: RunOptions) -> None:
        self._setting = setting
        self._options = options
        self.notes: list[str] = []
        """These lines follow the first."""

    def say(self, words: str) -> None:
        stream = sys.stderr if self._options.as_json else sys.stdout
        try:
            print(words, file=stream, flush=True)
        except OSError:
            # The terminal is gone, and a run that ignores that must not fail on each later line.
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())

    def run_started(self, run: str) -> None:
        branch = self._setting.progress.branch
        for words in (f"plan {run}, on the branch {branch}" if branch else f"plan {run}", *self.notes):
            self.say(words)
        if self._options.started_fd is not None:
            detach.report_start(self._options.started_fd, run, branch)

    def wave_started(self, number: int, waves: int, names: list[str]) -> None:
        self.say(f"wave {number} of {waves}: {line(', '.join(names), 400)}")

    def job_retries(self, job: Job, words: str) -> None:
        self.say(f"  retry   {line(job.task.name)}: {line(words, 400)}")

    def job_ended(self, job: Job) -> None:
        reason = line(job.reason.removeprefix("skipped: "), 600)
        outcome = f"  {job.state:<8}{line(job.task.name)}"
        self.say(f"{outcome}: {reason}" if reason else outcome)
        if job.state != "failed":
            return
        printed = prose(job.output, 10_000).splitlines()[-_SHOWN_OUTPUT_LINES:]
        if line(" ".join(printed), 600) not in reason:
            self.say("\n".join(f"{_DETAIL_INDENT}| {text}" for text in printed))
        for name, path in (("log", job.log), ("worktree", job.record.worktree)):
            if path:
                self.say(f"{_DETAIL_INDENT}{name}: {path}")


def run(path: Path, folder: Path | None, options: RunOptions) -> int:
    """Returns the exit status."""
    settles = options.accept or options.drop
    setting = open_setting(path, folder, must_have_run=bool(settles or options.note), is_dry_run=options.dry_run)
    plan, progress = setting.plan, setting.progress
    chosen = {plan.task_named(name).name for name in ([settles] if settles else options.only)}
    tasks = [task for task in plan.task if task.name in chosen or not chosen]
    if len(options.note.encode(errors="replace")) > _MAX_NOTE_BYTES:
        raise TowerError(f"a note can have at most {size(_MAX_NOTE_BYTES)}")
    connections.tolerate_bad_config()
    models = (name for task in tasks for name in (task.model, task.fallback_model) if name)
    unseen.warn_of((Scope("model", name) for name in models), aliases=True)
    printer = _Printer(setting, options)
    estimate = {}
    if options.dry_run:
        jobs = _load_jobs(setting, tasks, options)
        estimate["startup"] = dry_run.describe(setting, jobs, bool(options.only), printer.say)
    else:
        # A faulty plan leaves nothing behind, not even its folder.
        make_jobs(setting, tasks)
        Paths(os.environ).prepare()
        with progress.locked():
            jobs = _load_jobs(setting, tasks, options)
            _execute(setting, jobs, options, printer)
    if options.as_json:
        print_json(_document(setting, jobs) | estimate)
    return 0 if options.dry_run or all(job.state == "done" for job in jobs) else 1


def _load_jobs(setting: RunSetting, tasks: list[Task], options: RunOptions) -> list[Job]:
    if not options.restart:
        setting.progress.load()
    return make_jobs(setting, tasks)


def _execute(setting: RunSetting, jobs: list[Job], options: RunOptions, printer: _Printer) -> None:
    progress, repository = setting.progress, setting.repository
    if options.accept or options.drop:
        _require_work(setting, jobs[0], is_drop=bool(options.drop))
    for job in jobs if options.only else ():
        progress.reopen(job.task.name)
    printer.notes += ensure_orders_apply(setting, [] if options.accept or options.drop else jobs)
    if repository and progress.branch is None and repository.has_uncommitted:
        printer.notes.append("Tasks start from your last commit, without your uncommitted changes.")
    spent_before = _spent_before(setting)
    progress.begin()
    runner = Runner(setting, jobs, printer, partial(last_ending, archive()), spent_before)
    if options.accept:
        work = runner.accept()
    elif options.drop:
        work = runner.drop()
    else:
        work = runner.run(again=bool(options.only), note=options.note)
    connections.run(_until_interrupted(work))
    if options.drop:
        for name in setting.plan.dependents_of(options.drop):
            if mark := progress.record(name).mark:
                printer.say(f"  check   {line(name)}: {line(mark)}")
        return
    states = Counter(job.state for job in jobs)
    again = "" if states.keys() == {"done"} else ". Run the plan again to go on."
    printer.say(", ".join(f"{number} {state}" for state, number in sorted(states.items())) + again)


def _require_work(setting: RunSetting, job: Job, is_drop: bool) -> None:
    name = line(job.task.name, 60)
    is_done = setting.progress.is_done(job.task.name)
    if is_drop:
        if not (is_done or job.record.commits):
            raise TowerError(f"{name} has no work on the plan's branch")
    elif is_done:
        raise TowerError(f"{name} is done already")
    elif not (job.record.state and job.workplace.has_earlier_work):
        raise TowerError(f"{name} has no worktree to accept: run it with --only {name}")
    elif unmet := [need for need in job.task.needs if not setting.progress.is_done(need)]:
        raise TowerError(f"{name} needs {line(unmet[0], 60)}, which is not done")


def _spent_before(setting: RunSetting) -> dict[Measure, float]:
    if not setting.plan.budget:
        return {}
    spent = report_of(setting, runs_in(setting.progress.folder)).spent
    return {"tokens": spent.tokens.total, "usd": spent.cost}


async def _until_interrupted(work: Coroutine[Any, Any, None]) -> None:
    running = asyncio.ensure_future(work)

    def interrupt() -> None:
        # A second signal must not cut short the cleanup that the first one began.
        if not running.cancelling():
            running.cancel()

    numbers = [signal.SIGINT, signal.SIGTERM]
    # `nohup` has this one ignored.
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        numbers.append(signal.SIGHUP)
    for number in numbers:
        asyncio.get_running_loop().add_signal_handler(number, interrupt)
    with suppress(asyncio.CancelledError):
        await running


def _document(setting: RunSetting, jobs: list[Job]) -> dict[str, Any]:
    progress = setting.progress
    waves = schedule.waves([job.task for job in jobs], setting.plan.wave_size)
    by_name = {job.task.name: job for job in jobs}
    tasks = []
    for task in setting.plan.task:
        record = progress.record(task.name)
        state = "done" if progress.is_done(task.name) else "failed" if record.state == "failed" else "queued"
        optional = {"reason": record.mark}
        if job := by_name.get(task.name):
            state = job.state
            optional = {"reason": job.reason, "output": job.output, "log": str(job.log or "")}
        fields = optional | {"worktree": record.worktree, "unchanged": state == "done" and record.is_unchanged}
        tasks.append({"name": task.name, "state": state} | {name: value for name, value in fields.items() if value})
    names_by_wave = [[task.name for task in wave] for wave in waves]
    return {"branch": progress.branch or progress.free_branch(), "waves": names_by_wave, "tasks": tasks}
