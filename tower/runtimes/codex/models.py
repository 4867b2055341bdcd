"""This module asks Codex which models it knows. It fails a spawn that names any other."""

import asyncio
import shutil
import subprocess
import time
from collections.abc import Mapping
from math import inf
from pathlib import Path

import msgspec

from tower.runtimes.base import Command

_TIMEOUT_S = 4
_MAX_AGE_S = 600.0


class _Model(msgspec.Struct):
    """A _Model is one entry of the output of `codex debug models`."""

    slug: str


class _Catalog(msgspec.Struct):
    """A _Catalog is the output of `codex debug models`."""

    models: list[_Model]


class CodexModels:
    """CodexModels are the names in the catalog of one profile. They are kept, since a spawn's hook waits for them."""

    def __init__(self, environ: Mapping[str, str]) -> None:
        self._environ = environ
        self._names: list[str] = []
        self._read_at = -inf
        self._reading = asyncio.Lock()

    async def names(self, running: Command | None) -> list[str]:
        """Returns nothing if Codex does not say. `running` is a process of Codex, which need not be on our PATH."""
        async with self._reading:
            if time.monotonic() - self._read_at > _MAX_AGE_S:
                self._names = await asyncio.to_thread(self._read, running)
                self._read_at = time.monotonic()
        return self._names

    def _read(self, running: Command | None) -> list[str]:
        own = [word for word in (running.arguments()[:1] if running else []) if Path(word).name == "codex"]
        program = next(filter(None, map(shutil.which, [*own, "codex"])), None)
        if program is None:
            return []
        try:
            done = subprocess.run(
                [program, "debug", "models"], env=self._environ, input=b"", capture_output=True, timeout=_TIMEOUT_S
            )
            return [model.slug for model in msgspec.json.decode(done.stdout, type=_Catalog).models]
        except (OSError, subprocess.TimeoutExpired, msgspec.DecodeError):
            return []
