"""Installs and removes tower's hooks.

A runtime's settings name only a file in tower's state folder: a launcher script or a plugin. So an upgrade rewrites
that file, and leaves the user's files, and Codex's trust, as they are.
"""

import json
import os
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from tower.core.control import HookStatus
from tower.core.errors import TowerError
from tower.core.text import line
from tower.paths import Paths
from tower.runtimes.base import Edit, Memo, Runtime
from tower.system import files

_MEMO_VERSION = 1
_MADE = "made folder "


@dataclass(frozen=True)
class Plan:
    runtime: Runtime
    attach: bool
    edits: list[Edit]
    memo: Memo

    def describe(self) -> list[str]:
        lines = []
        for edit in self.edits:
            verb = "create" if edit.before is None else "delete" if edit.after is None else "change"
            lines += [f"{self.runtime.title}: {verb} {edit.path}", *(f"  {summary}" for summary in edit.summary)]
        return lines


class Attachments:
    def __init__(self, paths: Paths, runtimes: Mapping[str, Runtime]) -> None:
        self._paths, self._runtimes = paths, runtimes

    def reaches(self, listening_at: float | None) -> list[HookStatus]:
        return [self._reach(runtime, listening_at) for runtime in self._runtimes.values()]

    def _reach(self, runtime: Runtime, listening_at: float | None) -> HookStatus:
        attached = runtime.launcher.exists() and runtime.is_attached()
        changed_at = 0.0
        with suppress(OSError):
            changed_at = self._paths.memo(runtime.name).stat().st_mtime
        return HookStatus(runtime.name, runtime.title, attached, changed_at, listening_at, runtime.loads_hooks_live)

    def plan(self, names: Sequence[str], attach: bool) -> list[Plan]:
        """Reads every file first, so that one that cannot be edited stops the whole before anything is written."""
        if unknown := [name for name in names if name not in self._runtimes]:
            raise TowerError(f"unknown runtime {line(unknown[0])!r}: choose from {', '.join(self._runtimes)}")
        everything = list(self._runtimes.values())
        present = [runtime for runtime in everything if runtime.home.is_dir() or shutil.which(runtime.name)]
        chosen = [self._runtimes[name] for name in dict.fromkeys(names)] or (present if attach else []) or everything
        plans = []
        for runtime in chosen:
            memo = self._memo(runtime)
            edits = (runtime.attach if attach else runtime.detach)(memo)
            if locked := [edit.path for edit in edits if edit.path.exists() and not os.access(edit.path, os.W_OK)]:
                raise TowerError(f"{locked[0]} is read-only, so nothing was changed")
            plans.append(Plan(runtime, attach, edits, memo))
        return plans

    async def carry_out(self, plan: Plan) -> str:
        runtime = plan.runtime
        try:
            self._install(plan) if plan.attach else self._uninstall(plan)
        except OSError as error:
            raise TowerError(f"cannot write {error.filename or runtime.home}: {error.strerror}") from None
        if not plan.edits:
            return f"{runtime.title}: {'already attached' if plan.attach else 'not attached'}"
        await runtime.reload()
        if not plan.attach:
            return f"{runtime.title}: detached"
        await runtime.settle()
        return f"{runtime.title}: attached; {runtime.on_attach}"

    def _install(self, plan: Plan) -> None:
        self._paths.prepare()
        _write_support(plan.runtime)
        if plan.edits:
            absent = (folder for edit in plan.edits for folder in edit.path.parents if not folder.exists())
            plan.memo.update((f"{_MADE}{folder}", "") for folder in absent)
            self._remember(plan.runtime, plan.memo)
            _write(plan.edits)

    def _uninstall(self, plan: Plan) -> None:
        _write(plan.edits)
        for folder in sorted((key.removeprefix(_MADE) for key in plan.memo if key.startswith(_MADE)), reverse=True):
            with suppress(OSError):
                os.rmdir(folder)
        # A process that loaded the hooks keeps calling them. Without the launcher they do nothing.
        if plan.runtime.launcher.exists():
            plan.runtime.launcher.unlink()
            self._remember(plan.runtime, {})

    def refresh(self) -> None:
        """Points installed hooks at this installation of tower."""
        for runtime in self._runtimes.values():
            if runtime.launcher.exists():
                with suppress(OSError):
                    _write_support(runtime)

    def _memo(self, runtime: Runtime) -> Memo:
        with suppress(OSError, ValueError, LookupError, TypeError):
            return dict(json.loads(self._paths.memo(runtime.name).read_bytes())["memo"])
        return {}

    def _remember(self, runtime: Runtime, memo: Memo) -> None:
        files.replace(self._paths.memo(runtime.name), json.dumps({"version": _MEMO_VERSION, "memo": memo}).encode())


def _write_support(runtime: Runtime) -> None:
    for path, text in runtime.support_files().items():
        if not path.exists() or path.read_bytes() != os.fsencode(text):
            files.replace(path, os.fsencode(text))


def _write(edits: list[Edit]) -> None:
    """If one file cannot be written, those before it are put back."""
    done: list[Edit] = []
    try:
        for edit in edits:
            _put(edit.path, edit.after)
            done.append(edit)
    except OSError:
        for edit in done:
            _put(edit.path, edit.before)
        raise


def _put(path: Path, text: str | None) -> None:
    if text is None:
        path.resolve().unlink(missing_ok=True)
    else:
        files.replace(path, text.encode())
