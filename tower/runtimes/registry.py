"""The runtimes that tower knows."""

from collections.abc import Mapping
from importlib import import_module

from tower.runtimes.base import Runtime

_CLASSES = (
    "codex.Codex",
    "claude.Claude",
    "opencode.OpenCode",
    "dsh.Dsh",
)

RUNTIMES: tuple[type[Runtime], ...] = tuple(
    getattr(import_module(f"tower.runtimes.{package}"), name)
    for package, name in (entry.split(".") for entry in _CLASSES)
)


def load(environ: Mapping[str, str]) -> dict[str, Runtime]:
    return {runtime.name: runtime(environ) for runtime in RUNTIMES}
