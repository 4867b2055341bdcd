"""This module installs and removes tower's hooks.

A runtime's settings name only a file in tower's state folder: a launcher script or a plugin. So an upgrade rewrites
that file, and leaves the user's files, and Codex's trust, as they are.
"""

import os
import shutil
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from tower.actions import profiles
from tower.actions.profiles import AttachedProfile, AttachRecord
from tower.core.control import HookStatus
from tower.core.errors import TowerError
from tower.core.text import count, line, listing
from tower.paths import Paths
from tower.runtimes.base import MEMO_LOST, Edit, Memo, Runtime
from tower.system import files

_MADE_FOLDER_PREFIX = "made folder "


class HookChange(Struct, frozen=True):
    """A HookChange is an attach or a detach of one runtime's profile that has been worked out, but not yet written."""

    runtime: Runtime
    attach: bool
    edits: list[Edit]
    memo: Memo

    @property
    def summary(self) -> str:
        if not self.edits:
            return "nothing to change"
        what = "add tower's hooks" if self.attach else "remove tower's hooks"
        return f"{what}, which changes {count(len(self.edits), 'file')}"


def describe(changes: Sequence[HookChange]) -> list[str]:
    """Returns a line for each runtime, and then every edit. If there is no edit, it returns nothing."""
    if not any(change.edits for change in changes):
        return []
    lines = [*(f"{change.runtime.title}: {change.summary}" for change in changes), ""]
    for change in changes:
        for path, edit in {edit.part_of or edit.path: edit for edit in change.edits}.items():
            lines.append(f"{change.runtime.title}: {_verb(edit)} {path}")
            lines += [f"  {summary}" for summary in edit.summary]
    return lines


class Attachments:
    """Attachments attaches and detaches runtimes, and reports which of them are attached."""

    def __init__(self, paths: Paths, runtimes: Mapping[str, Runtime]) -> None:
        self._paths = paths
        self._runtimes = runtimes

    def hook_statuses(self, listening_at: float | None) -> list[HookStatus]:
        """Returns the status of each runtime's hooks. A runtime is attached for as long as any of its profiles is."""
        return [_hook_status(runtime, listening_at) for runtime in self._runtimes.values()]

    def prepare(self, names: Sequence[str], attach: bool) -> list[HookChange]:
        """Reads every file first, so that one that cannot be edited stops the whole before anything is written."""
        changes = []
        for runtime in self._choose(names, attach):
            memo = AttachRecord.load(runtime).memo_of(runtime)
            edits = runtime.attach(memo) if attach else runtime.detach(memo)
            for edit in edits:
                if edit.path.exists() and not os.access(edit.path, os.W_OK):
                    raise TowerError(f"{edit.path} is read-only, so nothing was changed")
            changes.append(HookChange(runtime, attach, edits, memo))
        return changes

    def _choose(self, names: Sequence[str], attach: bool) -> list[Runtime]:
        """Without names, an attach takes the runtimes that are installed, and a detach takes all."""
        for name in names:
            if name not in self._runtimes:
                raise TowerError(f"unknown runtime {line(name)!r}: choose from {', '.join(self._runtimes)}")
        if names:
            return [self._runtimes[name] for name in dict.fromkeys(names)]
        everything = list(self._runtimes.values())
        installed = [runtime for runtime in everything if runtime.home.is_dir() or shutil.which(runtime.name)]
        return installed if attach and installed else everything

    async def carry_out(self, change: HookChange) -> str:
        """Writes the change, and returns a line that tells the operator the outcome."""
        runtime = change.runtime
        remaining: list[str] = []
        try:
            if change.attach:
                self._paths.prepare()
                _install(change)
            else:
                remaining = _uninstall(change)
        except OSError as error:
            raise TowerError(f"cannot write {error.filename or runtime.home}: {error.strerror}") from None
        if change.edits:
            await runtime.reload()
        if change.attach and change.edits:
            await runtime.settle()
            return f"{runtime.title}: attached; {runtime.on_attach}"
        if change.attach:
            return f"{runtime.title}: already attached"
        outcome = f"{runtime.title}: {'detached' if change.edits else 'not attached'}"
        return f"{outcome}; orders still hold in {listing(remaining)}" if remaining else outcome

    def refresh(self) -> None:
        """Points installed hooks at this installation of tower."""
        for runtime in self._runtimes.values():
            if runtime.launcher.exists():
                with suppress(OSError):
                    _write_support_files(runtime)


def is_profile_attached(runtime: Runtime) -> bool:
    """Says whether the hooks of the profile that the runtime's environment selects reach tower."""
    return (
        runtime.launcher.exists() and runtime.is_attached() and str(runtime.home) not in profiles.read_detached(runtime)
    )


def _hook_status(runtime: Runtime, listening_at: float | None) -> HookStatus:
    record = AttachRecord.load(runtime)
    attached = is_profile_attached(runtime) or (runtime.launcher.exists() and any(record.others(runtime)))
    # Threads count as hooked only from this time on, so a change to another profile must not move it.
    own = record.profiles.get(str(runtime.home))
    changed_at = own.attached_at if own else record.changed_at or 0.0
    return HookStatus(runtime.name, runtime.title, attached, changed_at, listening_at, runtime.loads_hooks_live)


def _install(change: HookChange) -> None:
    runtime = change.runtime
    home = str(runtime.home)
    record = AttachRecord.load(runtime)
    if MEMO_LOST in change.memo:
        # The state folder was wiped, and the list of the other profiles with it.
        record.is_complete = False
    if not record.is_complete:
        record.add_unlisted(runtime)
    _write_support_files(runtime)
    for edit in change.edits:
        change.memo.update(
            (f"{_MADE_FOLDER_PREFIX}{folder}", "") for folder in edit.path.parents if not folder.exists()
        )
    if change.edits or home not in record.profiles:
        attached_at = time.time() if change.edits else record.changed_at or 0.0
        if not any(record.others(runtime)):
            record.changed_at = attached_at
        record.profiles[home] = AttachedProfile(profiles.selectors(runtime), attached_at, change.memo)
        record.save(runtime)
    profiles.write_detached(runtime, [other for other in profiles.read_detached(runtime) if other != home])
    _write_edits(change.edits)


def _uninstall(change: HookChange) -> list[str]:
    """Returns the folders of the profiles that are still attached."""
    runtime = change.runtime
    _write_edits(change.edits)
    _remove_made_folders(change.memo)
    if not runtime.launcher.exists():
        return []
    record = AttachRecord.load(runtime)
    record.profiles.pop(str(runtime.home), None)
    record.add_unlisted(runtime)
    remaining = [str(other.home) for other in record.others(runtime)]
    # A process that has loaded the hooks keeps calling them, so the launcher must go, or else ignore this profile.
    # A profile that no search has found may need the launcher too, so it stays wherever it can tell profiles apart.
    if remaining or (not record.is_complete and runtime.home_in_shell):
        profiles.write_detached(runtime, [*profiles.read_detached(runtime), str(runtime.home)])
        _write_support_files(runtime)
    else:
        runtime.launcher.unlink()
        profiles.write_detached(runtime, [])
        record = AttachRecord(is_complete=True)
    if not remaining:
        record.changed_at = time.time()
    record.save(runtime)
    return remaining


def _remove_made_folders(memo: Memo) -> None:
    made = [key.removeprefix(_MADE_FOLDER_PREFIX) for key in memo if key.startswith(_MADE_FOLDER_PREFIX)]
    for folder in sorted(made, reverse=True):
        with suppress(OSError):
            os.rmdir(folder)


def _verb(edit: Edit) -> str:
    if edit.before is None:
        return "create"
    return "delete" if edit.after is None else "change"


def _write_support_files(runtime: Runtime) -> None:
    for path, text in runtime.support_files().items():
        if not path.exists() or path.read_bytes() != os.fsencode(text):
            files.replace(path, os.fsencode(text))


def _write_edits(edits: list[Edit]) -> None:
    """Writes all the edits. If one file cannot be written, those before it are put back."""
    done: list[Edit] = []
    try:
        for edit in edits:
            _write_or_delete(edit.path, edit.after)
            done.append(edit)
    except OSError:
        for edit in done:
            _write_or_delete(edit.path, edit.before)
        raise


def _write_or_delete(path: Path, text: str | None) -> None:
    if text is None:
        path.resolve().unlink(missing_ok=True)
    else:
        files.replace(path, text.encode())
