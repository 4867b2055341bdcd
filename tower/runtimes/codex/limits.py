"""Codex's own limits, as its config sets them now."""

from collections.abc import Iterator
from pathlib import Path

from tower.runtimes.common.settings import Limit, Settings


def _settings(home: Path, project: Path) -> Settings:
    return Settings.read([home / "config.toml", project / ".codex" / "config.toml"])


def limits(home: Path, project: Path) -> Iterator[Limit]:
    settings = _settings(home, project)
    yield from settings.complaints
    yield settings.limit(
        ["agents.max_concurrent_threads_per_session", "agents.max_threads"],
        "3, or 6 with the version 1 tools",
        "children in a whole swarm, not model requests; `max_threads` is its older name. More spawns fail rather than "
        "queue, and a child that tower holds still counts, so raise it and let a throttle do the queueing",
    )
    yield settings.limit(
        ["agents.max_depth"], 1, "how deep children nest, with the version 1 tools only; version 2 ignores it"
    )


def obstacles(home: Path, project: Path) -> Iterator[str]:
    switch = _settings(home, project).limit(["features.hooks", "features.codex_hooks"], True, "")
    if switch.value == "false":
        yield f"{switch.key} = false in {switch.source} switches all hooks off: remove it"
