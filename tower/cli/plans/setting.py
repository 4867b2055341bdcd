"""This module opens a plan in the folder where it runs, and makes sure that the standing orders will apply to it."""

import os
from contextlib import suppress
from pathlib import Path

from tower import config
from tower.archive import Archive
from tower.archive.plan_report import PlanReport
from tower.cli.common import connections, invocation
from tower.core.errors import TowerError
from tower.core.orders.types import Pause, Waves
from tower.core.text import line
from tower.daemon.spawn import SHARED_URL_VARIABLE
from tower.link import messages as msg
from tower.paths import Paths
from tower.plans import file
from tower.plans.job import Job, agents_of
from tower.plans.progress import Progress, slug
from tower.plans.runner import RunSetting
from tower.plans.task_work import PastRun, runs_in
from tower.plans.workplace import Workplace, WorktreeWorkplace, files_to_copy
from tower.runtimes import registry
from tower.system.repository import Repository


def open_setting(path: Path, folder: Path | None, must_have_run: bool = False, is_dry_run: bool = False) -> RunSetting:
    """With `must_have_run`, a plan that has not run here is looked for where it last did."""
    plan = file.load(path)
    paths = Paths(os.environ)
    if folder and not folder.is_dir():
        raise TowerError(f"{folder} is not a folder")
    # A command that comes over SSH starts in the home folder, so the plan's own folder is used instead.
    here = folder.resolve() if folder else path.resolve().parent if invocation.seen_as else Path.cwd()

    def setting_in(place: Path) -> RunSetting:
        repository = _open_repository(place, is_dry_run) if plan.isolate == "worktree" else None
        return RunSetting(plan, path, place, Progress(paths, path, place, repository), repository, os.environ)

    if must_have_run and folder is None:
        with suppress(TowerError):
            if (setting := setting_in(here)).progress.folder.exists():
                return setting
        runs = [run for each in paths.plans.glob(f"{slug(path.stem)}-*") for run in runs_in(each)]
        if own := [run.header for run in runs if run.plan_file == str(path.resolve())]:
            here = Path(max(own, key=lambda header: header.at).cwd)
    return setting_in(here)


def _open_repository(folder: Path, is_dry_run: bool) -> Repository | None:
    """A dry run only warns if there is no repository, since the waves do not depend on it."""
    try:
        return Repository(folder)
    except TowerError as error:
        if not is_dry_run:
            raise
        connections.operator.warn(f"this plan could not run here: {error}")
        return None


def make_jobs(setting: RunSetting, tasks: list[file.Task]) -> list[Job]:
    """Raises if one of the tasks could not start. The plan's progress must have been loaded."""
    runtimes = registry.load(os.environ)
    progress, repository = setting.progress, setting.repository
    jobs = []
    for task in tasks:
        workplace = Workplace(task, setting.folder, progress)
        try:
            if repository:
                files_to_copy(task, setting.folder, repository.top)
                parent = Paths(os.environ).worktrees / progress.key
                workplace = WorktreeWorkplace(task, setting.folder, progress, repository, parent)
            jobs.append(Job(task, agents_of(task, runtimes), workplace))
        except TowerError as error:
            raise TowerError(f"{setting.path}: task {line(task.name, 60)!r}: {error}") from None
    return jobs


def archive() -> Archive:
    return Archive(os.environ, config.load_or_fall_back(Paths(os.environ))[0])


def report_of(setting: RunSetting, runs: list[PastRun]) -> PlanReport:
    found = PlanReport([task.name for task in setting.plan.task])
    for run in runs:
        connections.run(found.add_run(run, archive()))
    return found


def ensure_orders_apply(setting: RunSetting, jobs: list[Job]) -> list[str]:
    """Starts the daemon if anything needs it, or raises if an order could not apply. Returns lines for the user."""
    local = connections.local()
    standing = connections.run(local.ask(msg.ListOrders(), msg.Orders)).standing
    orders = [
        status.order for status in standing if status.order.scope.kind != "thread" and status.order.kind != "kill"
    ]
    # A pause and waves hold a task before its agent starts. The other orders act on the agent's own steps.
    on_agents = [each for each in orders if each.source != "default" and not isinstance(each, Pause | Waves)]
    notes = []
    waiting = (job for job in jobs if not setting.progress.is_done(job.task.name))
    for runtime in dict.fromkeys(agent.runtime for job in waiting for agent in job.agents):
        if runtime.is_attached():
            continue
        remedy = f"until you run `tower attach {runtime.name}`"
        if on_agents:
            raise TowerError(f"nothing was started: {on_agents[0]} cannot apply to {runtime.title} {remedy}")
        notes.append(f"Tower cannot pause or limit {runtime.title} {remedy}.")
    settings = connections.settings()
    # Only the daemon can learn which shared orders stand.
    shares_limits = settings.shared_url or os.environ.get(SHARED_URL_VARIABLE)
    if orders or shares_limits or setting.plan.budget or settings.notify.commands:
        try:
            _, is_new = connections.run(local.start())
        except TowerError as error:
            raise TowerError(f"nothing was started, since no order or budget would apply: {error}") from None
        if is_new:
            notes.append("Started the daemon, so that orders, budgets and notifications apply.")
    return notes
