"""This package is the adapter for GitHub Copilot CLI."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from tower.core import events as ev
from tower.core.errors import TowerError
from tower.core.thread import Thread
from tower.core.tree import Tree
from tower.runtimes.base import (
    Command,
    Edit,
    HookCall,
    Log,
    Machine,
    Memo,
    ModelChoice,
    ProcessEvidence,
    ProcessScan,
    Reader,
    Transcript,
)
from tower.runtimes.common import caller, models
from tower.runtimes.common.clients import by_process
from tower.runtimes.common.ledger import Ledger
from tower.runtimes.common.off_loop import off_loop
from tower.runtimes.common.plugin import PluginRuntime
from tower.runtimes.common.records import plain_path
from tower.runtimes.common.settings import Limit
from tower.runtimes.common.tool_call import ToolCall
from tower.runtimes.copilot import hooks, launch, permissions, sessions, settings, tools
from tower.runtimes.copilot.log_facts import LogFacts

_STUB = """\
import { joinSession } from "@github/copilot-sdk/extension"
await (tower ? tower.start(() => joinSession({})) : joinSession({}))
"""


class Copilot(PluginRuntime):
    """Copilot is the runtime that keeps a whole swarm in one log.

    Command hooks hold its threads. Tower's plugin is an extension there, which only carries out commands.
    """

    name = "copilot"
    title = "Copilot CLI"
    tested = ("1.0.102",)
    variables = ("COPILOT_HOME",)
    thread_variable = "COPILOT_AGENT_SESSION_ID"
    home_in_shell = "${COPILOT_HOME:-$HOME/.copilot}"
    archivable = True
    logs_whole_swarm = True
    lists_questions = True
    folders_without_logs = ("checkpoints", "files", "research", "rewind-file-snapshots")
    cannot = ("hold the request that follows a refused tool call",)
    on_attach = "restart any session that is running"

    def __init__(self, environ: Mapping[str, str]) -> None:
        super().__init__(environ)
        self.home = Path(environ.get("COPILOT_HOME") or Path(environ["HOME"], ".copilot")).absolute()
        self._stub = self.home / "extensions" / "tower" / "extension.mjs"
        self._translator = hooks.CopilotHookTranslator(launch.Launch(self.home))
        self._names = sessions.SessionNames()
        self._running: list[Path] = []
        """These are the logs of the sessions that had a process at the last scan."""
        self._facts: dict[Path, LogFacts] = {}
        self._extensions: dict[str, int] = {}
        """This gives the pid of each session's extension, as of the last scan."""
        self._sessions: dict[str, str] = {}
        """This gives the session of each thread that has a process."""

    def folders(self) -> list[Path]:
        return [self.home / sessions.STATE_FOLDER]

    def is_log(self, path: Path) -> bool:
        return plain_path(path).name == sessions.LOG_NAME and path.parent.name not in self.folders_without_logs

    def identify(self, path: Path) -> Log | None:
        return sessions.identify(path, self.name)

    def titles(self) -> Mapping[str, str]:
        return self._names.current(log.parent for log in self._running)

    def reader(self, log: Log, ledger: Ledger) -> Reader:
        from tower.runtimes.copilot.reader import SwarmLogReader

        return SwarmLogReader(log)

    def guests(self, log: Log) -> set[str]:
        from tower.runtimes.copilot.transcriber import children

        return children(log)

    def transcript(self, log: Log, thread: str | None = None, brief: bool = False) -> Transcript:
        from tower.runtimes.common.transcript import FileTranscript
        from tower.runtimes.copilot.transcriber import CopilotTranscriber

        return FileTranscript(log, lambda: CopilotTranscriber(log, thread or log.about.thread, brief))

    def scan_processes(self, machine: Machine) -> ProcessScan:
        evidence = {
            session: lock
            for session, lock in sessions.locks(self.home)
            if machine.process(lock.pid, lock.started_by, None)
        }
        extensions = {}
        for pid, reply in self.plugins.query_all().items():
            extension = machine.command(pid)
            # An extension that outlives a crash of Copilot gets another parent.
            if extension and extension.variable("COPILOT_EXTENSION_PARENT_PID") == str(extension.parent):
                for session in reply.threads:
                    extensions[session] = pid
                    # This also finds a session of another profile, which has its lock elsewhere.
                    evidence[session] = ProcessEvidence(extension.parent, direct=True)
        self._extensions = extensions
        self._running = [sessions.log_of(self.home, session) for session in evidence]
        self._facts = {log: facts for log, facts in self._facts.copy().items() if log.parent.name in evidence}
        return ProcessScan(evidence, complete=True)

    def open_sessions(self, machine: Machine, threads: Sequence[Thread], /) -> dict[str, int]:
        # A process stays when its user clears the session or closes it, but gives up the lock.
        locked = {session for session, _ in sessions.locks(self.home)} | self._extensions.keys()
        found: dict[str, int] = {}
        for process, own in by_process(threads, machine):
            if not launch.is_headless(process.arguments()):
                found |= {session.id: process.pid for session in own if session.id in locked}
        return found

    def plugin_pid(self, thread: Thread) -> int | None:
        return self._extensions.get(self._sessions.get(thread.id, thread.id))

    async def inspect(self, tree: Tree, threads: list[Thread], now: float) -> list[ev.Event]:
        self._sessions = {thread.id: tree.session(thread).id for thread in threads}
        # The extension does not see prompts for permission. The log shows the end of every question.
        return [event for event in await super().inspect(tree, threads, now) if type(event) is not ev.QuestionAnswered]

    def describe(self, tool: str, given: Any) -> ToolCall:
        return tools.describe(tool, given)

    async def identify_caller(
        self, payload: bytes, tree: Tree, machine: Machine, client_pid: int | None
    ) -> ev.Process | None:
        calling = hooks.read(payload)
        is_known = self._translator.knows(calling.thread) or self._translator.knows(calling.parentAgentId)
        hooked = self._translator.remember(calling, tree, time.time())
        process = None
        # A session may have been resumed with other arguments since its last prompt.
        if not is_known or (calling.event == "userPromptSubmitted" and calling.agentId is None):
            process, hooked.launch = await off_loop(self._find_agent, machine, client_pid)
        if calling.event == "permissionRequest":
            facts = self._facts_of(sessions.log_of(hooked.launch.home, hooked.session))
            hooked.will_be_asked = await off_loop(
                permissions.will_ask, calling.command, calling.cwd or "", hooked.launch, facts
            )
        known = tree.threads.get(calling.thread)
        return None if hooked.launch.home == self.home or (known and known.process) else process

    def _find_agent(self, machine: Machine, client_pid: int | None) -> tuple[ev.Process | None, launch.Launch]:
        process = caller.agent_process(machine, client_pid, self.hook_command)
        return process, launch.read(machine.command(process.pid) if process else None, self.home)

    def _facts_of(self, log: Path) -> LogFacts:
        return self._facts.setdefault(log, LogFacts(log))

    def translate(self, payload: bytes, tree: Tree, attached_at: float | None, now: float) -> HookCall | None:
        return self._translator.translate(hooks.read(payload), tree, now)

    def is_attached(self) -> bool:
        with suppress(TowerError):
            return not settings.install_hooks(self.home, self.hook_command)
        return False

    def attach(self, memo: Memo) -> list[Edit]:
        hook_edits = settings.install_hooks(self.home, self.hook_command)
        return hook_edits + self.install_stub(self._stub, _STUB) + settings.enable_extensions(self.home, memo)

    def detach(self, memo: Memo) -> list[Edit]:
        hook_edits = settings.remove_hooks(self.home)
        return hook_edits + self.remove_stub(self._stub) + settings.restore_extensions(self.home, memo)

    def owners(self, command: Command, threads: Sequence[Thread]) -> set[str]:
        shell = command.variable(self.thread_variable)
        if shell is None:
            return set()
        names = {thread.id for thread in threads}
        if shell in names:
            return {shell}
        # The log of another profile's session is not where the scan looks.
        logs = {Path(log.path) for thread in threads if thread.runtime == self.name for log in thread.logs.values()}
        for log in logs.union(self._running):
            facts = self._facts_of(log)
            if shell not in facts.threads_by_shell:
                facts.catch_up()
            if owner := facts.threads_by_shell.get(shell):
                return {owner} & names
        return set()

    def can_tell(self, thread: Thread) -> bool:
        """A thread at work gets its message from a hook. The extension would queue it until the turn is over."""
        return thread.direct and thread.client is not None and not thread.in_turn

    def message_caveats(self, threads: Sequence[Thread]) -> dict[str, str]:
        words = "without tower's extension it goes with the next prompt. `tower doctor` says how to load that"
        return {thread.id: words for thread in threads if not (thread.in_turn or thread.direct)}

    async def child_model(self, wanted: str, parent: Thread) -> ModelChoice:
        if offered := await self.offered_models(parent):
            return models.choose(wanted, offered, self.title)
        # That is so for a provider that is set in the environment, which is sent any name.
        return ModelChoice(
            wanted, f"{self.title} did not list its models. If it lacks this one, its children will fail"
        )

    def why_unanswerable(self, thread: Thread) -> str:
        return "Tower can answer Copilot's prompts for commands and writes, if they come while its screen is open"

    def file_groups(self, logs: Sequence[Log]) -> list[list[Path]]:
        return [[log.path, log.path.parent] for log in logs]

    def headless(self, prompt: str, model: str | None, arguments: Sequence[str]) -> list[str]:
        model_option = ["--model", model] if model else []
        return [self.name, *model_option, *arguments, f"--prompt={prompt}"]

    def limits(self, project: Path) -> Iterator[Limit]:
        return settings.limits(self.home, project)

    def obstacles(self, project: Path) -> Iterator[str]:
        return settings.obstacles(self.home, project)
