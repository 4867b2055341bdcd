"""This module keeps a hook open while its thread waits for a permission or an answer, so that tower can give one."""

import asyncio
import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from tower.core import events as ev
from tower.core.answers import ALWAYS, ONCE, REJECT, OperatorAnswer, Permission
from tower.core.orders.types import Kill, covering, of_kind
from tower.core.thread import Thread
from tower.core.tickets import KILLED
from tower.host.changes import Observed
from tower.host.driver import ModelDriver
from tower.runtimes.base import HookCall, PromptCall
from tower.runtimes.common import permissions

_SCREEN_GRACE_S = 1.0
"""A screen closes its stream and opens another when it changes what it shows. That must not end a hold."""
_MAX_UNHELD_PROMPTS = 64
_ALLOW = OperatorAnswer((ONCE,))
_KILL = OperatorAnswer((REJECT,), KILLED, is_kill=True)


class _HeldPrompt(Struct, eq=False):
    """A _HeldPrompt is a hook that waits for the operator. Its `output` is what the hook is to print."""

    runtime: str
    call: PromptCall
    ref: str
    output: asyncio.Future[bytes]
    is_shown: bool = False

    @property
    def thread(self) -> str:
        return self.call.question.thread


class HeldPrompts:
    """HeldPrompts are the prompts whose hooks the daemon holds. The first of each thread is that thread's question.

    A hook is held without limit only if the runtime's own dialog is open beside it. Any other is held only while a
    screen is open. Two earlier answers of the operator's also settle a prompt: `always` for the very same call in the
    session, and the approval of this call at the gate.
    """

    def __init__(self, driver: ModelDriver) -> None:
        self._driver = driver
        self._tree = driver.model.tree
        self._held: dict[str, list[_HeldPrompt]] = {}
        self._unheld: dict[tuple[str, str | None], PromptCall] = {}
        """These are the latest prompts that were let go, by thread and call. Only their hooks had the whole text."""
        self._at_gate: dict[tuple[str, str | None], HookCall] = {}
        self._approved_at_gate: dict[str, set[str]] = {}
        """This holds, for each thread, the identities of the calls that the operator has let past the gate."""
        self._always_allowed: dict[str, set[str]] = {}
        """This holds, for each session, the identities of the calls that the operator has answered with `always`."""
        self._screens: set[asyncio.Future[None]] = set()
        self._is_stopped = False

    # The hooks' side

    @contextmanager
    def hold(self, runtime: str, call: PromptCall) -> Iterator[asyncio.Future[bytes]]:
        """Gives the hook's output, which may be there at once. The prompt is withdrawn when the block ends."""
        held = _HeldPrompt(runtime, call, secrets.token_hex(4), asyncio.get_running_loop().create_future())
        needs_screen = call.dialog != "open"
        if earlier_answer := self._earlier_answer(call):
            held.output.set_result(call.encode(earlier_answer))
        elif self._is_stopped or call.dialog == "later" or (needs_screen and not self._screens):
            self._let_go(held)
        else:
            self._held.setdefault(held.thread, []).append(held)
            self._show_first(held.thread)
        try:
            yield held.output
        finally:
            self._finish(held, b"")

    @contextmanager
    def at_gate(self, call: HookCall) -> Iterator[None]:
        """Keeps a tool call's input for as long as the gate may ask the operator about it."""
        if not (call.ticket and call.tool_call):
            yield
            return
        if approved := self._approved_at_gate.get(call.thread):
            # An approval was for one call, and not for a later one that looks the same.
            approved.discard(permissions.identity(call.tool_call))
        key = call.thread, call.ticket.call
        self._at_gate[key] = call
        try:
            yield
        finally:
            self._at_gate.pop(key, None)

    def _earlier_answer(self, call: PromptCall) -> OperatorAnswer | None:
        thread = self._tree.threads.get(call.question.thread)
        if thread and self._is_killed(thread):
            return _KILL
        if thread is None or call.tool_call is None:
            return None
        identity = permissions.identity(call.tool_call)
        is_approved = identity in self._approved_at_gate.get(thread.id, ())
        is_always_allowed = f"{thread.cwd} {identity}" in self._always_allowed.get(self._tree.session(thread).id, ())
        return _ALLOW if is_approved or is_always_allowed else None

    def _is_killed(self, thread: Thread) -> bool:
        return bool(covering(of_kind(self._driver.model.orders, Kill), self._tree, thread))

    # The operator's side

    def permission(self, question: ev.QuestionAsked) -> Callable[[], Permission] | None:
        """Returns the function that gives the whole text of a question, if a hook has brought that."""
        key = question.thread, question.call
        if held := self._find(question):
            return held.call.permission
        if (call := self._at_gate.get(key)) and call.tool_call:
            folder = call.cwd or self._tree.threads[call.thread].cwd
            return partial(permissions.describe, call.tool_call, folder)
        unheld = self._unheld.get(key)
        return unheld.permission if unheld and (question.call or unheld.question.text == question.text) else None

    def answer(self, question: ev.QuestionAsked, answer: OperatorAnswer) -> bool:
        """Returns False if no held hook waits for the answer to this question."""
        held = self._find(question)
        if held is None:
            return False
        if answer.choices == (ALWAYS,) and held.call.tool_call:
            thread = self._tree.threads[held.thread]
            allowed = self._always_allowed.setdefault(self._tree.session(thread).id, set())
            allowed.add(f"{thread.cwd} {permissions.identity(held.call.tool_call)}")
        self._finish(held, held.call.encode(answer))
        return True

    def note_gate_approval(self, question: ev.QuestionAsked) -> None:
        """Keeps the runtime from asking again about a call that the operator has just approved at the gate."""
        call = self._at_gate.get((question.thread, question.call))
        if call and call.tool_call:
            self._approved_at_gate.setdefault(call.thread, set()).add(permissions.identity(call.tool_call))

    def _find(self, question: ev.QuestionAsked) -> _HeldPrompt | None:
        return next((held for held in self._held.get(question.thread, ()) if held.ref == question.ref), None)

    def count_screen(self, until: asyncio.Future[None]) -> None:
        """Counts a screen as open until the future is done."""
        self._screens.add(until)
        until.add_done_callback(lambda _: until.get_loop().call_later(_SCREEN_GRACE_S, self._close_screen, until))

    def _close_screen(self, screen: asyncio.Future[None]) -> None:
        self._screens.discard(screen)
        if not self._screens:
            self._let_go_of(lambda held: held.call.dialog != "open")

    def reveal_dialogs(self, thread: Thread) -> None:
        """Lets go of the hooks that keep a dialog out of this thread's pane, which its whole session shares."""
        names = {member.id for member in self._tree.subtree(self._tree.session(thread))}
        self._let_go_of(lambda held: held.call.dialog == "hidden" and held.thread in names)

    def release(self, runtime: str | None = None) -> None:
        """Lets go of one runtime's prompts. Without a runtime it lets go of all, and holds no later one."""
        if runtime is None:
            self._is_stopped = True
        self._let_go_of(lambda held: runtime in (None, held.runtime))

    # Keeping in step with the tree

    async def review(self) -> None:
        """Denies the prompts of killed threads, and drops those that were answered in their own dialog."""
        for name, prompts in list(self._held.items()):
            thread = self._tree.threads.get(name)
            first = prompts[0]
            if thread is None:
                self._let_go_of(lambda held: held.thread not in self._tree.threads)
            elif self._is_killed(thread):
                for held in reversed(prompts.copy()):
                    self._finish(held, held.call.encode(_KILL))
            elif first.call.outlives_dialog and not self._is_asked(first):
                self._finish(first, b"")
            else:
                self._show_first(name)
        for answers in (self._approved_at_gate, self._always_allowed):
            for name in [name for name in answers if name not in self._tree.threads]:
                del answers[name]

    def _is_asked(self, held: _HeldPrompt) -> bool:
        thread = self._tree.threads.get(held.thread)
        return bool(thread and thread.question and thread.question.ref == held.ref)

    def _show_first(self, name: str) -> None:
        """Makes a thread's first prompt its question. An event on another of its calls may have ended that."""
        first = self._held[name][0]
        if self._is_asked(first) or (first.is_shown and first.call.outlives_dialog):
            return
        first.is_shown = True
        self._driver.apply(Observed([replace(first.call.question, at=time.time(), ref=first.ref)]))

    def _let_go_of(self, is_meant: Callable[[_HeldPrompt], bool]) -> None:
        # A thread's first prompt goes last, so that it remains the thread's question.
        for held in [held for prompts in self._held.values() for held in reversed(prompts) if is_meant(held)]:
            self._let_go(held)

    def _let_go(self, held: _HeldPrompt) -> None:
        """Ends a hook with no opinion, which leaves the prompt to the runtime."""
        self._finish(held, b"")
        question = held.call.question
        if held.call.dialog == "absent" or held.thread not in self._tree.threads:
            return
        self._unheld[question.thread, question.call] = held.call
        if len(self._unheld) > _MAX_UNHELD_PROMPTS:
            del self._unheld[next(iter(self._unheld))]
        self._driver.apply(Observed([replace(question, at=time.time(), prompts=())]))

    def _finish(self, held: _HeldPrompt, output: bytes) -> None:
        if not held.output.done():
            held.output.set_result(output)
        prompts = self._held.get(held.thread, [])
        if held not in prompts:
            return
        prompts.remove(held)
        if self._is_asked(held):
            self._driver.apply(Observed([ev.QuestionAnswered(held.thread, time.time())]))
        if not prompts:
            del self._held[held.thread]
        elif held.thread in self._tree.threads:
            self._show_first(held.thread)
