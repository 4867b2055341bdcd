"""What runtimes have in common that are controlled through a JavaScript plugin rather than command hooks.

The user's folder gets only a stub. The plugin itself lies in tower's state folder, where an upgrade can replace it.
"""

import inspect
import json
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from tower.core import events as ev
from tower.core.errors import TowerError
from tower.core.gate.gate import KILLED
from tower.core.text import line, prose
from tower.core.thread import Thread
from tower.core.tickets import Refused, Ticket, step_of
from tower.core.tree import Tree
from tower.runtimes.base import Edit, HookCall, Runtime
from tower.runtimes.common.hookfile import read_text
from tower.runtimes.common.plugin.hosts import Hosts, Reply
from tower.runtimes.common.records import decode
from tower.runtimes.common.trouble import classify
from tower.runtimes.common.uses import Use

_SIGNATURE = "// Written by `tower attach`; `tower detach` removes it.\n"
_SLOW = 10.0


class _Call(msgspec.Struct):
    event: str
    thread: str
    parent: str | None = None
    model: str | None = None
    provider: str | None = None
    window: int | None = None
    listens: bool = False
    call: str = ""
    tool: str = ""
    input: Any = None
    hidden: bool = False
    cwd: str | None = None
    error: str | None = None


_CALL = msgspec.json.Decoder(_Call)


class PluginRuntime(Runtime):
    loads_hooks_live = False

    def __init__(self, environ: Mapping[str, str]) -> None:
        super().__init__(environ)
        self.hosts = Hosts(self.paths.socket.parent, self.name)
        self._plugin = self.launcher.with_suffix("") / "plugin.mjs"

    @abstractmethod
    def describe(self, tool: str, given: Any) -> Use: ...

    def support_files(self) -> dict[Path, str]:
        paths = self.paths
        values = {"runtime": self.name, "launcher": self.launcher, "socket": paths.socket, "state": paths.state}
        settings = (f"export const {name} = {json.dumps(str(value))}\n" for name, value in values.items())
        return super().support_files() | {
            self._plugin.with_name("settings.mjs"): "".join(settings),
            self._plugin.with_name("link.mjs"): Path(__file__).with_name("link.mjs").read_text(),
            self._plugin: Path(inspect.getfile(type(self))).with_name("plugin.mjs").read_text(),
        }

    def stub_edits(self, path: Path, exports: str | None) -> list[Edit]:
        """Writes the stub, or with None removes it. `exports` finds the plugin in `tower`, which is null without it."""
        before, after = read_text(path), None
        if before is not None and not before.startswith(_SIGNATURE):
            if exports is None:
                return []
            raise TowerError(f"{path} is not tower's, so it was left as it is: move it away to attach")
        if exports is not None:
            load = f"const tower = await import({json.dumps(self._plugin.as_uri())}).catch(() => null)\n"
            after = _SIGNATURE + load + exports
        summary = f"load {self._plugin}, and do nothing if that is gone" if after else "it loaded tower's plugin"
        return [] if before == after else [Edit(path, before, after, (summary,))]

    def translate(self, payload: bytes, tree: Tree, attached_at: float | None, now: float) -> HookCall | None:
        given = decode(_CALL, payload)
        thread = given.thread
        about = ev.ThreadDescribed(
            thread, now, parent=given.parent, provider=given.provider, model=given.model, context_window=given.window
        )
        call = partial(HookCall, thread, answer=_answer)
        match given.event:
            case "model":
                return call([about], Ticket(thread, "model", now), listens=given.listens)
            case "tool":
                use = self.describe(given.tool, given.input)
                started = use.started(thread, now, given.call)
                asked = partial(Ticket, at=now, call=given.call, hides_reply_end=given.hidden)
                if spawn := started.spawn:
                    return call(
                        [about, started, spawn.requested(thread, now)], asked(spawn.id, "spawn", embodies=False)
                    )
                return call(
                    [about, started],
                    asked(thread, step_of(started, tree), revives=use.target or None),
                    use=use,
                    cwd=given.cwd,
                )
            case _ if thread not in tree.threads:
                return None
            case "returned":
                failed = (
                    [ev.RequestRetried(thread, now, prose(given.error), classify(given.error))] if given.error else []
                )
                return call([*failed, ev.RequestReturned(thread, now)])
            case "toolEnded":
                return call([ev.ToolEnded(thread, now, given.call)])
            case "idle":
                # A turn can stop without a trace in the log, as when a permission is rejected.
                return call([ev.TurnYielded(thread, now), ev.EndReported(thread, now, "", "done")])
        return None

    async def inspect(self, tree: Tree, threads: list[Thread], now: float) -> list[ev.Event]:
        active = [thread for thread in threads if thread.direct and thread.in_turn and thread.process]
        pids = {thread.process.pid for thread in active if thread.process}
        replies = {pid: await self.hosts.command(pid, "pending") for pid in pids}
        return [
            event
            for thread in active
            if thread.process and (reply := replies.get(thread.process.pid))
            for event in _news(thread, reply, now)
        ]

    async def _order(self, thread: Thread, /, command: str, **fields: object) -> bool:
        reply = thread.process and await self.hosts.command(thread.process.pid, command, _SLOW, **fields)
        return bool(reply and reply.done)

    async def interrupt(self, thread: Thread) -> bool:
        return await self._order(thread, "interrupt", thread=thread.id, reason=KILLED)

    async def answer(self, thread: Thread, question: str, answers: Sequence[str]) -> bool:
        return await self._order(thread, "answer", question=question, answers=list(answers))


def _answer(refusal: Refused | None, note: str) -> bytes:
    fields = {"refusal": refusal.reason, "final": refusal.final} if refusal else {"note": note}
    return msgspec.json.encode(fields) if refusal or note else b""


def _news(thread: Thread, pending: Reply, now: float) -> list[ev.Event]:
    events: list[ev.Event] = []
    ref, question = next(((ref, q) for ref, q in pending.questions.items() if q.thread == thread.id), (None, None))
    if question and question.prompts and ref != (thread.question and thread.question.ref):
        prompts = tuple(ev.Prompt(prose(prompt.text), prompt.options, prompt.free) for prompt in question.prompts)
        events.append(ev.QuestionAsked(thread.id, now, line(prompts[0].text), question.call, ref, prompts))
    elif question is None and thread.question and thread.question.ref:
        events.append(ev.QuestionAnswered(thread.id, now))
    retry = pending.retries.get(thread.id)
    if retry and retry.at / 1000 > (thread.retry.at if thread.retry else thread.replies[1]):
        events.append(ev.RequestRetried(thread.id, retry.at / 1000, prose(retry.error), classify(retry.error)))
    return events
