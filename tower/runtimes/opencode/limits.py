"""The limits of OpenCode and of oh-my-openagent, as their config files set them now."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from tower.runtimes.common.settings import Limit, Settings

_OMO_KEYS: dict[str, tuple[object, str]] = {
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
_OLD_NAMES = [f"{name}.{kind}" for name in ("oh-my-opencode", "oh-my-openagent") for kind in ("json", "jsonc")]


def limits(config: Path, environ: Mapping[str, str], project: Path) -> Iterator[Limit]:
    """Later files win."""
    above = [*reversed(project.parents), project]
    folders = [config, *above, *(folder / ".opencode" for folder in above)]
    extra = [Path(environ["OPENCODE_CONFIG"])] if environ.get("OPENCODE_CONFIG") else []
    files = [folder / name for folder in folders for name in ("opencode.json", "opencode.jsonc")]
    own = Settings.read([config / "config.json", *files[:2], *extra, *files[2:]])
    depth = "how deep sub-agents nest, and not how many run: only a throttle limits that"
    yield from own.complaints
    yield own.limit(["subagent_depth"], 1, f"version 1: {depth}")
    yield own.limit(["experimental.subagent_depth"], 1, f"version 2: {depth}")

    old = Settings.read(folder / name for folder in (config, project / ".opencode") for name in _OLD_NAMES)
    places = dict.fromkeys([Path(environ["HOME"]), *above])
    new = Settings.read(folder / ".omo" / name for folder in places for name in ("omo.json", "omo.jsonc"))
    omo = old + new + new.below("[opencode]")
    plugins: list[Any] = [table.get("plugin") for _, table in own.tables]
    if omo.tables or omo.complaints or "oh-my-open" in json.dumps(plugins):
        yield from (old + new).complaints
        for key, (default, meaning) in _OMO_KEYS.items():
            yield omo.limit([f"background_task.{key}"], default, f"oh-my-openagent: {meaning}")
