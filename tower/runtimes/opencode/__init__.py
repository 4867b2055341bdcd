"""OpenCode 1 and 2, with or without oh-my-openagent."""

import asyncio
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from tower.runtimes.base import Database, Edit, Machine, Memo, ProcessEvidence, ProcessScan
from tower.runtimes.common.plugin import PluginRuntime
from tower.runtimes.common.settings import Limit
from tower.runtimes.common.uses import Use
from tower.runtimes.common.versions import installed, numbers
from tower.runtimes.opencode import limits, tools
from tower.runtimes.opencode.database import Session, SessionDatabase

_STUB = 'export default tower?.default ?? { id: "tower", server: async () => ({}), setup: async () => {} }\n'
_HOT_LOAD = 1.5
"""Seconds that version 2 takes to notice a new plugin."""


class OpenCode(PluginRuntime):
    name = "opencode"
    title = "OpenCode"
    tested = ("1.19.5", "2.2.5")
    variables = ("OPENCODE_DB",)
    thread_variable = "OPENCODE_SESSION_ID"
    on_attach = "version 2 picks this up while it runs; restart version 1"

    def __init__(self, environ: Mapping[str, str]) -> None:
        super().__init__(environ)
        user = Path(environ["HOME"])
        self.home = Path(environ.get("XDG_CONFIG_HOME") or user / ".config", "opencode").absolute()
        self._data = Path(environ.get("XDG_DATA_HOME") or user / ".local/share", "opencode").absolute()
        self._chosen = self._data / environ["OPENCODE_DB"] if environ.get("OPENCODE_DB") else None
        self._databases: dict[Path, SessionDatabase] = {}

    def places(self) -> dict[str, str]:
        """A relative name is taken from the data folder, not from the current one."""
        return {"OPENCODE_DB": str(self._chosen)} if self._chosen else {}

    def folders(self) -> list[Path]:
        return [self._chosen or self._data / "opencode.db"]

    def databases(self) -> list[Database]:
        """Each release channel but the usual ones has a file of its own."""
        for path in [self._chosen] if self._chosen else [*self.folders(), *self._data.glob("opencode-*.db")]:
            if path not in self._databases and path.is_file():
                self._databases[path] = SessionDatabase(path, self.name)
        return list(self._databases.values())

    def describe(self, tool: str, given: Any) -> Use:
        return tools.describe(tool, given)

    def scan_processes(self, machine: Machine) -> ProcessScan:
        """The database names no process. The plugin knows; without it, an open database and a folder must do."""
        databases = list(self._databases.values())
        sessions = {id: session for database in databases for id, session in database.sessions.copy().items()}
        plugins, process_scan = self.hosts.query_all(), ProcessScan(complete=True)
        served = sorted((seen, pid, thread) for pid, reply in plugins.items() for thread, seen in reply.threads.items())
        for _, pid, thread in served:
            process_scan.evidence[_root(thread, sessions)] = ProcessEvidence(pid, direct=True)

        holders = {pid for _, pid in machine.holders([database.path for database in databases])}
        # A plugin that was there from the start has named all its threads, and lists no folders.
        unsure = [
            host for pid in holders if (pid not in plugins or plugins[pid].folders) and (host := machine.command(pid))
        ]
        places = {host: plugins[host.pid].folders if host.pid in plugins else [host.folder()] for host in unsure}
        servers = [
            host for host in unsure if host.pid not in plugins and {"serve", "web"}.intersection(host.arguments())
        ]
        active: dict[str, float] = {}
        for id, session in sessions.items() if unsure else ():
            root = _root(id, sessions)
            active[root] = max(active.get(root, 0), session.active_at)
        for root in (active.keys() & sessions.keys()) - process_scan.evidence.keys():
            old_enough = [host for host in unsure if host.started <= active[root] + 2]
            there = [host for host in old_enough if sessions[root].folder in places[host]]
            if len(there) == 1:
                process_scan.evidence[root] = ProcessEvidence(there[0].pid, direct=there[0].pid in plugins)
            elif there or any(host in servers for host in old_enough):
                process_scan.unplaced.add(root)
        return process_scan

    def attach(self, memo: Memo) -> list[Edit]:
        return self.stub_edits(self.home / "plugins" / "tower.js", _STUB)

    def detach(self, memo: Memo) -> list[Edit]:
        return self.stub_edits(self.home / "plugins" / "tower.js", None)

    async def settle(self) -> None:
        if any(Path(f"{database.path}-wal").exists() for database in self.databases()):
            await asyncio.sleep(_HOT_LOAD)

    def headless(self, prompt: str, model: str | None, arguments: Sequence[str]) -> list[str]:
        """Version 2 would hand the work to its background service, where it would outlive the task."""
        private = ["--standalone"] if self._major >= 2 else []
        return [self.name, "run", *private, *(["--model", model] if model else []), *arguments, "--", prompt]

    @cached_property
    def _major(self) -> int:
        return next(iter(numbers(installed(self.name, self.environ, self.variables))), 1)

    def limits(self, project: Path) -> Iterator[Limit]:
        return limits.limits(self.home, self.environ, project)


def _root(id: str, sessions: Mapping[str, Session]) -> str:
    seen = {id}
    while id in sessions and (parent := sessions[id].parent) and parent in sessions and parent not in seen:
        seen.add(id := parent)
    return id
