"""This module reads a plan file, and rejects a faulty one before anything starts."""

from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from tower import config
from tower.config.tables import Table, validated
from tower.core.errors import TowerError
from tower.core.text import line

VERSION = 1

Text = Annotated[str, Field(min_length=1, pattern=r"^[^\x00]*$")]


class Task(Table):
    """A Task is one piece of work in a plan: a prompt for an agent, or a shell command."""

    name: Text
    agent: Text | None = None
    prompt: Text | None = None
    model: Text | None = None
    args: list[Text] = Field(default_factory=list)
    command: Text | None = None
    needs: list[Text] = Field(default_factory=list)
    writes: list[Text] = Field(default_factory=list)
    verify: Text | None = None


class Plan(Table):
    """A Plan is the content of a plan file: its tasks, and how they are run."""

    version: int = VERSION
    wave_size: Annotated[int, Field(ge=1)] = 4
    isolate: Literal["worktree", "none"] = "worktree"
    task: Annotated[list[Task], Field(min_length=1)]


def load(path: Path) -> Plan:
    try:
        plan = validated(Plan, config.read_toml(path), path, VERSION)
    except FileNotFoundError:
        raise TowerError(f"cannot read {path}: no such file") from None
    names = [task.name for task in plan.task]
    for task in plan.task:
        if fault := _fault(task, names):
            raise TowerError(f"{path}: task {line(task.name, 60)!r} {fault}")
    try:
        TopologicalSorter({task.name: task.needs for task in plan.task}).prepare()
    except CycleError as error:
        raise TowerError(f"{path}: a cycle: {' needs '.join(reversed(error.args[1]))}") from None
    return plan


def _fault(task: Task, names: list[str]) -> str:
    """Says what is wrong with a task, as the rest of a sentence about it. Returns "" if nothing is."""
    if names.count(task.name) > 1:
        return "is named twice"
    if unknown := [name for name in task.needs if name not in names]:
        return f"needs the unknown task {line(unknown[0], 60)!r}"
    if bool(task.agent) == bool(task.command):
        return "must have either an agent or a command"
    if task.agent and not task.prompt:
        return "has an agent but no prompt"
    if task.command and (task.prompt or task.model or task.args):
        return "has a command, so it takes no prompt, model or args"
    return ""
