"""This package serves the runtimes that tower controls through a JavaScript plugin rather than command hooks."""

import inspect
import json
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

from msgspec.structs import replace

from tower.core import events as ev
from tower.core.answers import OperatorAnswer
from tower.core.errors import TowerError
from tower.core.text import line, prose
from tower.core.thread import Thread
from tower.core.tickets import KILLED
from tower.core.tree import Tree
from tower.runtimes.base import PANE_NOTICE_LIFE_S, Edit, Handover, HookCall, ModelChoice, PaneNotice, Runtime
from tower.runtimes.common import models
from tower.runtimes.common.hook_file import read_text
from tower.runtimes.common.plugin import hooks
from tower.runtimes.common.plugin.client import PluginClient, PluginReply
from tower.runtimes.common.provider_errors import classify
from tower.runtimes.common.tool_call import ToolCall

_STUB_SIGNATURE = "// Written by `tower attach`; `tower detach` removes it.\n"
_ACTION_TIMEOUT_S = 10.0
_TELL_TIMEOUT_S = 60.0
_MODELS_TIMEOUT_S = 10.0
_SHOW_TIMEOUT_S = 0.5


class PluginRuntime(Runtime):
    """A PluginRuntime is a runtime that loads tower's plugin into its own process.

    The user's folder gets only a stub. The plugin itself lies in tower's state folder, where an upgrade can replace it.
    """

    loads_hooks_live = False
    lists_questions: ClassVar[bool] = False
    """The plugin keeps a list of its threads' open questions, and takes the answers as commands."""

    def __init__(self, environ: Mapping[str, str]) -> None:
        super().__init__(environ)
        self.plugins = PluginClient(self.paths.socket.parent, self.name)
        self._plugin_file = self.launcher.with_suffix("") / "plugin.mjs"

    @abstractmethod
    def describe(self, tool: str, given: Any) -> ToolCall:
        """Says what a call of one of the runtime's tools does, from the tool's name and input."""

    def support_files(self) -> dict[Path, str]:
        paths = self.paths
        values = {"runtime": self.name, "launcher": self.launcher, "socket": paths.socket, "state": paths.state}
        settings = (f"export const {name} = {json.dumps(str(value))}\n" for name, value in values.items())
        return super().support_files() | {
            self._plugin_file.with_name("settings.mjs"): "".join(settings),
            self._plugin_file.with_name("link.mjs"): Path(__file__).with_name("link.mjs").read_text(),
            self._plugin_file: Path(inspect.getfile(type(self))).with_name("plugin.mjs").read_text(),
        }

    def stub_text(self, exports: str) -> str:
        """Returns a whole stub. `exports` finds the plugin in the constant `tower`, which is null if it is gone."""
        load = f"const tower = await import({json.dumps(self._plugin_file.as_uri())}).catch(() => null)\n"
        return _STUB_SIGNATURE + load + exports

    def install_stub(self, path: Path, exports: str) -> list[Edit]:
        before = read_text(path)
        if before is not None and not before.startswith(_STUB_SIGNATURE):
            raise TowerError(f"{path} is not tower's, so it was left as it is: move it away to attach")
        after = self.stub_text(exports)
        if before == after:
            return []
        return [Edit(path, before, after, (f"load {self._plugin_file}, and do nothing if that is gone",))]

    def remove_stub(self, path: Path) -> list[Edit]:
        before = read_text(path)
        if before is None or not before.startswith(_STUB_SIGNATURE):
            return []
        return [Edit(path, before, None, ("it loaded tower's plugin",))]

    def translate(self, payload: bytes, tree: Tree, attached_at: float | None, now: float) -> HookCall | None:
        return hooks.translate(payload, self.describe, tree, now)

    def plugin_pid(self, thread: Thread) -> int | None:
        """Returns the process in which the plugin serves this thread."""
        return thread.process.pid if thread.process else None

    async def inspect(self, tree: Tree, threads: list[Thread], now: float) -> list[ev.Event]:
        by_pid: dict[int, list[Thread]] = {}
        for thread in threads:
            if thread.direct and thread.in_turn and (pid := self.plugin_pid(thread)):
                by_pid.setdefault(pid, []).append(thread)
        replies = {pid: await self.plugins.command(pid, "pending") for pid in by_pid}
        events: list[ev.Event] = []
        for pid, pending in replies.items():
            if pending:
                for thread in by_pid[pid]:
                    if self.lists_questions:
                        events += _question_events(thread, pending, now)
                    events += _retry_events(thread, pending)
        return events

    async def interrupt(self, thread: Thread, advice: str) -> bool:
        return await self._command(thread, "interrupt", thread=thread.id, reason=KILLED, advice=advice)

    async def tell(self, thread: Thread, text: str) -> Handover:
        if (pid := self.plugin_pid(thread)) is None:
            return "refused"
        reply = await self.plugins.command(pid, "tell", _TELL_TIMEOUT_S, thread=thread.id, text=text)
        if reply is None:
            # A process that is only busy will still carry the command out.
            return "unknown"
        return "taken" if reply.done else "refused"

    def message_caveats(self, threads: Sequence[Thread]) -> dict[str, str]:
        words = f"its {self.title} runs the plugin of an earlier tower, so it may not arrive until you restart that"
        return {
            thread.id: words for thread in threads if thread.process and self.plugins.is_outdated(thread.process.pid)
        }

    async def offered_models(self, parent: Thread) -> list[str] | None:
        """Asks the plugin which models a child of this thread can be given."""
        pid = self.plugin_pid(parent)
        reply = await self.plugins.command(pid, "models", _MODELS_TIMEOUT_S, thread=parent.id) if pid else None
        return reply.models if reply else None

    async def child_model(self, wanted: str, parent: Thread) -> ModelChoice:
        offered = await self.offered_models(parent)
        if offered is None:
            return ModelChoice("", f"this {self.title} does not list its models: restart it, to load tower's plugin")
        # Several providers may offer one model, and the parent's is the one that is known to work.
        offered = sorted(offered, key=lambda model: model.partition("/")[0] != parent.provider)
        return models.choose(wanted, offered, self.title)

    async def show(self, session: Thread, notice: PaneNotice) -> None:
        if notice.hold and session.client is not None and (pid := self.plugin_pid(session)):
            shown = {"thread": session.id, "text": notice.hold, "seconds": PANE_NOTICE_LIFE_S}
            await self.plugins.command(pid, "show", _SHOW_TIMEOUT_S, **shown)

    async def answer(self, thread: Thread, ref: str, answer: OperatorAnswer) -> bool:
        prompts = thread.question.prompts if thread.question else ()
        return await self._command(thread, "answer", question=ref, **hooks.answer_fields(prompts, answer))

    async def _command(self, thread: Thread, /, command: str, **fields: object) -> bool:
        """Sends a command to the thread's process, and says whether it was carried out."""
        if (pid := self.plugin_pid(thread)) is None:
            return False
        reply = await self.plugins.command(pid, command, _ACTION_TIMEOUT_S, **fields)
        return reply is not None and reply.done


def _question_events(thread: Thread, pending: PluginReply, now: float) -> list[ev.Event]:
    """Compares the thread's first pending question with the one that tower knows of."""
    known_ref = thread.question.ref if thread.question else None
    for ref, question in pending.questions.items():
        if question.thread != thread.id:
            continue
        if ref == known_ref or not question.prompts:
            return []
        prompts = tuple(replace(prompt, text=prose(prompt.text)) for prompt in question.prompts)
        return [ev.QuestionAsked(thread.id, now, line(prompts[0].text), question.call, ref, prompts)]
    return [ev.QuestionAnswered(thread.id, now)] if thread.question else []


def _retry_events(thread: Thread, pending: PluginReply) -> list[ev.Event]:
    """Reports a pending retry, if it is newer than the thread's last known retry or reply."""
    retry = pending.retries.get(thread.id)
    if retry is None:
        return []
    at = retry.at / 1000
    known_until = thread.retry.at if thread.retry else thread.replies[1]
    return [ev.RequestRetried(thread.id, at, prose(retry.error), classify(retry.error))] if at > known_until else []
