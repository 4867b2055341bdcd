"""This module runs those of Codex's own commands that work with no shared server."""

import shutil
import subprocess
import time
from collections.abc import Mapping
from functools import cached_property
from math import inf
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from tower.runtimes.base import Command, Handover
from tower.runtimes.common.off_loop import off_loop

if TYPE_CHECKING:
    import asyncio

_MODELS_TIMEOUT_S = 10
_MODELS_MAX_AGE_S = 600.0
_QUEUE_TIMEOUT_S = 30


class _Model(msgspec.Struct):
    """A _Model is one entry of the output of `codex debug models`."""

    slug: str


class _Catalog(msgspec.Struct):
    """A _Catalog is the output of `codex debug models`."""

    models: list[_Model]


class CodexProgram:
    """A CodexProgram is the `codex` command, run in one profile."""

    def __init__(self, environ: Mapping[str, str]) -> None:
        self._environ = environ
        self.path: str | None = None
        """This is the program of a running Codex, which need not be on the daemon's PATH."""
        self._models: list[str] = []
        self._models_read_at = -inf

    @cached_property
    def _reading(self) -> "asyncio.Lock":
        import asyncio

        return asyncio.Lock()

    def learn_path(self, running: Command | None) -> None:
        words = running.arguments() if running else []
        if words and Path(words[0]).name == "codex":
            self.path = shutil.which(words[0])

    async def models(self) -> list[str]:
        """Returns the models that a spawn may name, or none if Codex does not say. They are kept for a while."""
        async with self._reading:
            if time.monotonic() - self._models_read_at > _MODELS_MAX_AGE_S:
                try:
                    printed = await self._run("debug", "models", timeout_s=_MODELS_TIMEOUT_S)
                    self._models = [model.slug for model in msgspec.json.decode(printed, type=_Catalog).models]
                except (OSError, subprocess.SubprocessError, msgspec.DecodeError):
                    self._models = []
                self._models_read_at = time.monotonic()
        return self._models

    async def queue(self, thread: str, text: str) -> Handover:
        """Queues a prompt. The process that has the thread open finds it within some seconds."""
        try:
            await self._run("queue", f"--thread={thread}", f"--message={text}", timeout_s=_QUEUE_TIMEOUT_S)
        except subprocess.TimeoutExpired:
            return "unknown"
        except (OSError, subprocess.CalledProcessError):
            return "refused"
        return "taken"

    async def _run(self, *arguments: str, timeout_s: float) -> bytes:
        # An upgrade of Codex can remove the path that was learned.
        command = [shutil.which(self.path or "codex") or "codex", *arguments]
        done = await off_loop(
            subprocess.run, command, env=self._environ, input=b"", capture_output=True, timeout=timeout_s, check=True
        )
        return done.stdout
