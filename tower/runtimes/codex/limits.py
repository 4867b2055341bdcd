"""This module reads Codex's config for its own limits, and for the settings that keep hooks from running."""

from collections.abc import Container, Iterator
from pathlib import Path

from tower.runtimes.common.settings import Limit, Settings

SYSTEM_FOLDER = Path("/etc/codex")
_HOOK_SWITCHES = ("features.hooks", "features.codex_hooks")
_PROFILE_SUFFIX = ".config.toml"


def _settings(home: Path, project: Path) -> Settings:
    layers = [
        SYSTEM_FOLDER / "config.toml",
        home / "config.toml",
        project / ".codex" / "config.toml",
        SYSTEM_FOLDER / "managed_config.toml",
    ]
    return Settings.read(layers)


def default_provider(home: Path) -> str:
    """Returns the provider of a thread whose command line chose none."""
    setting = Settings.read([SYSTEM_FOLDER / "config.toml", home / "config.toml"]).find(["model_provider"])
    return setting.value if setting and isinstance(setting.value, str) else "openai"


def limits(home: Path, project: Path) -> Iterator[Limit]:
    settings = _settings(home, project)
    yield from settings.unreadable
    yield settings.limit(
        ["agents.max_concurrent_threads_per_session", "agents.max_threads"],
        "3, or 6 with the version 1 tools",
        "children in a whole swarm, not model requests; `max_threads` is its older name. More spawns fail rather than "
        "queue, and a child that tower holds still counts, so raise it and let a throttle do the queueing",
    )
    yield settings.limit(
        ["agents.max_depth"], 1, "how deep children nest, with the version 1 tools only; version 2 ignores it"
    )


def obstacles(home: Path, project: Path, trust_keys: Container[str]) -> Iterator[str]:
    """`trust_keys` are the names under which Codex's config refers to tower's hooks."""
    requirements = Settings.read([SYSTEM_FOLDER / "requirements.toml"])
    managed_only = requirements.find(["allow_managed_hooks_only"])
    if managed_only and managed_only.value is True:
        yield (
            f"allow_managed_hooks_only in {managed_only.source} lets only an administrator's hooks run: "
            "ask yours to remove it"
        )
    switch = (_settings(home, project) + requirements).find(_HOOK_SWITCHES)
    if switch and switch.value is False:
        yield f"{switch.key} = false in {switch.source} switches all hooks off: remove it"
    for path in sorted(home.glob(f"*{_PROFILE_SUFFIX}")):
        yield from _profile_file_obstacles(path, trust_keys)


def _profile_file_obstacles(path: Path, trust_keys: Container[str]) -> Iterator[str]:
    profile = Settings.read([path])
    when = f"under `--profile {path.name.removesuffix(_PROFILE_SUFFIX)}`"
    switch = profile.find(_HOOK_SWITCHES)
    if switch and switch.value is False:
        yield f"{switch.key} = false in {path} switches all hooks off {when}: remove it"
    for _, records in profile.below("hooks").below("state").tables:
        ours = [record for key, record in records.items() if key in trust_keys and isinstance(record, dict)]
        if any(record.get("enabled") is False for record in ours):
            yield f"enabled = false under hooks.state in {path} switches tower's hooks off {when}: remove it"
