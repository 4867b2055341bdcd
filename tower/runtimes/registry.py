"""The runtimes that tower knows."""

from collections.abc import Mapping

from tower.runtimes.base import Runtime
from tower.runtimes.claude import Claude
from tower.runtimes.codex import Codex

RUNTIMES: tuple[type[Runtime], ...] = (Codex, Claude)


def load(environ: Mapping[str, str]) -> dict[str, Runtime]:
    return {runtime.name: runtime(environ) for runtime in RUNTIMES}
