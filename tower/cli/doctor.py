"""`tower doctor` shows what tower finds of each runtime, whether it has control, and the runtime's own limits."""

import asyncio
import os
import shutil
import textwrap
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tower.actions.attach import is_profile_attached
from tower.cli.common import connections
from tower.core.control import HookStatus
from tower.core.states import ENDED
from tower.core.text import age, count, line
from tower.core.view.types import Row, View
from tower.link import messages as msg
from tower.runtimes import registry
from tower.runtimes.base import Runtime
from tower.runtimes.common.versions import installed, numbers

_INDENT_COLUMNS = 11
_TITLE_COLUMNS = 18


def examine() -> None:
    view = asyncio.run(connections.local().ask(msg.Look(), msg.Update)).onto(None)
    runtimes = registry.load(os.environ)
    with ThreadPoolExecutor() as pool:
        versions = list(pool.map(_describe_version, runtimes.values()))
    statuses = {status.runtime: status for status in view.overview.hooks}
    serving = any(status.listening_at for status in statuses.values())
    for runtime, version in zip(runtimes.values(), versions, strict=True):
        summary = _summary(runtime, statuses[runtime.name], view) if _is_present(runtime, version) else "not installed"
        print(f"{runtime.title + ':':<{_TITLE_COLUMNS}}{summary}")
    print(f"\ndaemon: {'running' if serving else 'not running; `tower daemon start` starts it'}")
    for runtime, version in zip(runtimes.values(), versions, strict=True):
        print(f"\n{runtime.title} ({runtime.name})")
        _print_finding("version", version or "not found on PATH")
        for folder in runtime.folders():
            _print_finding("logs", f"{folder}{'' if folder.exists() else ' (not there)'}")
        if not _is_present(runtime, version):
            continue
        for finding in _hook_findings(runtime, statuses[runtime.name], view):
            _print_finding("hooks", finding)
        for gap in runtime.cannot:
            _print_finding("cannot", gap)
        for limit in runtime.limits(Path.cwd()):
            _print_finding("limit", f"{limit.key} = {limit.value} ({limit.source})")
            _print_finding("", limit.meaning)


def _is_present(runtime: Runtime, version: str | None) -> bool:
    return bool(version) or runtime.home.exists() or any(folder.exists() for folder in runtime.folders())


def _summary(runtime: Runtime, status: HookStatus, view: View) -> str:
    """Says in a few words whether tower has control of the runtime, and if not, what to do."""
    if not is_profile_attached(runtime):
        return f"watch only: run `tower attach {runtime.name}`"
    if status.listening_at is None:
        return "watch only: run `tower daemon start`"
    if any(runtime.obstacles(Path.cwd())):
        return "attached, but a setting is in the way: see below"
    if watched := _watched_threads(runtime, view):
        return f"attached, but {count(len(watched), 'live thread')} can only be watched: see below"
    if runtime.missing_until_attach():
        return f"attached by an earlier tower: run `tower attach {runtime.name}` again"
    return "under control" if status.heard_at else "attached; no hook has fired yet"


def _watched_threads(runtime: Runtime, view: View) -> list[Row]:
    rows = view.rows.values()
    return [row for row in rows if row.runtime == runtime.name and row.state not in ENDED and row.control == "watch"]


def _print_finding(topic: str, words: str) -> None:
    """Prints one wrapped paragraph. Without a topic it is indented further, as an explanation of the one before."""
    indent = " " * (_INDENT_COLUMNS if topic else _INDENT_COLUMNS + 2)
    width = max(60, min(shutil.get_terminal_size((120, 24)).columns, 120))
    first = f"  {topic}".ljust(len(indent))
    wrapper = textwrap.TextWrapper(width, first, indent, break_long_words=False, break_on_hyphens=False)
    print(wrapper.fill(line(words, 2000)))


def _describe_version(runtime: Runtime) -> str | None:
    program = shutil.which(runtime.name)
    if program is None:
        return None
    version = installed(program, os.environ, runtime.variables)
    if not version:
        return f"? ({program} did not say)"
    if numbers(version) in map(numbers, runtime.tested):
        return f"{version} ({program}); tested"
    return f"{version} ({program}); tower is tested with {' and '.join(runtime.tested)}"


def _hook_findings(runtime: Runtime, status: HookStatus, view: View) -> Iterator[str]:
    if not is_profile_attached(runtime):
        yield f"not installed: run `tower attach {runtime.name}`"
    elif status.listening_at is None:
        yield "installed, but with no daemon they do nothing: run `tower daemon start`"
    elif status.heard_at:
        yield f"installed and firing, last {age(time.time() - status.heard_at)} ago"
    else:
        listened = age(time.time() - max(status.changed_at, status.listening_at))
        yield f"installed, but none has fired in the {listened} that tower has listened: give it a task and look again"
    if is_profile_attached(runtime) and (missing := runtime.missing_until_attach()):
        yield f"they are from an earlier tower, so {missing}: run `tower attach {runtime.name}` again"
    if status.attached and status.listening_at:
        reasons = [row.control_reason for row in _watched_threads(runtime, view)]
        for reason in dict.fromkeys(reasons):
            yield f"{count(reasons.count(reason), 'live thread')} can only be watched: {reason}"
    yield from runtime.obstacles(Path.cwd())
