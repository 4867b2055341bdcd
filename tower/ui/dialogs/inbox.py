"""The inbox puts the threads' prompts to the operator, one after the other."""

import asyncio
import time
from collections.abc import Callable, Sequence
from typing import ClassVar

from rich.text import Text
from textual import events, getters
from textual.binding import Binding, BindingType
from textual.containers import Vertical, VerticalScroll
from textual.widget import Widget
from textual.widgets import Input, OptionList, Static

from tower.core.alerts.kinds import Alert
from tower.core.answers import ALWAYS, CHOICE_SEPARATOR, ONCE, REJECT, InboxEntry, is_permission
from tower.core.errors import TowerError
from tower.core.events import Prompt
from tower.core.text import line
from tower.link import messages as msg
from tower.link.client import Source
from tower.ui import cells
from tower.ui.app import TowerApp
from tower.ui.cells import KeyHint
from tower.ui.dialogs import inbox_text
from tower.ui.dialogs.base import Dialog, Options
from tower.ui.theme.styles import fg
from tower.ui.tree.widget import ThreadTree

_PAUSE_AFTER_ANSWER_S = 0.3
"""The next prompt comes up after this time, so that a key that was pressed twice cannot answer it unseen."""
_ANSWERED_ELSEWHERE = "This was answered elsewhere, or has been withdrawn."
_TYPED_UNSEEN = "That key was typed before this came up, so nothing is answered yet."


def asking(tree: ThreadTree) -> list[Alert]:
    return [alert for alert in tree.overview.alerts if alert.kind == "asking"]


class Inbox(Dialog[str]):
    """An Inbox shows one thread's prompt in full and takes the answer. It closes with a thread to go to its pane.

    A prompt is never replaced unless the operator has pressed a key, so a key cannot land on one that was not read.
    """

    app = getters.app(TowerApp)

    # A priority binding runs before the next key is routed, so that the letters of a reason cannot act as keys.
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("y", "allow", priority=True),
        Binding("a", "always", priority=True),
        Binding("r", "reject", priority=True),
        Binding("o", "pane", priority=True),
        Binding("n", "next", priority=True),
        Binding("space", "tick", priority=True),
        Binding("tab", "switch", priority=True),
        Binding("pagedown,ctrl+d", "page(1)", priority=True),
        Binding("pageup,ctrl+u", "page(-1)", priority=True),
    ]

    def __init__(self, report: Callable[[str], None], tree: ThreadTree, source: Source, first: str) -> None:
        """`report` shows a message on the screen below, where it outlasts the inbox."""
        super().__init__("Inbox", [])
        self._report = report
        self._tree = tree
        self._source = source
        self._thread = first
        self._entry: InboxEntry | None = None
        self._alert: Alert | None = None
        """This is the thread's alert as it was when the entry was last fetched."""
        self._is_open = False
        """The entry on the screen still waits for an answer."""
        self._is_busy = True
        self._shown_at = 0.0
        self._answers: list[str] = []
        self._ticked: set[int] = set()
        self._text = Static()
        self._options = Options()
        self._input = Input(compact=True)
        self._notice = Static()
        self._options.display = self._input.display = self._notice.display = False
        self._is_typing = False
        # The choices are docked, so that they stay in sight however long the text is.
        choices = Vertical(self._options, self._input, self._notice, classes="choices")
        self._scroll = VerticalScroll(self._text, choices, can_focus=False)

    def body(self) -> Widget:
        return self._scroll

    def on_mount(self) -> None:
        self.watch(self._scroll, "show_vertical_scrollbar", self._draw_hints)
        self.run_worker(self._show_first_of([self._thread, *self._others()]))

    @property
    def _prompt(self) -> Prompt | None:
        """Returns the part of the question that a key would answer."""
        question = self._entry.question if self._entry and self._is_open and not self._is_busy else None
        return question.prompts[len(self._answers)] if question and question.ref and question.prompts else None

    # Going from prompt to prompt

    def _threads(self, is_meant: Callable[[Alert], bool] = lambda alert: True) -> list[str]:
        return list(dict.fromkeys(alert.thread for alert in asking(self._tree) if alert.thread and is_meant(alert)))

    def _others(self) -> list[str]:
        """Returns the other threads that ask, beginning with the one after this."""
        threads = self._threads()
        place = threads.index(self._thread) if self._thread in threads else len(threads)
        return threads[place + 1 :] + threads[:place]

    def _own_alert(self) -> Alert | None:
        return next((alert for alert in asking(self._tree) if alert.thread == self._thread), None)

    async def _fetch(self, thread: str) -> InboxEntry | None:
        return (await self._source.ask(msg.ShowQuestion(thread), msg.QuestionShown)).entry

    async def _show_first_of(self, threads: Sequence[str], only_answerable: bool = False) -> None:
        """Shows the first of these threads that still asks, or else closes."""
        self._is_busy = True
        for thread in threads:
            try:
                entry = await self._fetch(thread)
            except TowerError as error:
                self._report(str(error))
                continue
            if entry and (entry.question.ref or not only_answerable):
                self._thread = thread
                self._show(entry)
                return
        # The operator may have closed the inbox in the meantime, and another screen would then go in its place.
        if self.is_active:
            self.dismiss(None)

    def redraw(self) -> None:
        if self._entry is None:
            return
        self._draw_title()
        if self._is_open and not self._is_busy and self._own_alert() != self._alert:
            self._alert = self._own_alert()
            self.run_worker(self._check(self._entry), group="check", exclusive=True)

    async def _check(self, shown: InboxEntry) -> None:
        """Finds out whether the prompt on the screen still stands."""
        try:
            entry = await self._fetch(self._thread)
        except TowerError:
            return
        if self._entry is not shown or self._is_busy:
            return
        old = shown.question
        if entry and old.ref and entry.question.ref == old.ref:
            return
        if entry and not old.ref and entry.question.text == old.text:
            self._show(entry)
        elif entry and not entry.question.ref:
            self._end(f"Tower can no longer answer this: {entry.obstacle}.")
        else:
            self._end(_ANSWERED_ELSEWHERE)

    def _end(self, why: str) -> None:
        # A reason that is being typed keeps the focus, or its next letters would act as keys.
        self._is_open = False
        self._options.display = False
        self._say(Text(why, fg("warning")))

    # Drawing

    def _show(self, entry: InboxEntry) -> None:
        self._entry = entry
        self._alert = self._own_alert()
        self._is_open = True
        self._is_busy = False
        self._answers = []
        self._shown_at = time.monotonic()
        self._draw_title()
        self._draw_part()

    def _draw_title(self) -> None:
        threads = self._threads()
        frame = self.query_one(Vertical)
        branch = self._tree.outline.branches.get(self._thread)
        frame.border_title = Text(line(f"{cells.breadcrumb(branch) if branch else self._thread} asks"))
        is_one_of_many = self._thread in threads and len(threads) > 1
        frame.border_subtitle = f"{threads.index(self._thread) + 1} of {len(threads)}" if is_one_of_many else ""

    def _draw_part(self) -> None:
        assert self._entry
        prompt = self._prompt
        self._ticked = set()
        self._text.update(inbox_text.page(self._entry, len(self._answers)))
        self._scroll.scroll_home(animate=False)
        self._options.display = bool(prompt and prompt.options)
        self._input.display = bool(prompt and prompt.free)
        self._input.value = ""
        self._input.placeholder = "your own answer"
        if prompt:
            self._options.set_options(inbox_text.options(self._entry, prompt, self._ticked))
            self._options.highlighted = 0
        self._set_typing(self._input.display and not self._options.display)
        obstacle = self._entry.obstacle
        self._say(Text(f"Tower cannot answer this: {obstacle}." if obstacle else "", fg("warning")))

    def _say(self, notice: Text) -> None:
        self._notice.update(notice)
        self._notice.display = bool(notice)
        self._draw_hints()
        self.call_after_refresh(self._draw_hints)

    def on_resize(self, event: events.Resize) -> None:
        self.call_after_refresh(self._draw_hints)

    def _draw_hints(self) -> None:
        hints = self._answer_hints()
        if self._scroll.show_vertical_scrollbar:
            hints.insert(0, ("pgdn", "more"))
        if self._is_typing:
            hints.append(("esc", "back" if self._prompt and is_permission(self._prompt) else "close"))
        else:
            hints += [("o", "its pane"), ("n", "next"), ("esc", "close")]
        label = self.query_one(".hints", Static)
        label.update(cells.hints(hints, label.size.width or self.app.size.width))

    def _answer_hints(self) -> list[KeyHint]:
        prompt = self._prompt
        if prompt is None:
            return []
        if is_permission(prompt):
            if self._is_typing:
                return [("enter", "reject")]
            always = [("a", ALWAYS)] if ALWAYS in prompt.options else []
            reject = "reject" if self._scroll.show_vertical_scrollbar else "reject, say why"
            return [("y", ONCE), *always, ("r", reject)]
        hints = [("enter", "answer")]
        if prompt.multiple and not self._is_typing:
            hints.append(("space", "tick"))
        if prompt.free and prompt.options:
            hints.append(("tab", "options" if self._is_typing else "type an answer"))
        return hints

    # Keys

    def _set_typing(self, is_typing: bool) -> None:
        self._is_typing = is_typing
        widget = self._input if is_typing else self._options
        self.set_focus(widget if widget.display else None)

    def on_descendant_blur(self) -> None:
        # A widget that was hidden gives up the focus a moment later, when it may be on show again.
        if self.focused is None and self.app.app_focus:
            self._set_typing(self._is_typing)

    def on_descendant_focus(self) -> None:
        # A click moves the focus too.
        if self.focused:
            self._is_typing = self.focused is self._input
            self._draw_hints()

    def is_ready_for(self, key: str) -> bool:
        return not self._is_busy or key in ("escape", "q")

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return not self._is_typing or action in ("close", "switch", "page")

    def action_allow(self) -> None:
        prompt = self._prompt
        if prompt and is_permission(prompt):
            self._answer(ONCE)
        elif prompt and len(prompt.options) == 1 and not prompt.free:
            self._answer(prompt.options[0])
        elif not self._is_open:
            self.action_next()

    def action_always(self) -> None:
        if self._prompt and is_permission(self._prompt) and ALWAYS in self._prompt.options:
            self._answer(ALWAYS)

    def action_reject(self) -> None:
        if self._prompt and is_permission(self._prompt):
            self._options.display = False
            self._input.display = True
            self._input.placeholder = "why, or what to do instead; may be left empty"
            self._set_typing(True)
            self._say(Text())

    def action_pane(self) -> None:
        if self._entry:
            self.dismiss(self._thread)

    def action_next(self) -> None:
        if not self._is_busy:
            self._is_busy = True
            self.run_worker(self._show_first_of([*self._others(), self._thread]))

    def action_tick(self) -> None:
        prompt = self._prompt
        index = self._options.highlighted
        if self._entry and prompt and prompt.multiple and index is not None:
            self._ticked ^= {index}
            ticked_option = inbox_text.options(self._entry, prompt, self._ticked)[index]
            self._options.replace_option_prompt_at_index(index, ticked_option)
        else:
            self.action_page(1)

    def action_switch(self) -> None:
        if self._options.display and self._input.display:
            self._set_typing(not self._is_typing)
            self._draw_hints()

    def action_page(self, direction: int) -> None:
        lines_in_sight = self._scroll.size.height - self.query_one(".choices").outer_size.height
        self._scroll.scroll_relative(y=direction * max(1, lines_in_sight - 1), animate=False)

    def action_close(self) -> None:
        if self._is_typing and self._prompt and is_permission(self._prompt):
            self._draw_part()
        else:
            self.dismiss(None)

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        if prompt := self._prompt:
            picked = sorted(self._ticked) or [event.option_index]
            self._answer(CHOICE_SEPARATOR.join(prompt.options[index] for index in picked))

    def on_input_submitted(self, event: Input.Submitted) -> None:
        prompt = self._prompt
        text = event.value.strip()
        if prompt and is_permission(prompt):
            self._answer(REJECT, text)
        elif prompt and text:
            self._answer(text)
        elif not self._is_open:
            self.action_next()

    # Answering

    def _answer(self, choice: str, reason: str = "") -> None:
        assert self._entry
        if self.app.type_ahead.was_typed_before(self._shown_at):
            self._say(Text(_TYPED_UNSEEN, fg("warning")))
            return
        question = self._entry.question
        self._answers.append(choice)
        if len(self._answers) < len(question.prompts):
            self._draw_part()
            return
        self._is_busy = True
        self._options.display = self._input.display = False
        self._set_typing(False)
        self._say(Text(line(", ".join(self._answers)), fg("faint")))
        # The answer must go out even if the inbox is closed at once.
        self.app.run_worker(self._send(msg.Answer(self._thread, self._answers, question.ref, reason)))

    async def _send(self, request: msg.Answer) -> None:
        try:
            reply = await self._source.ask(request, msg.TextReply)
        except TowerError as error:
            self._report(str(error))
            if self.is_attached:
                self._is_busy = False
                self._end(str(error))
            return
        self._report("; ".join(reply.lines))
        if self.is_attached:
            self.run_worker(self._show_next())

    async def _show_next(self) -> None:
        """Shows the next prompt that tower can answer, or else closes.

        On any other prompt `r` opens no text field, so the letters of a reason for rejecting it would act as keys.
        """
        answerable = self._threads(lambda alert: alert.answerable)
        others = [thread for thread in self._others() if thread in answerable]
        await asyncio.sleep(_PAUSE_AFTER_ANSWER_S)
        await self._show_first_of([*others, self._thread], only_answerable=True)
