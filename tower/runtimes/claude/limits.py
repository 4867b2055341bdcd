"""This module reads Claude Code's settings for its own limits, and for those that keep hooks from running."""

import sys
from collections.abc import Iterator, Mapping
from pathlib import Path

from tower.runtimes.common.settings import Limit, Settings

STALL_VARIABLE = "CLAUDE_ASYNC_AGENT_STALL_TIMEOUT_MS"
DEFAULT_STALL_TIMEOUT_S = 600.0
"""Claude Code fails a child that waits this long before a model request, unless the variable says otherwise."""

_MANAGED_FOLDER = "/Library/Application Support/ClaudeCode" if sys.platform == "darwin" else "/etc/claude-code"
_LIMITS: dict[str, tuple[object, str]] = {
    "CLAUDE_CODE_MAX_CONCURRENT_SUBAGENTS": (
        "64; 20 in 2.1.328",
        "sub-agents alive at once, not model requests. More spawns fail rather than queue. A child that tower holds "
        "counts once it has started; workflows have a cap of their own",
    ),
    "CLAUDE_CODE_MAX_SUBAGENT_SPAWN_DEPTH": (3, "how deep sub-agents nest. An order covers every depth"),
    STALL_VARIABLE: (
        600_000,
        "how long a child may wait before a model request. Tower lets such a hold go just before; attach raises it",
    ),
    "CLAUDE_CODE_PRINT_BG_WAIT_CEILING_MS": (
        600_000,
        "how long `claude -p` waits for background children after its last turn, held ones too; 0 waits for ever",
    ),
}


def _settings(home: Path, project: Path) -> Settings:
    own = project / ".claude"
    return Settings.read([home / "settings.json", own / "settings.json", own / "settings.local.json"])


def _managed_settings(home: Path, environ: Mapping[str, str]) -> Settings:
    """Reads the settings that an administrator has installed, and the cached ones of the user's organisation."""
    folder = Path(environ.get("CLAUDE_CODE_MANAGED_SETTINGS_PATH") or _MANAGED_FOLDER)
    drop_ins = sorted(folder.glob("managed-settings.d/*.json"))
    return Settings.read([folder / "managed-settings.json", *drop_ins, home / "remote-settings.json"])


def limits(home: Path, environ: Mapping[str, str], project: Path) -> Iterator[Limit]:
    files = _settings(home, project)
    settings = Settings([("this shell", dict(environ))]) + files.below("env")
    yield from files.unreadable
    for key, (default, meaning) in _LIMITS.items():
        yield settings.limit([key], default, meaning)


def obstacles(home: Path, environ: Mapping[str, str], project: Path) -> Iterator[str]:
    managed = _managed_settings(home, environ)
    switch = (_settings(home, project) + managed).find(["disableAllHooks"])
    if switch and switch.value is True:
        yield f"disableAllHooks in {switch.source} switches all hooks off: remove it"
    managed_only = managed.find(["allowManagedHooksOnly"])
    if managed_only and managed_only.value is True:
        yield (
            f"allowManagedHooksOnly in {managed_only.source} lets only an administrator's hooks run: "
            "ask yours to remove it"
        )
