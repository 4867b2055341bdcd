"""This module reads a plan file, and rejects a faulty one before anything starts."""

import shlex
from collections import Counter
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from tower import config
from tower.config.tables import Table, any_case, one_or_more, parsed_by, validated
from tower.core import units
from tower.core.errors import TowerError
from tower.core.orders import parse
from tower.core.orders.measures import Caps
from tower.core.text import line, size, suggestion

VERSION = 1
MAX_PROMPT_BYTES = 100_000
"""A prompt is one argument of a command, and Linux allows an argument 128 KiB. The rest is for a note or a failure."""

_AGENT_KEYS = frozenset(
    {"agent", "prompt", "prompt_file", "model", "args", "fallback_agent", "fallback_model", "fallback_args"}
)


def _budget(text: str) -> Caps:
    caps = tuple((measure, cap) for measure, cap in parse.parse(f"budget all {text}").caps if cap is not None)
    if not caps or any(measure not in ("tokens", "usd") for measure, _ in caps):
        raise TowerError('write it like "--usd 20", "--tokens 5M" or both')
    return caps


def _as_text(value: object) -> object:
    """An environment holds only text, so a number or a truth value is taken as it is written."""
    return str(value).lower() if isinstance(value, int | float) else value


Text = Annotated[str, Field(min_length=1, pattern=r"^[^\x00]*$")]
Texts = Annotated[list[Text], one_or_more]
Arguments = Annotated[list[Text], BeforeValidator(lambda value: shlex.split(value) if type(value) is str else value)]
VariableName = Annotated[str, Field(pattern=r"^[^=\x00]+$")]
VariableValue = Annotated[str, BeforeValidator(_as_text), Field(pattern=r"^[^\x00]*$")]


class Defaults(Table):
    """Defaults are the keys of a task, apart from its name. The table of this name gives them to every task."""

    agent: Text | None = None
    prompt: Text | None = None
    prompt_file: Text | None = None
    model: Text | None = None
    args: Arguments = Field(default_factory=list)
    fallback_agent: Text | None = None
    fallback_model: Text | None = None
    fallback_args: Arguments | None = None
    command: Text | None = None
    needs: Texts = Field(default_factory=list)
    writes: Texts = Field(default_factory=list)
    verify: Text | None = None
    copied: Texts = Field(default_factory=list, alias="copy")
    setup: Text | None = None
    env: dict[VariableName, VariableValue] = Field(default_factory=dict)
    timeout: Annotated[float | None, parsed_by(units.duration, allow_integer=True)] = None
    retries: Annotated[int, Field(ge=0)] = 0


class Task(Defaults):
    """A Task is one piece of work in a plan: a prompt for an agent, or a shell command."""

    name: Text


class Plan(Table):
    """A Plan is the content of a plan file: its tasks, and how they are run."""

    version: int = VERSION
    wave_size: Annotated[int, Field(ge=1)] = 4
    isolate: Annotated[Literal["worktree", "none"], any_case] = "worktree"
    schedule: Annotated[Literal["waves", "eager"], any_case] = "waves"
    verify: Text | None = None
    budget: Annotated[Caps, parsed_by(_budget)] = ()
    defaults: Defaults = Defaults()
    task: Annotated[list[Task], Field(min_length=1)]

    def task_named(self, name: str) -> Task:
        for task in self.task:
            if task.name == name:
                return task
        names = [task.name for task in self.task]
        raise TowerError(f"the plan has no task {line(name, 60)!r}{suggestion(name, names)}")

    def dependents_of(self, name: str) -> list[str]:
        """Returns the tasks that need this one, directly or through others."""
        needs = {task.name: task.needs for task in self.task}
        found = [name]
        for other in TopologicalSorter(needs).static_order():
            if any(need in found for need in needs[other]):
                found.append(other)
        return found[1:]


def load(path: Path) -> Plan:
    """Returns the plan with its defaults filled in, and with each `prompt_file` read into `prompt`."""
    text = _read(path)
    plan = validated(Plan, config.parse_toml(text, path), text, path, VERSION)
    plan.task = [_with_defaults(task, plan.defaults) for task in plan.task]
    names = Counter(task.name for task in plan.task)
    for task in plan.task:
        if fault := _fault(task, names) or _read_prompt(task, path):
            raise TowerError(f"{path}: task {line(task.name, 60)!r} {fault}")
    try:
        TopologicalSorter({task.name: task.needs for task in plan.task}).prepare()
    except CycleError as error:
        raise TowerError(f"{path}: a cycle: {' needs '.join(reversed(error.args[1]))}") from None
    return plan


def self_contained(path: Path) -> dict[str, Any]:
    """Returns the table of a sound plan, with the text of each `prompt_file` in its place."""
    load(path)
    table = config.parse_toml(_read(path), path)
    for task in (table.get("defaults", {}), *table["task"]):
        if name := task.pop("prompt_file", None):
            task["prompt"] = _read(path.parent / Path(name).expanduser()).strip()
    return table


def _read(path: Path) -> str:
    try:
        return config.read_file(path)
    except FileNotFoundError:
        raise TowerError(f"cannot read {path}: no such file") from None


def _with_defaults(task: Task, defaults: Defaults) -> Task:
    """A task does not inherit what would contradict its own keys."""
    own = task.model_fields_set
    inherited = defaults.model_fields_set - own
    if "command" in own:
        inherited -= _AGENT_KEYS
    if own & _AGENT_KEYS:
        inherited -= {"command"}
    if own & {"prompt", "prompt_file"}:
        inherited -= {"prompt", "prompt_file"}
    if task.agent and defaults.agent and task.agent.casefold() != defaults.agent.casefold():
        inherited -= {"model", "args", "fallback_model"}
    values = {key: getattr(defaults, key) for key in inherited} | {"env": defaults.env | task.env}
    if task.name in values.get("needs", ()):
        del values["needs"]
    return task.model_copy(update=values)


def _fault(task: Task, names: Counter[str]) -> str:
    """Says what is wrong with a task, as the rest of a sentence about it. Returns "" if nothing is."""
    if names[task.name] > 1:
        return "is named twice"
    if unknown := [name for name in task.needs if name not in names]:
        return f"needs the unknown task {line(unknown[0], 60)!r}{suggestion(unknown[0], names.keys() - {task.name})}"
    if bool(task.agent) == bool(task.command):
        return "must have either an agent or a command"
    if task.prompt and task.prompt_file:
        return "has both a prompt and a prompt_file"
    if task.agent and not (task.prompt or task.prompt_file):
        return "has an agent but no prompt"
    if task.command and any(getattr(task, key) for key in _AGENT_KEYS):
        return "has a command, so it takes no prompt, model or args, and no fallback"
    return ""


def _read_prompt(task: Task, plan: Path) -> str:
    """Reads the task's `prompt_file`, whose path starts at the plan's folder. Returns what is wrong with the prompt."""
    if task.prompt_file:
        try:
            task.prompt = _read(plan.parent / Path(task.prompt_file).expanduser()).strip()
        except TowerError as error:
            return f"has no prompt: {error}"
        if not task.prompt or "\0" in task.prompt:
            return f"has no prompt: {line(task.prompt_file)} is empty, or is not UTF-8 text"
    if len((task.prompt or "").encode()) > MAX_PROMPT_BYTES:
        return f"has a prompt of over {size(MAX_PROMPT_BYTES)}: put the text in the repository, and name that file"
    return ""
