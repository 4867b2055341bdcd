"""This module keeps track of which profiles of a runtime are attached.

A profile is one settings folder of a runtime, such as the one that CODEX_HOME names. All profiles of a runtime run
the same launcher, so the launcher may be removed only when the last of them is detached.
"""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from tower.runtimes.base import MEMO_LOST, Memo, Runtime
from tower.system import files, processes

_FORMAT_VERSION = 1


class AttachedProfile(msgspec.Struct):
    """An AttachedProfile is what tower remembers of one profile that it has attached."""

    variables: dict[str, str]
    """These environment variables select the profile."""
    attached_at: float
    memo: Memo


class AttachRecord(msgspec.Struct):
    """An AttachRecord is the stored list of one runtime's attached profiles."""

    version: int = _FORMAT_VERSION
    profiles: dict[str, AttachedProfile] = {}
    """The key is the profile's folder."""
    changed_at: float | None = None
    """This is when the first profile was attached, or the last one detached."""
    is_complete: bool = False
    """No other profile is attached. That is not known after an attach by a release that listed no profiles."""
    memo: Memo | None = None
    """Such a release kept this one memo for all profiles."""

    @classmethod
    def load(cls, runtime: Runtime) -> "AttachRecord":
        path = runtime.paths.memo(runtime.name)
        try:
            record = msgspec.json.decode(path.read_bytes(), type=cls)
            if record.changed_at is None:
                record.changed_at = path.stat().st_mtime
        except (OSError, ValueError):
            record = cls()
        if not runtime.launcher.exists() and not record.profiles and not record.memo:
            # Without a launcher no profile's hooks do anything, so there is none to keep working.
            return cls(changed_at=record.changed_at, is_complete=True)
        return record

    def save(self, runtime: Runtime) -> None:
        files.replace(runtime.paths.memo(runtime.name), msgspec.json.encode(self))

    def memo_of(self, runtime: Runtime) -> Memo:
        """Returns a copy of the memo of the profile that the runtime's environment selects."""
        if profile := self.profiles.get(str(runtime.home)):
            return dict(profile.memo)
        if self.memo is not None and str(runtime.home) not in read_detached(runtime):
            return dict(self.memo)
        return {MEMO_LOST: ""} if runtime.is_attached() else {}

    def others(self, runtime: Runtime) -> Iterator[Runtime]:
        """Yields each listed profile, other than the runtime's own, whose settings still hold the hooks."""
        for home, profile in self.profiles.items():
            other = _with_profile(runtime, profile.variables)
            if home != str(runtime.home) and other.is_attached():
                yield other

    def add_unlisted(self, runtime: Runtime) -> None:
        """Searches for other attached profiles that are missing from the list, and adds them."""
        detached = read_detached(runtime)
        for variables in _candidates(runtime):
            other = _with_profile(runtime, variables)
            home = str(other.home)
            if (
                home not in self.profiles
                and home not in detached
                and other.home != runtime.home
                and other.is_attached()
            ):
                self.profiles[home] = AttachedProfile(selectors(other), self.changed_at or 0.0, self.memo_of(other))


def selectors(runtime: Runtime) -> dict[str, str]:
    """Returns the environment variables that select the runtime's profile, with absolute paths."""
    variables = runtime.places()
    if config_home := runtime.environ.get("XDG_CONFIG_HOME"):
        variables["XDG_CONFIG_HOME"] = os.path.abspath(config_home)
    return variables


def read_detached(runtime: Runtime) -> list[str]:
    """Returns the folders of the profiles whose hooks the launcher ignores."""
    with suppress(OSError):
        return os.fsdecode(runtime.detached_list.read_bytes()).splitlines()
    return []


def write_detached(runtime: Runtime, homes: list[str]) -> None:
    if homes:
        files.replace(runtime.detached_list, os.fsencode("".join(f"{home}\n" for home in dict.fromkeys(homes))))
    else:
        runtime.detached_list.unlink(missing_ok=True)


def _selector_names(runtime: Runtime) -> list[str]:
    return [*runtime.variables, "XDG_CONFIG_HOME"]


def _with_profile(runtime: Runtime, variables: dict[str, str]) -> Runtime:
    names = _selector_names(runtime)
    rest = {name: value for name, value in runtime.environ.items() if name not in names}
    return type(runtime)(rest | variables)


def _candidates(runtime: Runtime) -> list[dict[str, str]]:
    """Lists the default profile, the folders beside it that bear the runtime's name, and the profiles in use now."""
    found: list[dict[str, str]] = [{}]
    for folder in runtime.paths.home.glob(f"*{runtime.name}*"):
        found += [{name: str(folder)} for name in runtime.variables]
    for command in processes.commands():
        home = command.variable("HOME")
        if not home or Path(home).resolve() != runtime.paths.home:
            continue
        values = {name: command.variable(name) for name in _selector_names(runtime)}
        variables = {name: os.path.join(command.folder() or "/", value) for name, value in values.items() if value}
        if variables not in found:
            found.append(variables)
    return found
