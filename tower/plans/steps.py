"""This module runs one command of a task: past the gate, within its time, and leaving no process if it is cut short."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Literal, NamedTuple, TypeVar

from tower.core.text import span
from tower.core.tickets import KILLED
from tower.gate_client import GateClient
from tower.journals.journal import Journal, JournalEntry
from tower.journals.runtime import PlanRuntime
from tower.paths import Paths
from tower.plans import output, processes
from tower.plans.daemon_link import DaemonLink
from tower.plans.file import Task
from tower.plans.job import Agent, Job, StepFailed, TaskStopped
from tower.runtimes.base import Runtime

_LOOK_INTERVAL_S = 0.25
_FIRST_AGENT_TIMEOUT_S = 30.0
_GIT_LOCATION_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
"""These are kept from tasks, whose git commands would otherwise act on the user's checkout."""

T = TypeVar("T")
Check = Callable[[], None]
"""A Check is called again and again while a command runs. If it raises, the command is ended."""


class Exit(NamedTuple):
    """An Exit is how a command ended."""

    code: int
    output: str
    """This is the end of what it printed."""
    agents: list[str]
    """These are the threads that the command turned out to be."""


class _Command(NamedTuple):
    """A _Command is one step of a task, ready to be started."""

    kind: str
    arguments: list[str]
    variables: Mapping[str, str]
    script: str = ""
    """This is the text of a shell command. An agent has none, and takes no slot, since its own steps take them."""
    agent: Agent | None = None
    prompt: str = ""


class Steps:
    """Steps runs the commands and the git work of all tasks of one run, and writes each to the journal."""

    def __init__(self, journal: Journal, plan: str, environ: Mapping[str, str], link: DaemonLink) -> None:
        self.journal = journal
        self._plan = plan
        self._environ = {name: value for name, value in environ.items() if name not in _GIT_LOCATION_VARIABLES}
        self._link = link
        paths = Paths(environ)
        self._gate = GateClient(str(paths.state), str(paths.socket), PlanRuntime.name)
        self._git_lock = asyncio.Lock()
        self._first_agent_started: dict[Runtime, asyncio.Event] = {}
        self._calls: Counter[tuple[str, str]] = Counter()
        self.running_agents = 0

    async def git(self, work: Callable[[], T]) -> T:
        """Runs one piece of git work at a time, and to its end: half a merge would be worse than a late Ctrl-C."""
        async with self._git_lock:
            running = asyncio.ensure_future(asyncio.to_thread(work))
            try:
                return await asyncio.shield(running)
            finally:
                await asyncio.wait([running])

    async def ask_gate(self, job: Job, step: Literal["spawn", "tool", "wait"], call: str, command: str = "") -> None:
        """Waits until the gate grants the step, and raises TaskStopped if it refuses."""
        message = {
            "type": "task" if step == "spawn" else "step", "thread": job.id, "parent": self._plan, "call": call,
            "text": command, "waits": step == "wait", "cwd": str(job.workplace.folder), "log": str(self.journal.path),
        }  # fmt: skip
        try:
            answer = await self._gate.ask(message, lasts=step == "tool").wait_async()
        except asyncio.CancelledError:
            self._end_at_gate(job, call)
            raise
        if answer.killed or answer.refused:
            raise TaskStopped(answer.refused or KILLED)

    def _end_at_gate(self, job: Job, call: str) -> None:
        self._gate.end({"type": "step_end", "thread": job.id, "call": call})

    def close(self) -> None:
        self._gate.close()

    async def shell(self, job: Job, kind: str, script: str, owner: Task, variables: Mapping[str, str]) -> Exit:
        """Runs a script in the job's folder. `owner` is the task that the script belongs to."""
        return await self._run(job, _Command(kind, ["/bin/sh", "-c", script], {**owner.env, **variables}, script), None)

    async def set_up(self, job: Job, owner: Task) -> None:
        if owner.setup:
            ended = await self.shell(job, "setup", owner.setup, owner, {})
            if ended.code:
                raise StepFailed(
                    output.with_gist(f"setup exited {ended.code}: {owner.setup}", ended.output), ended.output
                )

    async def verify(self, job: Job, script: str, owner: Task, where: str = "") -> None:
        """Raises StepFailed unless the script passes. `where` goes into the cause, after the word verify."""
        ended = await self.shell(job, "verify", script, owner, {})
        self.journal.write(JournalEntry("check", job.id, text=script, exit_code=ended.code))
        if ended.code:
            raise StepFailed(
                output.with_gist(f"verify{where} exited {ended.code}: {script}", ended.output), ended.output
            )
        job.record.verified_by = script

    async def agent(self, job: Job, agent: Agent, prompt: str, check: Check) -> Exit:
        self.running_agents += 1
        try:
            return await self._run(job, _Command("work", agent.command(prompt), job.task.env, "", agent, prompt), check)
        finally:
            self.running_agents -= 1

    async def end_processes(self, tasks: set[str]) -> None:
        await asyncio.to_thread(processes.end_all, PlanRuntime.thread_variable, tasks)

    async def _run(self, job: Job, command: _Command, check: Check | None) -> Exit:
        self._calls[job.id, command.kind] += 1
        number = self._calls[job.id, command.kind]
        call = command.kind if number == 1 else f"{command.kind}-{number}"
        await self.ask_gate(job, "tool" if command.script else "wait", call, command.script)
        if command.agent:
            await self._wait_for_first_agent(command.agent.runtime)
        if check:
            check()
        text = command.script or f"{command.agent} at work"
        self.journal.write(JournalEntry("step", job.id, call=call, text=text, waits=not command.script))
        job.log = log = self.journal.folder / f"{job.id}.log"
        start = log.stat().st_size if log.exists() else 0
        code = None
        agents: list[str] = []
        try:
            code = await self._run_process(job, command, log, check, agents)
        except TimeoutError:
            words = f"{command.script or command.agent} took longer than its timeout of {span(job.task.timeout or 0)}"
            raise StepFailed(f"timed out: {words}", output.tail(log, start)) from None
        finally:
            printed = start, log.stat().st_size if log.exists() else 0
            self.journal.write(JournalEntry("step_end", job.id, call=call, exit_code=code, output=printed))
            self._end_at_gate(job, call)
        if code:
            # If a kill is what ended the command, the gate refuses this and gives the reason.
            await self.ask_gate(job, "wait", "exit")
        return Exit(code, output.tail(log, start), agents)

    async def _run_process(self, job: Job, command: _Command, log: Path, check: Check | None, agents: list[str]) -> int:
        """Returns the exit status as a shell would report it. It raises TimeoutError when the task's time is up."""
        folder = job.workplace.folder
        environ = {**self._environ, **command.variables, PlanRuntime.thread_variable: job.id, "PWD": str(folder)}
        began = time.time()
        with log.open("ab") as file:
            starting = asyncio.ensure_future(
                asyncio.create_subprocess_exec(
                    *command.arguments, cwd=folder, env=environ, stdin=asyncio.subprocess.DEVNULL,
                    stdout=file, stderr=file, start_new_session=True,
                )
            )  # fmt: skip
            try:
                process = await asyncio.shield(starting)
                await self._watch(job, command.agent, process, check, agents)
            except BaseException:
                await asyncio.wait([starting])
                if starting.exception() is None:
                    await self._end(job, starting.result())
                raise
            finally:
                if command.agent:
                    self._first_agent_started[command.agent.runtime].set()
                    if not agents:
                        search = processes.agents_by_prompt, folder, command.prompt, began, command.agent.runtime
                        self._note_agents(job, await asyncio.to_thread(*search), agents)
        code = await process.wait()
        return code if code >= 0 else 128 - code

    async def _end(self, job: Job, process: asyncio.subprocess.Process) -> None:
        await self.end_processes({job.id})
        # A command that has cleared its environment is not found by that.
        if process.returncode is None:
            await asyncio.to_thread(processes.end_tree, process.pid)
        await process.wait()

    async def _watch(
        self, job: Job, agent: Agent | None, process: asyncio.subprocess.Process, check: Check | None, agents: list[str]
    ) -> None:
        """Returns when the process has ended. The time for which an order holds an agent is not counted against it."""
        worked_s = 0.0
        looked_at = time.monotonic()
        for looks in count(1):
            with suppress(TimeoutError):
                await asyncio.wait_for(process.wait(), _LOOK_INTERVAL_S)
            # An agent that is still unknown after a minute is looked for less often.
            if agent and not agents and (looks < 240 or looks % 40 == 0):
                found = await asyncio.to_thread(processes.agents_in_process, process.pid, agent.runtime)
                self._note_agents(job, found, agents)
                if found:
                    self._first_agent_started[agent.runtime].set()
            if process.returncode is not None:
                return
            if check:
                check()
            if not (agent and self._link.is_held(job.id)):
                worked_s += time.monotonic() - looked_at
            looked_at = time.monotonic()
            if job.task.timeout and worked_s >= job.task.timeout:
                raise TimeoutError

    def _note_agents(self, job: Job, found: list[str], agents: list[str]) -> None:
        """Writes to the journal which threads are the job's agent, so that they appear below the task."""
        for thread in found:
            agents.append(thread)
            self.journal.write(JournalEntry("agent", job.id, agent=thread))

    async def _wait_for_first_agent(self, runtime: Runtime) -> None:
        """Lets the first agent of each runtime start alone.

        A runtime may set up or upgrade its files as it starts, and OpenCode fails if two do so at once.
        """
        if first := self._first_agent_started.get(runtime):
            with suppress(TimeoutError):
                await asyncio.wait_for(first.wait(), _FIRST_AGENT_TIMEOUT_S)
        self._first_agent_started.setdefault(runtime, asyncio.Event())
