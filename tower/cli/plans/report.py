"""This module is `tower report PLAN.toml`, which covers all runs of a plan."""

import re
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tower.archive.plan_report import PlanReport, Spent, TaskSummary
from tower.cli.common import tables
from tower.cli.common.output import host_field, print_json
from tower.cli.common.tables import Section
from tower.cli.plans.setting import open_setting, report_of
from tower.core.errors import TowerError
from tower.core.text import count, line, listing, money, prose, short, span
from tower.link.documents import iso
from tower.plans.runner import RunSetting
from tower.plans.task_work import PastRun, TaskWork, runs_in

_MAX_LIMIT_CHANGES = 30
_MAX_OUTPUT_LINES = 30
_TROUBLE_WORDS = {"rate_limit": "rate limit", "quota": "quota spent"}


def report(path: Path, folder: Path | None, as_json: bool, as_markdown: bool) -> None:
    setting = open_setting(path, folder, must_have_run=True)
    setting.progress.load()
    runs = runs_in(setting.progress.folder)
    if not runs:
        raise TowerError(f"{path} has not been run yet")
    found = report_of(setting, runs)
    for name in found.tasks:
        found.add_work(
            TaskWork(name, setting.progress.record(name), setting.progress.is_done(name), setting.repository)
        )
    if as_json:
        print_json(host_field() | _document(setting, runs, found))
        return
    render = tables.as_markdown if as_markdown else tables.as_text
    print(*render(setting.progress.name, _facts(setting, runs, found), _sections(found)), sep="\n")
    for task in found.tasks.values():
        if task.output:
            print(*_output(task, as_markdown), sep="\n")


def _when(moment: float, form: str = "%d %b %H:%M") -> str:
    return time.strftime(form, time.localtime(moment))


def _cost(spent: Spent) -> str:
    return money(spent.cost if spent.cost or not spent.is_partly_priced else None, spent.is_partly_priced)


def _facts(setting: RunSetting, runs: list[PastRun], found: PlanReport) -> list[tuple[str, str]]:
    states = Counter(task.state for task in found.tasks.values())
    facts = [
        ("Tasks", ", ".join(f"{number} {state}" for state, number in states.most_common())),
        ("Branch", setting.progress.branch or ""),
        ("Check", line(setting.plan.verify or "")),
        ("When", f"{count(len(runs), 'run')}, from {_when(runs[0].header.at)} to {_when(runs[-1].entries[-1].at)}"),
        ("Spend", f"{short(found.spent.tokens.total)} tokens, ${_cost(found.spent)}"),
    ]
    return [(name, value) for name, value in facts if value]


def _task_row(task: TaskSummary) -> tuple[str, ...]:
    stat = task.diffstat
    changes = f"{count(len(stat.files), 'file')} +{stat.added} -{stat.removed}" if stat and stat.files else ""
    figures = str(task.attempts), changes, span(task.seconds), short(task.spent.tokens.total), _cost(task.spent)
    return line(task.name, 60), task.state, *figures, line(task.cause, 400)


def _sections(found: PlanReport) -> list[Section]:
    refusals: list[tuple[str, ...]] = [
        (
            line(each.provider), _TROUBLE_WORDS[each.trouble], str(each.count), _when(each.first_at),
            _when(each.last_at), line(listing(each.tasks)), each.words,
        )
        for each in found.refusals.values()
    ]  # fmt: skip
    changes: list[tuple[str, ...]] = [(_when(change.at), line(change.words)) for change in found.limit_changes]
    task_headings = "Task", "Result", "Attempts", "Changes", "Time", "Tokens", "~$", "Cause"
    sections = (
        Section("Tasks", task_headings, list(map(_task_row, found.tasks.values())), range(2, 7)),
        Section(
            "Rate limits", ("Provider", "Kind", "Times", "First", "Last", "Tasks", "Its words"), refusals, range(2, 3)
        ),
        Section("Limit changes", ("When", "Order"), changes, range(0), _MAX_LIMIT_CHANGES),
    )
    return [section for section in sections if section.rows]


def _output(task: TaskSummary, as_markdown: bool) -> Iterator[str]:
    lines = prose(task.output, 10_000).splitlines()[-_MAX_OUTPUT_LINES:]
    if not as_markdown:
        yield f"\nOutput of {line(task.name, 60)}"
        yield from (f"  {text}" for text in lines)
        return
    # The fence is longer than any run of backticks in the output, which could otherwise end it.
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", task.output))])
    yield f"\n## Output of {tables.escape(line(task.name, 60))}\n"
    yield from (f"{fence}text", *lines, fence)


def _spend_fields(spent: Spent) -> dict[str, Any]:
    return {"tokens": spent.tokens, "cost_usd": None if spent.is_partly_priced else round(spent.cost, 8)}


def _task_fields(task: TaskSummary) -> dict[str, Any]:
    stat = task.diffstat
    return {
        "name": task.name,
        "state": task.state,
        "reason": task.cause,
        "output": task.output,
        "unchanged": task.is_unchanged,
        "attempts": task.attempts,
        "diffstat": stat and {"files": len(stat.files), "added": stat.added, "removed": stat.removed},
        "seconds": round(task.seconds, 3),
        **_spend_fields(task.spent),
    }


def _document(setting: RunSetting, runs: list[PastRun], found: PlanReport) -> dict[str, Any]:
    return {
        "plan": str(setting.path.resolve()),
        "branch": setting.progress.branch,
        "runs": [run.header.thread for run in runs],
        **_spend_fields(found.spent),
        "tasks": list(map(_task_fields, found.tasks.values())),
        "rate_limits": [
            {
                "provider": each.provider,
                "kind": each.trouble,
                "count": each.count,
                "first_at": iso(each.first_at),
                "last_at": iso(each.last_at),
                "tasks": each.tasks,
                "error": each.words,
            }
            for each in found.refusals.values()
        ],
        "limit_changes": [{"at": iso(change.at), "change": change.words} for change in found.limit_changes],
    }
