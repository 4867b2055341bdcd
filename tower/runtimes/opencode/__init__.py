"""This package is the runtime for OpenCode 1 and 2, with or without oh-my-openagent."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from tower.core.errors import TowerError
from tower.core.thread import Thread
from tower.runtimes.base import Command, Database, Edit, Log, Machine, Memo, ProcessScan, Transcript
from tower.runtimes.common.hook_file import read_text
from tower.runtimes.common.plugin import PluginRuntime
from tower.runtimes.common.settings import Limit
from tower.runtimes.common.tool_call import ToolCall
from tower.runtimes.common.versions import installed, numbers
from tower.runtimes.opencode import limits, process_scan, tools
from tower.runtimes.opencode.database import SessionDatabase
from tower.runtimes.opencode.open_sessions import OpenCodeSessionFinder
from tower.runtimes.opencode.storage import FileStorage

_STUB_PATH = Path("plugins", "tower.js")
_LEGACY_EXPORTS = 'export default tower?.default ?? { id: "tower", server: async () => ({}), setup: async () => {} }\n'
"""The first release put this stub into the default folder, whatever OPENCODE_CONFIG_DIR said."""
_EXPORTS = f"// OpenCode 1 calls `server`, and OpenCode 2 calls `setup`.\n{_LEGACY_EXPORTS}"
_PLUGIN_LOAD_DELAY_S = 1.5
"""Version 2 takes this long to notice a new plugin."""


class OpenCode(PluginRuntime):
    """OpenCode is the runtime whose sessions are rows in one SQLite database.

    Version 2 loads plugins from OPENCODE_CONFIG_DIR instead of the default folder, and version 1 from both.
    """

    name = "opencode"
    cannot = ("say in the pane of version 2 that a thread is held",)
    explains_kills = True
    title = "OpenCode"
    tested = ("1.19.5", "2.2.5")
    variables = ("OPENCODE_DB", "OPENCODE_CONFIG_DIR")
    lists_questions = True
    thread_variable = "OPENCODE_SESSION_ID"
    on_attach = "version 2 picks this up while it runs; restart version 1"

    def __init__(self, environ: Mapping[str, str]) -> None:
        super().__init__(environ)
        user = Path(environ["HOME"])
        self._default_home = Path(environ.get("XDG_CONFIG_HOME") or user / ".config", "opencode").absolute()
        self.home = Path(environ.get("OPENCODE_CONFIG_DIR") or self._default_home).absolute()
        self._data = Path(environ.get("XDG_DATA_HOME") or user / ".local/share", "opencode").absolute()
        # A relative name is taken from the data folder, not from the current one.
        self._chosen_database = self._data / environ["OPENCODE_DB"] if environ.get("OPENCODE_DB") else None
        self._session_finder = OpenCodeSessionFinder()
        self._databases: dict[Path, SessionDatabase] = {}
        self._storage = FileStorage(self._data / "storage", self.name, self._sessions_in_databases)

    def places(self) -> dict[str, str]:
        found = {"OPENCODE_DB": self._chosen_database, "OPENCODE_CONFIG_DIR": self.home}
        return {name: str(path) for name, path in found.items() if self.environ.get(name)}

    def folders(self) -> list[Path]:
        return [self._chosen_database or self._data / "opencode.db"]

    def databases(self) -> list[Database]:
        paths = self.folders()
        if not self._chosen_database:
            # Each release channel but the usual ones has a file of its own.
            paths += self._data.glob("opencode-*.db")
        for path in paths:
            if path not in self._databases and path.is_file():
                # Two threads may get here at once, and both must end up with the same object.
                self._databases.setdefault(path, SessionDatabase(path, self.name))
        has_files = not self._chosen_database and (self._storage.path / "session").is_dir()
        # The files come last, since they are listed without the sessions that the databases have.
        return [*self._databases.values(), *([self._storage] if has_files else [])]

    def _sessions_in_databases(self) -> set[str]:
        return {session for database in list(self._databases.values()) for session in list(database.sessions)}

    def transcript(self, log: Log, thread: str | None = None, brief: bool = False) -> Transcript:
        from tower.runtimes.opencode.transcript import SessionTranscript

        return SessionTranscript(log, brief)

    def describe(self, tool: str, given: Any) -> ToolCall:
        return tools.describe(tool, given)

    def scan_processes(self, machine: Machine) -> ProcessScan:
        return process_scan.scan(machine, list(self._databases.values()), self.plugins.query_all())

    def open_sessions(self, machine: Machine, sessions: Sequence[Thread]) -> dict[str, int]:
        return self._session_finder.find(machine, sessions)

    def owners(self, command: Command, threads: Sequence[Thread]) -> set[str]:
        return super().owners(command, threads) or process_scan.monitor_owners(command, threads)

    def attach(self, memo: Memo) -> list[Edit]:
        if self._has_legacy_stub(self.home):
            return []
        return self.install_stub(self.home / _STUB_PATH, _EXPORTS)

    def detach(self, memo: Memo) -> list[Edit]:
        edits = self.remove_stub(self.home / _STUB_PATH)
        if not edits and self._has_legacy_stub(self._default_home):
            return self.remove_stub(self._default_home / _STUB_PATH)
        return edits

    def is_attached(self) -> bool:
        return super().is_attached() or self._has_legacy_stub(self._default_home)

    def _has_legacy_stub(self, folder: Path) -> bool:
        with suppress(TowerError):
            return read_text(folder / _STUB_PATH) == self.stub_text(_LEGACY_EXPORTS)
        return False

    async def settle(self) -> None:
        import asyncio

        is_running = any(Path(f"{database.path}-wal").exists() for database in self.databases())
        if is_running:
            await asyncio.sleep(_PLUGIN_LOAD_DELAY_S)

    def headless(self, prompt: str, model: str | None, arguments: Sequence[str]) -> list[str]:
        command = [self.name, "run"]
        if self._major_version >= 2:
            # It would otherwise hand the work to its background service, where that would outlive the task.
            command.append("--standalone")
        if model:
            command += ["--model", model]
        return [*command, *arguments, "--", prompt]

    @cached_property
    def _major_version(self) -> int:
        version = numbers(installed(self.name, self.environ, self.variables))
        return version[0] if version else 1

    def limits(self, project: Path) -> Iterator[Limit]:
        return limits.limits(self._default_home, self.home, self.environ, project)

    def obstacles(self, project: Path) -> Iterator[str]:
        if self.is_attached() and not super().is_attached():
            yield f"version 2 loads plugins only from {self.home} (OPENCODE_CONFIG_DIR): run `tower attach opencode`"
        if self.environ.get("OPENCODE_PURE", "").lower() in ("1", "true"):
            yield "OPENCODE_PURE is set, so version 1 loads no plugins: unset it"
