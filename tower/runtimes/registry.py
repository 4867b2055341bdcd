"""This module lists the runtimes that tower knows."""

from collections.abc import Mapping

from tower.runtimes.base import Runtime
from tower.runtimes.claude import Claude
from tower.runtimes.codex import Codex
from tower.runtimes.copilot import Copilot
from tower.runtimes.dsh import Dsh
from tower.runtimes.opencode import OpenCode

RUNTIMES: tuple[type[Runtime], ...] = (Codex, Claude, OpenCode, Dsh, Copilot)


def load(environ: Mapping[str, str]) -> dict[str, Runtime]:
    """Returns each runtime by its name, set up for the profile that this environment selects."""
    return {runtime.name: runtime(environ) for runtime in RUNTIMES}
