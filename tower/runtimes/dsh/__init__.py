"""This package is the runtime for DeepSeek Harness, whose command is `dsh`."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from tower.core.errors import TowerError
from tower.core.thread import Thread
from tower.runtimes.base import Edit, Log, Machine, Memo, ProcessEvidence, ProcessScan, Reader, Transcript
from tower.runtimes.common.clients import by_process
from tower.runtimes.common.ledger import Ledger
from tower.runtimes.common.plugin import PluginRuntime
from tower.runtimes.common.settings import Limit, Settings
from tower.runtimes.common.tool_call import ToolCall
from tower.runtimes.dsh import patch_file, sessions, tools

_EXPORTS = """\
export const name = "tower"
export const inject = ["agents", "subagents"]
export const apply = (ctx) => tower?.apply(ctx)
"""
_NEWEST_FORMAT = 4
_LIMITS: dict[str, tuple[object, str]] = {
    "agent-loop.maxParallelToolCalls": (
        10,
        "tool calls of one agent in one step. It does not limit children: a throttle does",
    ),
    "subagent.maxActiveSubagents": (
        8,
        "children in a swarm. More spawns fail rather than queue, and a held child still counts",
    ),
    "subagent.maxDepth": (1, "how deep children nest. An order covers every depth"),
    "workflow-ptc.maxConcurrentAgents": (
        0,
        "agents of one workflow; 0 follows the number of cores. A held one keeps its slot",
    ),
}


class Dsh(PluginRuntime):
    """Dsh is the runtime whose sessions are logs of zstd frames, one folder for each thread."""

    name = "dsh"
    cannot = ("say in its own interface that a thread is held",)
    title = "DeepSeek Harness"
    tested = ("0.2.1",)
    variables = ("DSH_HOME",)
    thread_variable = "DSH_SESSION_ID"
    archivable = True
    on_attach = "the web profile picks this up while it runs; restart any other"

    def __init__(self, environ: Mapping[str, str]) -> None:
        super().__init__(environ)
        self.home = _home(environ)
        self._patch_file = self.home / "cordis.patch.yml"
        self._stub = self.home / "tower.mjs"

    def places(self) -> dict[str, str]:
        return {"DSH_HOME": str(self.home)} if self.environ.get("DSH_HOME") else {}

    def support_files(self) -> dict[Path, str]:
        prompts = Path(__file__).with_name("prompts.mjs")
        return {self._plugin_file.with_name(prompts.name): prompts.read_text()} | super().support_files()

    def why_unanswerable(self, thread: Thread) -> str:
        return "It came while tower was not listening, or its process loaded an older plugin and needs a restart"

    def folders(self) -> list[Path]:
        return [self.home / "sessions"]

    def is_log(self, path: Path) -> bool:
        return sessions.is_current(path)

    def identify(self, path: Path) -> Log | None:
        return sessions.identify(path, self.name)

    def reader(self, log: Log, ledger: Ledger) -> Reader:
        from tower.runtimes.dsh.reader import SessionLogReader

        return SessionLogReader(log)

    def transcript(self, log: Log, thread: str | None = None, brief: bool = False) -> Transcript:
        from tower.runtimes.common.transcript import FileTranscript
        from tower.runtimes.dsh.transcriber import DshTranscriber

        return FileTranscript(log, lambda: DshTranscriber(log, brief))

    def caveat(self, version: str | None, unknown: int) -> str:
        # Its logs name their format, not the program's version.
        newer = version is not None and int(version) > _NEWEST_FORMAT
        return f"{self.title} format {version} is newer than tower knows, so totals may be wrong" if newer else ""

    def describe(self, tool: str, given: Any) -> ToolCall:
        return tools.describe(tool, given)

    def scan_processes(self, machine: Machine) -> ProcessScan:
        plugins = self.plugins.query_all()
        pids = {thread: pid for pid, reply in plugins.items() for thread in reply.threads}
        # The locks are only looked at. Taking one to test it would make dsh fail.
        pids |= {path.parent.name: pid for path, pid in machine.holders(self.folders()) if path.suffix == ".lock"}
        evidence = {thread: ProcessEvidence(pid, direct=pid in plugins) for thread, pid in pids.items()}
        return ProcessScan(evidence, complete=True, by_swarm=False)

    def open_sessions(self, machine: Machine, sessions: Sequence[Thread]) -> dict[str, int]:
        # The web profile's pages cannot be seen, so its sessions count as open for as long as it runs.
        found: dict[str, int] = {}
        for process, own in by_process(sessions, machine):
            if not any(word.endswith("headless") for word in process.arguments()):
                found |= {session.id: process.pid for session in own}
        return found

    def attach(self, memo: Memo) -> list[Edit]:
        # The stub is written first, because an older dsh does not start if a row names a file that is missing.
        return self.install_stub(self._stub, _EXPORTS) + patch_file.install(self._patch_file, self._stub, memo)

    def detach(self, memo: Memo) -> list[Edit]:
        return patch_file.uninstall(self._patch_file, self._stub, memo) + self.remove_stub(self._stub)

    def file_groups(self, logs: Sequence[Log]) -> list[list[Path]]:
        return [sessions.files_of(log.path) for log in logs]

    def headless(self, prompt: str, model: str | None, arguments: Sequence[str]) -> list[str]:
        if model:
            raise TowerError(f"{self.title} takes no model on its command line: choose one in its own settings")
        # It knows no `--`, so a prompt that begins with a dash would be taken for an option.
        return [self.name, "--profile", "headless", *arguments, f" {prompt}" if prompt.startswith("-") else prompt]

    def limits(self, project: Path) -> Iterator[Limit]:
        shared = Settings.read([self._patch_file], patch_file.configs)
        profiles = Settings.read(sorted(self.home.glob("profiles/*/cordis.patch.yml")), patch_file.configs)
        yield from (shared + profiles).unreadable
        for key, (default, meaning) in _LIMITS.items():
            yield shared.limit([key], default, meaning)
            for table in profiles.tables:
                limit = Settings([table]).limit([key], None, "the same, as that profile sets it")
                if limit.source != "default":
                    yield limit


def _home(environ: Mapping[str, str]) -> Path:
    """Reads DSH_HOME as dsh does: a blank value counts as unset, and a leading `~` is the user's home."""
    value = environ.get("DSH_HOME", "")
    if not value.strip():
        value = "~/.dsh"
    if value == "~" or value.startswith("~/"):
        value = environ["HOME"] + value.removeprefix("~")
    return Path(value).absolute()
