"""This package is the adapter for the Codex CLI."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path

from tower.core import events as ev
from tower.core.answers import OperatorAnswer, Permission
from tower.core.errors import TowerError
from tower.core.thread import Thread
from tower.core.tree import Tree
from tower.runtimes.base import (
    Edit,
    Handover,
    HookCall,
    Log,
    Machine,
    Memo,
    ModelChoice,
    ProcessEvidence,
    ProcessScan,
    Reader,
    Runtime,
    Transcript,
)
from tower.runtimes.codex import appserver, ephemeral, hooks, limits, permissions, rollouts, trust
from tower.runtimes.codex.approvals import AppServerPrompts
from tower.runtimes.codex.names import ThreadNames
from tower.runtimes.codex.open_sessions import CodexSessionFinder
from tower.runtimes.codex.program import CodexProgram
from tower.runtimes.codex.records import Usage
from tower.runtimes.common import caller, hook_payload, models
from tower.runtimes.common.hook_file import HookFile
from tower.runtimes.common.ledger import Ledger
from tower.runtimes.common.off_loop import off_loop
from tower.runtimes.common.settings import Limit


class Codex(Runtime):
    """Codex is the runtime that tower sees through rollouts, and controls by hooks and through its app-server."""

    name = "codex"
    title = "Codex"
    variables = ("CODEX_HOME",)
    tested = ("0.177.3",)
    thread_variable = "CODEX_THREAD_ID"
    loads_hooks_live = False
    cannot = ("add a message to a request that is already held: it arrives with the next one",)
    answer_takes_reason = False
    home_in_shell = "${CODEX_HOME:-$HOME/.codex}"
    archivable = True
    on_attach = "threads in its shared server pick this up while they run; restart any `codex exec`"

    def __init__(self, environ: Mapping[str, str]) -> None:
        super().__init__(environ)
        # Codex resolves links in CODEX_HOME but not in the default, and its trust records spell the path its way.
        moved = environ.get("CODEX_HOME")
        self.home = Path(moved).resolve() if moved else Path(environ["HOME"], ".codex")
        self._socket = self.home / "app-server-control" / "app-server-control.sock"
        self._session_finder = CodexSessionFinder()
        self._names = ThreadNames(self.home / "session_index.jsonl")
        self._program = CodexProgram(environ)
        self._translator = hooks.CodexHookTranslator()
        self._prompts = AppServerPrompts(self._socket)
        self._default_provider: str | None = None

    def folders(self) -> list[Path]:
        return [self.home / "sessions", self.home / "archived_sessions"]

    def is_log(self, path: Path) -> bool:
        return rollouts.is_rollout(path)

    def identify(self, path: Path) -> Log | None:
        return rollouts.identify(path, self.name, self.titles())

    def titles(self) -> Mapping[str, str]:
        return self._names.current()

    def reader(self, log: Log, ledger: Ledger) -> Reader:
        from tower.runtimes.codex.reader import RolloutReader

        return RolloutReader(log, self._totals_of)

    def transcript(self, log: Log, thread: str | None = None, brief: bool = False) -> Transcript:
        from tower.runtimes.codex.transcriber import CodexTranscriber, first_record
        from tower.runtimes.common.transcript import FileTranscript

        meta = first_record(log)
        return FileTranscript(log, lambda: CodexTranscriber(log, meta, brief))

    def skimmer(self, log: Log, ledger: Ledger) -> Reader:
        from tower.runtimes.codex.skimmer import RolloutSkimmer

        return RolloutSkimmer(log, self._totals_of)

    @cached_property
    def _totals_of(self) -> Callable[[str], set[Usage] | None]:
        return partial(rollouts.totals_of, self.log_folders())

    def forget(self, thread: str) -> None:
        self._translator.under_review.discard(thread)

    def scan_processes(self, machine: Machine) -> ProcessScan:
        locks = self.home / "thread-writer-locks"
        holders = machine.holders([locks, self.home / "sessions"])
        server = machine.socket_owner(self._socket) if holders else None
        if holders and self._program.path is None:
            self._program.learn_path(machine.command(holders[0][1]))
        process_scan = ProcessScan(complete=locks.is_dir(), by_swarm=False)
        for path, pid in holders:
            thread = path.stem if path.suffix == ".lock" else rollouts.thread_in_name(path)
            if thread:
                process_scan.evidence[thread] = ProcessEvidence(pid, direct=pid == server)
        return process_scan

    def open_sessions(self, machine: Machine, sessions: Sequence[Thread]) -> dict[str, int]:
        return self._session_finder.find(machine, sessions)

    async def inspect(self, tree: Tree, threads: list[Thread], now: float) -> list[ev.Event]:
        approvals = await self._prompts.inspect(threads, now)
        return approvals + self._translator.failed_calls(tree, now) + ephemeral.inferred_endings(threads, now)

    async def answer(self, thread: Thread, ref: str, answer: OperatorAnswer) -> bool:
        return await self._prompts.answer(thread, ref, answer)

    def permission(self, thread: Thread) -> Permission | None:
        return self._prompts.permission(thread)

    def why_unanswerable(self, thread: Thread) -> str:
        if thread.direct:
            return "Tower does not fill in forms or secrets"
        return "Outside Codex's app-server, tower can answer only the permissions that come while its screen is open"

    async def identify_caller(
        self, payload: bytes, tree: Tree, machine: Machine, client_pid: int | None
    ) -> ev.Process | None:
        """An ephemeral thread holds no lock, and a thread of another profile holds its lock elsewhere."""
        calling = hook_payload.read_caller(payload)
        if calling.hook_event_name == "PermissionRequest":
            if await off_loop(permissions.asks_a_person, calling.transcript_path):
                self._translator.under_review.discard(calling.thread)
            else:
                self._translator.under_review.add(calling.thread)
        known = tree.threads.get(calling.thread)
        if calling.has_log_below(self.home) or (known and known.process):
            return None
        if calling.transcript_path is None and calling.agent_id is None:
            self._default_provider = await off_loop(limits.default_provider, self.home)
        return await off_loop(caller.agent_process, machine, client_pid, self.hook_command)

    def translate(self, payload: bytes, tree: Tree, attached_at: float | None, now: float) -> HookCall | None:
        return self._translator.translate(hook_payload.read(payload), tree, self._default_provider, now)

    def is_attached(self) -> bool:
        with suppress(TowerError):
            return not self._install(hooks.GATE_EVENTS, {}, {})
        return False

    def attach(self, memo: Memo) -> list[Edit]:
        return self._install(hooks.EVENTS, hooks.STATUS, memo)

    def _install(self, events: Sequence[str], statuses: Mapping[str, str], memo: Memo) -> list[Edit]:
        command = self.hook_command
        file = HookFile(self.home / "hooks.json", memo)
        config = trust.TrustFile(self.home / "config.toml", memo)
        file.install(events, command)
        file.add_statuses(statuses, command)
        for event in events:
            position = file.position(event, command) or (0, 0)
            digest = trust.digest(event, command, file.status(event, command))
            config.grant(trust.key(file.path, event, position), digest, replaces=trust.digest(event, command))
        return file.edits() + config.edits("record your trust in those hooks, and in no others")

    def detach(self, memo: Memo) -> list[Edit]:
        command = self.hook_command
        file = HookFile(self.home / "hooks.json", memo)
        config = trust.TrustFile(self.home / "config.toml", memo)
        statuses = [*dict.fromkeys(hooks.EVENTS).items(), *hooks.STATUS.items()]
        config.revoke({trust.digest(event, command, status) for event, status in statuses})
        for event in hooks.EVENTS:
            for old, new in file.shifts(event, command):
                config.move(trust.key(file.path, event, old), trust.key(file.path, event, new))
        file.uninstall(command)
        return file.edits() + config.edits("remove the trust records of those hooks")

    async def reload(self) -> None:
        with suppress(appserver.AppServerError):
            async with appserver.connect(self._socket) as server:
                await server.call("config/batchWrite", edits=[], reloadUserConfig=True)

    async def interrupt(self, thread: Thread, advice: str) -> bool:
        with suppress(appserver.AppServerError):
            async with appserver.connect(self._socket) as server:
                turn = await server.current_turn(thread.id)
                stopped = await server.call("turn/interrupt", threadId=thread.id, turnId=turn or "")
                await server.call("thread/backgroundTerminals/clean", threadId=thread.id)
                return stopped is not None
        return False

    def can_tell(self, thread: Thread) -> bool:
        return thread.direct or (thread.client is not None and not thread.in_turn)

    async def tell(self, thread: Thread, text: str) -> Handover:
        """A child of version 2 refuses the app-server's calls, and so is reached by its hooks."""
        if not thread.direct:
            return await self._program.queue(thread.id, text)
        said = [{"type": "text", "text": text}]
        outcome: Handover = "refused"
        with suppress(appserver.AppServerError):
            async with appserver.connect(self._socket) as server:
                turn = await server.current_turn(thread.id) if thread.in_turn else None
                outcome = "unknown"
                if turn:
                    result = await server.call("turn/steer", threadId=thread.id, expectedTurnId=turn, input=said)
                else:
                    result = await server.call("turn/start", threadId=thread.id, input=said)
                outcome = "refused" if result is None else "taken"
        return outcome

    def message_caveats(self, threads: Sequence[Thread]) -> dict[str, str]:
        if not self.missing_until_attach():
            return {}
        words = "it arrives only with a tool call, until you run `tower attach codex` again"
        return {thread.id: words for thread in threads if thread.parent or not self.can_tell(thread)}

    def missing_until_attach(self) -> str:
        with suppress(TowerError):
            if self.attach({}):
                return "a message cannot reach a child in its last reply, and a held thread's pane does not say so"
        return ""

    async def child_model(self, wanted: str, parent: Thread) -> ModelChoice:
        offered = await self._program.models()
        if not offered:
            return ModelChoice(wanted, "Codex did not list its models. If it lacks this one, its spawns will fail")
        return models.choose(wanted, offered, self.title)

    def origin_of(self, log: Log) -> str | None:
        return rollouts.history_base(log.path)

    def headless(self, prompt: str, model: str | None, arguments: Sequence[str]) -> list[str]:
        model_option = ["--model", model] if model else []
        return [self.name, "exec", *model_option, *arguments, "--", prompt]

    def limits(self, project: Path) -> Iterator[Limit]:
        return limits.limits(self.home, project)

    def obstacles(self, project: Path) -> Iterator[str]:
        trust_keys = set()
        with suppress(TowerError):
            file = HookFile(self.home / "hooks.json", {})
            for event in hooks.EVENTS:
                if position := file.position(event, self.hook_command):
                    trust_keys.add(trust.key(file.path, event, position))
        return limits.obstacles(self.home, project, trust_keys)
