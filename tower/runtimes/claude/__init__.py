"""Claude Code."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from tower.core import events as ev
from tower.core.errors import TowerError
from tower.core.thread import Thread
from tower.core.tree import Tree
from tower.runtimes.base import Command, Edit, HookCall, Log, Machine, Memo, ProcessScan, Reader, Runtime
from tower.runtimes.claude import commands, hooks, limits, sessions, transcripts
from tower.runtimes.claude.reader import SideCallReader, TranscriptReader
from tower.runtimes.claude.spend import Claims
from tower.runtimes.common import hookwire
from tower.runtimes.common.hookfile import TIMEOUT, HookFile
from tower.runtimes.common.settings import Limit

_STALL = ("env", "CLAUDE_ASYNC_AGENT_STALL_TIMEOUT_MS")
_RAISED_STALL = str(TIMEOUT * 1000)


class Claude(Runtime):
    name = "claude"
    title = "Claude Code"
    variables = ("CLAUDE_CONFIG_DIR",)
    tested = ("2.1.358",)
    thread_variable = "CLAUDE_CODE_SESSION_ID"
    loads_hooks_live = True
    on_attach = "running sessions pick this up too"

    def __init__(self, environ: Mapping[str, str]) -> None:
        super().__init__(environ)
        self.home = Path(environ.get("CLAUDE_CONFIG_DIR") or Path(environ["HOME"], ".claude")).absolute()
        self._projects = self.home / "projects"
        self._claims = Claims()
        self._stall = hooks.STALL

    def folders(self) -> list[Path]:
        return [self._projects]

    def is_log(self, path: Path) -> bool:
        return transcripts.is_transcript(path, self._projects)

    def identify(self, path: Path) -> Log | None:
        return transcripts.identify(path, self.name)

    def reader(self, log: Log) -> Reader:
        kind = SideCallReader if log.path.name == transcripts.SIDE_CALLS else TranscriptReader
        return kind(log, self._claims)

    def forget(self, thread: str) -> None:
        self._claims.forget(thread)

    def scan_processes(self, machine: Machine) -> ProcessScan:
        folder = self.home / "sessions"
        evidence = {session.sessionId: session.sighting() for session in sessions.read(folder)}
        return ProcessScan(evidence, complete=folder.is_dir())

    async def inspect(self, tree: Tree, threads: list[Thread], now: float) -> list[ev.Event]:
        events: list[ev.Event] = []
        for session in sessions.read(self.home / "sessions"):
            root = tree.threads.get(session.sessionId)
            if root and root.process and root.process.pid == session.pid:
                events += sessions.reconcile(session, tree.subtree(root), now)
        return events

    def translate(self, payload: bytes, tree: Tree, attached_at: float | None, now: float) -> HookCall | None:
        call = hookwire.read(payload)
        by_main = call.agent_id is None and call.hook_event_name == "PreToolUse"
        interactive = by_main and not sessions.is_headless(self.home / "sessions", call.session_id)
        return hooks.translate(call, tree, self._stall, attached_at, interactive, now)

    def is_attached(self) -> bool:
        with suppress(TowerError):
            file = HookFile(self.home / "settings.json", {})
            stall = str(file.get(_STALL))
            self._stall = int(stall) / 1000 if stall.isdecimal() else hooks.STALL
            return all(file.position(event, self.hook_command) for event in hooks.EVENTS)
        return False

    def attach(self, memo: Memo) -> list[Edit]:
        file = HookFile(self.home / "settings.json", memo)
        file.install(hooks.EVENTS, self.hook_command)
        if file.get(_STALL) is None:
            file.add(_STALL, _RAISED_STALL)
            file.say(f"set {_STALL[1]} to a day, or Claude Code would fail a child that is held for 10 minutes")
            memo["stall"] = ""
        return file.edits()

    def detach(self, memo: Memo) -> list[Edit]:
        file = HookFile(self.home / "settings.json", memo)
        if "stall" in memo and file.get(_STALL) == _RAISED_STALL:
            file.drop(_STALL)
            file.say(f"unset {_STALL[1]}")
        file.uninstall(self.hook_command)
        return file.edits()

    def owners(self, command: Command, threads: Sequence[Thread]) -> set[str]:
        return commands.owners(command, threads)

    def headless(self, prompt: str, model: str | None, arguments: Sequence[str]) -> list[str]:
        return [self.name, "-p", *(["--model", model] if model else []), *arguments, "--", prompt]

    def limits(self, project: Path) -> Iterator[Limit]:
        return limits.limits(self.home, self.environ, project)

    def obstacles(self, project: Path) -> Iterator[str]:
        return limits.obstacles(self.home, project)
