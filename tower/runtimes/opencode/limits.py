"""This module lists the limits of OpenCode and of oh-my-openagent (omo), as their config files set them now."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from tower.runtimes.common.settings import Limit, Settings

_OMO_LIMITS: dict[str, tuple[object, str]] = {
    "defaultConcurrency": (
        5,
        "background tasks for each model, not overall. A held task keeps its slot, so others stay queued",
    ),
    "providerConcurrency": (None, "background tasks for a provider; wins over the default. 0 is no limit"),
    "modelConcurrency": (
        None,
        "background tasks for a model; wins over both. None of the three limits other tasks; a throttle does",
    ),
    "maxDepth": (3, "how deep tasks nest. An order covers every depth"),
    "maxDescendants": (None, "no longer has any effect, so nothing caps the size of a swarm"),
    "maxToolCalls": (4000, "tool calls of one task. A hold adds none"),
    "staleTimeoutMs": (2_700_000, "silence after which a task is cancelled. A longer pause may trip it"),
    "messageStalenessTimeoutMs": (
        3_600_000,
        "the same for a task that has not replied yet, as when it is queued by tower",
    ),
    "taskTtlMs": (1_800_000, "how long a task may stay unfinished. A longer hold may trip it"),
    "syncPollTimeoutMs": (1_800_000, "how long a parent waits for a task. A longer hold may trip it"),
}
_OLD_OMO_FILE_NAMES = [f"{name}.{kind}" for name in ("oh-my-opencode", "oh-my-openagent") for kind in ("json", "jsonc")]


def limits(default_home: Path, home: Path, environ: Mapping[str, str], project: Path) -> Iterator[Limit]:
    """Lists the limits in a project. `home` differs from `default_home` if OPENCODE_CONFIG_DIR is set."""
    ancestors = [*reversed(project.parents), project]
    local_files = _config_files([*ancestors, *(folder / ".opencode" for folder in ancestors)])
    if named := environ.get("OPENCODE_CONFIG"):
        local_files.insert(0, Path(named))
    # Later files win. Version 1 reads a moved folder last, and version 2 reads it in the place of the default one.
    moved_files = _config_files([home]) if home != default_home else []
    first = Settings.read([default_home / "config.json", *_config_files([default_home]), *local_files, *moved_files])
    second = Settings.read([home / "config.json", *_config_files([home]), *local_files])
    depth = "how deep sub-agents nest, and not how many run: only a throttle limits that"
    yield from first.unreadable
    yield first.limit(["subagent_depth"], 1, f"version 1: {depth}")
    yield second.limit(["experimental.subagent_depth"], 1, f"version 2: {depth}")

    old = Settings.read(folder / name for folder in (home, project / ".opencode") for name in _OLD_OMO_FILE_NAMES)
    omo_folders = dict.fromkeys([Path(environ["HOME"]), *ancestors])
    new = Settings.read(folder / ".omo" / name for folder in omo_folders for name in ("omo.json", "omo.jsonc"))
    omo = old + new + new.below("[opencode]")
    plugins: list[Any] = [table.get("plugin") for _, table in first.tables]
    if omo.tables or omo.unreadable or "oh-my-open" in json.dumps(plugins):
        yield from (old + new).unreadable
        for key, (default, meaning) in _OMO_LIMITS.items():
            yield omo.limit([f"background_task.{key}"], default, f"oh-my-openagent: {meaning}")


def _config_files(folders: list[Path]) -> list[Path]:
    return [folder / name for folder in folders for name in ("opencode.json", "opencode.jsonc")]
