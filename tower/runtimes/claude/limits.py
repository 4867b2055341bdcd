"""Claude Code's own limits, as its settings and this shell's environment set them now."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from tower.runtimes.common.settings import Limit, Settings

_LIMITS: dict[str, tuple[object, str]] = {
    "CLAUDE_CODE_MAX_CONCURRENT_SUBAGENTS": (
        "64; 20 in 2.1.328",
        "sub-agents alive at once, not model requests. More spawns fail rather than queue. A child that tower holds "
        "counts once it has started; workflows have a cap of their own",
    ),
    "CLAUDE_CODE_MAX_SUBAGENT_SPAWN_DEPTH": (3, "how deep sub-agents nest. An order covers every depth"),
    "CLAUDE_ASYNC_AGENT_STALL_TIMEOUT_MS": (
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


def limits(home: Path, environ: Mapping[str, str], project: Path) -> Iterator[Limit]:
    files = _settings(home, project)
    settings = Settings([("this shell", dict(environ))]) + files.below("env")
    yield from files.complaints
    yield from (settings.limit([key], default, meaning) for key, (default, meaning) in _LIMITS.items())


def obstacles(home: Path, project: Path) -> Iterator[str]:
    switch = _settings(home, project).limit(["disableAllHooks"], False, "")
    if switch.value == "true":
        yield f"disableAllHooks in {switch.source} switches all hooks off: remove it"
