"""This module defines one task in one run of a plan, and the ways in which its steps can end badly."""

import os
import secrets
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from tower.core.errors import TowerError
from tower.core.text import line, suggestion
from tower.plans.file import Task
from tower.plans.progress import TaskRecord, slug
from tower.plans.workplace import Workplace
from tower.runtimes.base import Runtime

State = Literal["queued", "done", "failed", "skipped"]


def new_id(name: str) -> str:
    """Returns a thread id that is new for each run, so that an order on one run does not stop the next."""
    return f"{slug(name)}-{secrets.token_hex(4)}"


class Agent(NamedTuple):
    """An Agent is a runtime as a task starts it."""

    runtime: Runtime
    program: str
    model: str | None
    arguments: list[str]

    def command(self, prompt: str) -> list[str]:
        _, *arguments = self.runtime.headless(prompt, self.model, self.arguments)
        return [self.program, *arguments]

    def __str__(self) -> str:
        return f"{self.runtime.name} with {self.model}" if self.model else self.runtime.name


def agents_of(task: Task, runtimes: Mapping[str, Runtime]) -> list[Agent]:
    """Returns the task's agent, and then its fallback if it has one. It raises if one of them cannot be started."""
    if task.agent is None:
        return []
    first = _agent(task.agent, task.model, task.args, runtimes)
    if not (task.fallback_agent or task.fallback_model):
        return [first]
    fallback = _agent(task.fallback_agent or task.agent, task.fallback_model, task.fallback_args or [], runtimes)
    if fallback.runtime is first.runtime and task.fallback_args is None:
        fallback = fallback._replace(arguments=first.arguments)
    return [first] if fallback == first else [first, fallback]


def _agent(typed: str, model: str | None, arguments: list[str], runtimes: Mapping[str, Runtime]) -> Agent:
    spellings = {name.casefold(): each for each in runtimes.values() for name in (each.name, each.title)}
    runtime = spellings.get(typed.strip().casefold().replace("-", " "))
    if runtime is None:
        hint = suggestion(typed, runtimes) or f": choose from {', '.join(runtimes)}"
        raise TowerError(f"unknown agent {line(typed, 40)!r}{hint}")
    program = shutil.which(runtime.name)
    if program is None:
        raise TowerError(f"the agent {runtime.name} is not on PATH")
    agent = Agent(runtime, os.path.abspath(program), model, arguments)
    # A runtime refuses here what it cannot take, such as a model.
    agent.command("")
    return agent


@dataclass(eq=False)
class Job:
    """A Job is one task in one run of a plan, with what has become of it."""

    task: Task
    agents: list[Agent]
    """This is empty for a shell command."""
    workplace: Workplace
    state: State = "queued"
    reason: str = ""
    output: str = ""
    """If it has failed, this is the end of what the failing command printed."""
    log: Path | None = None
    id: str = field(init=False)

    def __post_init__(self) -> None:
        self.id = new_id(self.task.name)

    @property
    def record(self) -> TaskRecord:
        return self.workplace.record


class StepFailed(TowerError):
    """StepFailed is raised when an attempt at a task has failed. Another attempt may succeed."""

    def __init__(self, cause: str, output: str = "") -> None:
        super().__init__(cause)
        self.output = output


class TaskStopped(Exception):
    """TaskStopped is raised when a task may not go on, as after a kill."""
