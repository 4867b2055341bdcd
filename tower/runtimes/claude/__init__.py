"""This package is the adapter for Claude Code."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from tower.core import events as ev
from tower.core.errors import TowerError
from tower.core.thread import Thread
from tower.core.tree import Tree
from tower.runtimes.base import (
    MEMO_LOST,
    Command,
    Edit,
    HookCall,
    Log,
    Machine,
    Memo,
    ModelChoice,
    PaneNotice,
    ProcessScan,
    Reader,
    Runtime,
    Transcript,
)
from tower.runtimes.claude import commands, hooks, limits, mod, modes, sessions, transcripts
from tower.runtimes.common import caller, hook_payload
from tower.runtimes.common.hook_file import HOOK_TIMEOUT_S, HookFile
from tower.runtimes.common.ledger import Ledger
from tower.runtimes.common.off_loop import off_loop
from tower.runtimes.common.records import plain_path
from tower.runtimes.common.settings import Limit

_STALL_SETTING = ("env", limits.STALL_VARIABLE)
_RAISED_TIMEOUT_MS = str(HOOK_TIMEOUT_S * 1000)
_MODEL_FAMILIES = ("haiku", "sonnet", "opus", "fable")
"""The tool that spawns a child takes only these names. Any other fails the call."""
_START_TIME_ERROR_S = 1.0
"""The system gives the start of a process only about this exactly."""
_MAX_REMEMBERED_SESSIONS = 1000


class Claude(Runtime):
    """Claude is the runtime for Claude Code, which tower sees through transcripts and controls by command hooks."""

    name = "claude"
    title = "Claude Code"
    variables = ("CLAUDE_CONFIG_DIR",)
    tested = ("2.1.358",)
    thread_variable = "CLAUDE_CODE_SESSION_ID"
    loads_hooks_live = True
    cannot = ("choose the model of a fork, or of an agent that a workflow starts",)
    home_in_shell = "${CLAUDE_CONFIG_DIR:-$HOME/.claude}"
    archivable = True
    folders_without_logs = ("memory", "tool-results")
    copies_requests = True
    skims_briefly = True
    on_restore = "Claude Code deletes sessions that are older than its `cleanupPeriodDays`, so resume this one first."
    on_attach = "running sessions pick this up too"

    def __init__(self, environ: Mapping[str, str]) -> None:
        super().__init__(environ)
        self.home = Path(environ.get("CLAUDE_CONFIG_DIR") or Path(environ["HOME"], ".claude")).absolute()
        self._projects = self.home / "projects"
        # Some versions wrote their transcripts to the XDG folder instead.
        former = Path(environ.get("XDG_CONFIG_HOME") or Path(environ["HOME"], ".config"), "claude", "projects")
        self._former_folders = (
            [former.absolute()] if not environ.get("CLAUDE_CONFIG_DIR") and os.path.isdir(former) else []
        )
        self._session_hooks: dict[str, hooks.SessionHooks] = {}

    def folders(self) -> list[Path]:
        return [self._projects, *self._former_folders]

    def is_log(self, path: Path) -> bool:
        return transcripts.is_transcript(path, self._projects)

    def identify(self, path: Path) -> Log | None:
        is_archived = str(path).startswith(f"{self.archive}/")
        return transcripts.identify(path, self.name, self.home if is_archived else None)

    def reader(self, log: Log, ledger: Ledger) -> Reader:
        from tower.runtimes.claude.reader import SideCallReader, TranscriptReader

        kind = SideCallReader if plain_path(log.path).name == transcripts.SIDE_CALLS else TranscriptReader
        return kind(log, ledger)

    def skimmer(self, log: Log, ledger: Ledger) -> Reader:
        from tower.runtimes.claude.skimmer import TranscriptSkimmer

        return self.reader(log, ledger) if log.key.endswith(transcripts.SIDE_CALLS) else TranscriptSkimmer(log, ledger)

    def guests(self, log: Log) -> set[str]:
        from tower.runtimes.claude.transcriber import inline_children

        return inline_children(log)

    def has_transcript(self, log: Log, thread: str) -> bool:
        return not log.key.endswith(transcripts.SIDE_CALLS)

    def transcript(self, log: Log, thread: str | None = None, brief: bool = False) -> Transcript:
        from tower.runtimes.claude.transcriber import ClaudeTranscriber
        from tower.runtimes.common.transcript import FileTranscript

        return FileTranscript(log, lambda: ClaudeTranscriber(log, thread or log.about.thread, brief))

    def scan_processes(self, machine: Machine) -> ProcessScan:
        folder = self.home / "sessions"
        evidence = {session.sessionId: session.evidence() for session in sessions.read(folder)}
        return ProcessScan(evidence, complete=folder.is_dir())

    def open_sessions(self, machine: Machine, threads: Sequence[Thread], /) -> dict[str, int]:
        return sessions.open_among(threads, self.home / "sessions")

    async def inspect(self, tree: Tree, threads: list[Thread], now: float) -> list[ev.Event]:
        session_files = await off_loop(sessions.read, self.home / "sessions")
        events: list[ev.Event] = []
        for session in session_files:
            root = tree.threads.get(session.sessionId)
            if root and root.process and root.process.pid == session.pid:
                events += sessions.reconcile(session, tree.subtree(root), now)
        for thread in threads:
            if thread.id in tree.threads and tree.session(thread).id == thread.id:
                events += self._hooks_of(thread.id).inspect(tree.subtree(thread), now)
        return events

    def _hooks_of(self, session_id: str) -> hooks.SessionHooks:
        """Returns the session's translator, and forgets the one that has gone unused for longest if there are many."""
        session_hooks = self._session_hooks.pop(session_id, None) or hooks.SessionHooks()
        self._session_hooks[session_id] = session_hooks
        if len(self._session_hooks) > _MAX_REMEMBERED_SESSIONS:
            del self._session_hooks[next(iter(self._session_hooks))]
        return session_hooks

    async def identify_caller(
        self, payload: bytes, tree: Tree, machine: Machine, client_pid: int | None
    ) -> ev.Process | None:
        calling = hook_payload.read_caller(payload)
        session_hooks = self._hooks_of(calling.session_id)
        home = transcripts.home_of(calling.transcript_path) or self.home
        # A session may have been resumed in another mode since its last prompt.
        if session_hooks.mode is None or calling.hook_event_name == "UserPromptSubmit":
            session_hooks.mode = await off_loop(modes.probe, home, calling.session_id, machine, client_pid)
        known = tree.threads.get(calling.thread)
        if home == self.home or (known and known.process):
            return None
        # The session belongs to another profile, whose session files `scan_processes` does not read.
        return await off_loop(caller.agent_process, machine, client_pid, self.hook_command)

    def translate(self, payload: bytes, tree: Tree, attached_at: float | None, now: float) -> HookCall | None:
        decoded = hook_payload.read(payload)
        return self._hooks_of(decoded.session_id).translate(decoded, tree, attached_at, now)

    def is_attached(self) -> bool:
        with suppress(TowerError):
            file = HookFile(self.home / "settings.json", {})
            return all(file.position(event, self.hook_command) for event in hooks.EVENTS)
        return False

    def attach(self, memo: Memo) -> list[Edit]:
        file = HookFile(self.home / "settings.json", memo)
        file.install(hooks.EVENTS, self.hook_command)
        file.add_statuses(hooks.STATUS, self.hook_command)
        if file.get(_STALL_SETTING) is None:
            file.add(_STALL_SETTING, _RAISED_TIMEOUT_MS)
            file.summarize(
                f"set {limits.STALL_VARIABLE} to a day, or Claude Code would fail a child that is held for 10 minutes"
            )
            memo["stall"] = ""
        return file.edits() + mod.install(self.home, self.launcher)

    def detach(self, memo: Memo) -> list[Edit]:
        file = HookFile(self.home / "settings.json", memo)
        # Without a memo, tower's own value beside tower's own hooks is taken to be tower's.
        if ("stall" in memo or MEMO_LOST in memo) and file.get(_STALL_SETTING) == _RAISED_TIMEOUT_MS:
            file.drop(_STALL_SETTING)
            file.summarize(f"unset {limits.STALL_VARIABLE}")
        file.uninstall(self.hook_command)
        return file.edits() + mod.remove(self.home, self.launcher)

    def missing_until_attach(self) -> str:
        with suppress(TowerError):
            if mod.install(self.home, self.launcher):
                return (
                    "a child's prompt can be answered only while a screen is open, an idle session takes no reply, "
                    "and a held session's pane does not say why"
                )
        return ""

    def message_caveats(self, threads: Sequence[Thread]) -> dict[str, str]:
        installed_at = mod.pane_installed_at(self.home)
        caveats = {}
        for thread in threads:
            if thread.in_turn or thread.client is None or thread.process is None:
                continue
            if installed_at is None or thread.process.started < installed_at - _START_TIME_ERROR_S:
                cure = "restart the session" if installed_at else "run `tower attach claude` and restart the session"
                caveats[thread.id] = f"without tower's mod it goes with the next prompt. For later replies, {cure}"
        return caveats

    async def show(self, session: Thread, notice: PaneNotice) -> None:
        await off_loop(mod.leave_notice, self.launcher, session.id, notice)

    async def child_model(self, wanted: str, parent: Thread) -> ModelChoice:
        family = next((name for name in _MODEL_FAMILIES if name in wanted.casefold()), None)
        if family is None:
            return ModelChoice("", f"{self.title} has no model {wanted}: a child takes {', '.join(_MODEL_FAMILIES)}")
        if family == wanted.casefold():
            return ModelChoice(family)
        return ModelChoice(family, f"{self.title} takes only a family of models for a child, so it gets {family}")

    def why_unanswerable(self, thread: Thread) -> str:
        if thread.parent is None:
            return super().why_unanswerable(thread)
        cure = "Restart this session" if mod.is_installed(self.home) else "Run `tower attach claude` and restart it"
        return (
            f"This session lacks tower's mod, so a child's prompt waits in tower only while its screen is open. {cure}"
        )

    def owners(self, command: Command, threads: Sequence[Thread]) -> set[str]:
        return commands.owners(command, threads)

    def file_groups(self, logs: Sequence[Log]) -> list[list[Path]]:
        paths = [log.path for log in logs]
        return [[*paths, *(side for log in logs for side in transcripts.side_files(log))]]

    def headless(self, prompt: str, model: str | None, arguments: Sequence[str]) -> list[str]:
        model_option = ["--model", model] if model else []
        return [self.name, "-p", *model_option, *arguments, "--", prompt]

    def limits(self, project: Path) -> Iterator[Limit]:
        return limits.limits(self.home, self.environ, project)

    def obstacles(self, project: Path) -> Iterator[str]:
        return limits.obstacles(self.home, self.environ, project)
