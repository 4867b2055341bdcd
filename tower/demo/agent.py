"""This module holds what the two simulated runtimes have in common."""

import asyncio
import json
import os
import random
import uuid
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, ClassVar, Self

from tower.core.events import Tokens
from tower.core.messages import MARK, unwrapped
from tower.paths import Paths

Script = Callable[["SimulatedAgent"], Awaitable[str]]
"""A Script is what an agent does in its turn. It returns the final answer."""


class StoppedByHook(Exception):
    """A StoppedByHook is raised when a hook tells the agent to stop."""


def timestamp() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _message_in(answer: dict[str, Any]) -> str:
    """Returns the text that a hook's answer has for the model."""
    if answer.get("decision") == "block" and "continue" not in answer:
        return str(answer["reason"])
    return str(answer.get("hookSpecificOutput", {}).get("additionalContext", ""))


class SimulatedAgent(ABC):
    """A SimulatedAgent is a thread that follows a script. It writes its log and calls its hooks as a real one does."""

    runtime: ClassVar[str]

    def __init__(self, home: Path, name: str, parent: Self | None = None, project: str = "shop") -> None:
        """The name of a root is its title."""
        self.home = home
        self.name = name
        self.parent = parent
        self.project: Path = parent.project if parent else home / project
        self.id = str(uuid.uuid4())
        self.root: SimulatedAgent = parent.root if parent else self
        self.random = random.Random(name)
        self.log = self.log_path()
        self.log.parent.mkdir(parents=True, exist_ok=True)
        self._context_tokens = 0
        self._requests = 0
        self._words: list[str] = []
        self.has_been_told = False
        """The operator has sent it a message."""

    @abstractmethod
    def log_path(self) -> Path: ...

    @abstractmethod
    async def run_turn(self, script: Script, task: str) -> None:
        """Runs the script as one whole turn, from the task to the final answer."""

    @abstractmethod
    async def run(self, command: str) -> None:
        """Takes one step that runs a shell command."""

    @abstractmethod
    async def write(self, name: str, content: str) -> None:
        """Takes one step that writes a file of the project."""

    @abstractmethod
    async def extend(self, name: str, lines: str) -> None:
        """Takes one step that adds lines at the end of a file of the project."""

    @abstractmethod
    async def delegate(self, tasks: dict[str, tuple[str, Script]]) -> None:
        """Spawns a child for each name, and waits for all."""

    def say(self, words: str) -> None:
        """Has the next reply begin with these words."""
        self._words.append(words)

    def take_words(self) -> str:
        words = "\n\n".join(self._words)
        self._words.clear()
        return words

    def hear(self, message: str) -> None:
        """Takes a text that tower has passed on. A script cannot understand it, and so only repeats it."""
        self.has_been_told = True
        self.say(f"Understood, I will go by this:\n\n> {unwrapped(message).removeprefix(MARK)}")

    def append(self, record: dict[str, Any]) -> None:
        with self.log.open("a") as log:
            log.write(json.dumps(record) + "\n")

    async def hook(self, event: str, **fields: Any) -> dict[str, Any]:
        """Calls the installed hook, and returns its answer."""
        child = {"agent_id": self.id} if self.parent else {}
        payload = {"hook_event_name": event, "session_id": self.root.id, **child, **fields}
        launcher = Paths(os.environ).launcher(self.runtime)
        pipe = asyncio.subprocess.PIPE
        process = await asyncio.create_subprocess_exec("/bin/sh", launcher, stdin=pipe, stdout=pipe, stderr=pipe)
        answer, _ = await process.communicate(json.dumps(payload).encode())
        decoded = dict(json.loads(answer or b"{}"))
        if message := _message_in(decoded):
            self.hear(message)
        return decoded

    async def finish(self, answer: str, reply: Callable[[str], Awaitable[None]]) -> str:
        """Gives the final answer through `reply`, and again while the stop hook brings a message. Returns the last."""
        self.say(answer)
        while True:
            words = self.take_words()
            await reply(words)
            if not _message_in(await self.hook("SubagentStop" if self.parent else "Stop")):
                return words

    async def shell(self, script: str, **variables: str) -> tuple[int, str]:
        """Returns the exit code and the output."""
        process = await asyncio.create_subprocess_exec(
            "/bin/sh", "-c", script,
            cwd=self.project, env={**os.environ, **variables}, stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE, stderr=asyncio.subprocess.STDOUT, start_new_session=True,
        )  # fmt: skip
        output, _ = await process.communicate()
        return abs(await process.wait()), output.decode()

    async def simulate_request(self) -> Tokens:
        """Waits as long as a model request might take, and returns the tokens that it might use."""
        self._requests += 1
        # The first replies come quickly, so that there is something to see at once.
        await asyncio.sleep(self.random.uniform(0.1, 0.4) if self._requests <= 2 else self.random.uniform(2, 5))
        cached = self._context_tokens if self._context_tokens < 150_000 else 0
        fresh = self.random.randrange(400, 2500) if cached else self.random.randrange(14_000, 22_000)
        self._context_tokens = cached + fresh
        return Tokens(fresh, cached, 0, self.random.randrange(80, 700))
