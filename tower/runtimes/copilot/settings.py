"""This module edits Copilot's settings for an attach, and reads them for `tower doctor`."""

import json
from collections.abc import Iterator
from pathlib import Path

from tower.core.errors import TowerError
from tower.runtimes.base import Edit, Memo
from tower.runtimes.common.hook_file import HOOK_TIMEOUT_S, HookFile, read_text
from tower.runtimes.common.settings import Limit, Setting, Settings
from tower.runtimes.copilot import hooks

_SIGNATURE = "Written by `tower attach`; `tower detach` removes it."
_FLAG = ("enabledFeatureFlags", "EXTENSIONS")
_MODE = ("extensions", "mode")
_EXTENSION_SETTINGS: dict[tuple[str, str], tuple[object, str]] = {
    _FLAG: (True, "switch extensions on, yours and those of trusted projects too: a kill needs tower's"),
    _MODE: ("load_only", "keep the model from writing extensions of its own"),
}
_LIMITS = {
    "subagents.maxConcurrency": (
        "32, or as your plan allows",
        "sub-agents alive at once, not model requests. More spawns fail rather than queue, and a child that tower "
        "holds or has queued for a wave still counts",
    ),
    "subagents.maxDepth": (4, "how deep sub-agents nest. An order covers every depth"),
}


def _hook_file(home: Path) -> Path:
    return home / "hooks" / "tower.json"


def install_hooks(home: Path, command: str) -> list[Edit]:
    path = _hook_file(home)
    before = read_text(path)
    if before is not None and _SIGNATURE not in before:
        raise TowerError(f"{path} is not tower's, so it was left as it is: move it away to attach")
    handlers = {event: [{"type": "command", "bash": command, "timeoutSec": HOOK_TIMEOUT_S}] for event in hooks.EVENTS}
    after = json.dumps({"version": 1, "description": _SIGNATURE, "hooks": handlers}, indent=2) + "\n"
    return [] if before == after else [Edit(path, before, after, (f"on {', '.join(hooks.EVENTS)}, run: {command}",))]


def remove_hooks(home: Path) -> list[Edit]:
    path = _hook_file(home)
    before = read_text(path)
    return [Edit(path, before, None, ("it held tower's hooks",))] if before and _SIGNATURE in before else []


def enable_extensions(home: Path, memo: Memo) -> list[Edit]:
    """Extensions are still an experimental feature. What the user has chosen about them stays as it is."""
    chosen = _user_settings(home)
    if _is_on(chosen, "experimental") or chosen.find([".".join(_FLAG)]) or _disabling_setting(chosen):
        return []
    try:
        file = HookFile(home / "settings.json", memo)
        for route, (value, summary) in _EXTENSION_SETTINGS.items():
            if file.get(route) is None:
                file.add(route, value)
                file.summarize(f"set {'.'.join(route)} to {json.dumps(value)}, to {summary}")
                memo[".".join(route)] = ""
    except TowerError:
        # Copilot takes comments in this file, which tower cannot edit around. The hooks work without the extension.
        return []
    return file.edits()


def restore_extensions(home: Path, memo: Memo) -> list[Edit]:
    try:
        file = HookFile(home / "settings.json", memo)
    except TowerError:
        return []
    for route, (value, _) in reversed(_EXTENSION_SETTINGS.items()):
        if ".".join(route) in memo and file.get(route) == value:
            file.drop(route)
            file.summarize(f"unset {'.'.join(route)}")
    return file.edits()


def _user_settings(home: Path) -> Settings:
    """Earlier versions kept the settings in `config.json`."""
    return Settings.read([home / "config.json", home / "settings.json"])


def _all_settings(home: Path, project: Path) -> Settings:
    own = project / ".github" / "copilot"
    return _user_settings(home) + Settings.read([own / "settings.json", own / "settings.local.json"])


def _is_on(settings: Settings, key: str) -> bool:
    found = settings.find([key])
    return found is not None and found.value is True


def _disabling_setting(settings: Settings) -> Setting | None:
    mode = settings.find([".".join(_MODE)])
    return mode if mode and mode.value == "disabled" else None


def limits(home: Path, project: Path) -> Iterator[Limit]:
    settings = _all_settings(home, project)
    yield from settings.unreadable
    for key, (default, meaning) in _LIMITS.items():
        yield settings.limit([key], default, meaning)


def obstacles(home: Path, project: Path) -> Iterator[str]:
    switch = _all_settings(home, project).find(["disableAllHooks"])
    if switch and switch.value is True:
        yield f"disableAllHooks in {switch.source} switches all hooks off: remove it"
    if not _hook_file(home).exists():
        return
    own = _user_settings(home)
    flag = own.find([".".join(_FLAG)])
    harm = "so a kill only holds a thread and an idle session takes no reply"
    if not (flag.value is True if flag else _is_on(own, "experimental")):
        cure = f'put "{_FLAG[0]}": {{"{_FLAG[1]}": true}} into {home / "settings.json"}'
        yield f"extensions are off, {harm}: {cure}"
    if mode := _disabling_setting(own):
        yield f"extensions.mode in {mode.source} switches extensions off, {harm}: set it to load_only"
