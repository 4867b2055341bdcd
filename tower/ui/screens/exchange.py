"""This module sends a screen's requests to its source, asks before those that need it, and shows what came back."""

import asyncio
from collections.abc import Awaitable, Sequence

from tower.core.errors import TowerError
from tower.link import messages as msg
from tower.link.client import Source
from tower.ui.cells import KeyHint
from tower.ui.dialogs.page import message_page
from tower.ui.screens.base import BaseScreen


class Exchange:
    """An Exchange is one screen's side of the conversation with a Source. Its coroutines must run under `start`."""

    def __init__(self, screen: BaseScreen, source: Source) -> None:
        self._screen = screen
        self._source = source

    def start(self, exchange: Awaitable[object]) -> None:
        self._screen.run_worker(self._report_errors(exchange))

    async def _report_errors(self, exchange: Awaitable[object]) -> None:
        try:
            await exchange
        except TowerError as error:
            if not error.is_report:
                self._screen.show_message(str(error), "danger")
                return
            # A report has a line for each host, and begins with those that were reached, if any were.
            title = "Not done everywhere" if str(error).startswith("reached ") else "Not done"
            await self.show_dialog(title, str(error).splitlines())

    async def send(self, requests: Sequence[msg.Request]) -> None:
        replies = await asyncio.gather(*(self._source.ask(request, msg.TextReply) for request in requests))
        self._screen.show_message("; ".join(line for reply in replies for line in reply.lines))

    async def confirm_and_perform(self, action: msg.Action, targets: Sequence[str], file: str = "") -> None:
        """Shows what the action would do to each target, and performs it only on a yes."""
        questions = [msg.Preview(action, target, file=file) for target in targets]
        with self._screen.app.type_ahead.opening():
            previews = [await self._source.ask(question, msg.TextReply) for question in questions]
        preview_lines = [line for preview in previews for line in preview.lines]
        diff = "".join(preview.diff for preview in previews)
        choices = [("y", action), ("r", "kill with a reason")] if action == "kill" else [("y", action)]
        key = await self.show_dialog(f"{action.capitalize()}?", preview_lines, choices, diff)
        reason = await self._ask_for_reason() if key == "r" else ""
        if key is None or reason is None:
            self._screen.show_message("nothing was changed")
            return
        self._screen.show_message(f"{action}: under way")
        is_doubted = any(preview.grave for preview in previews)
        requests = [msg.Perform(action, target, file=file, force=is_doubted, reason=reason) for target in targets]
        reports = await asyncio.gather(*(self._source.ask(request, msg.TextReply) for request in requests))
        lines: list[str] = []
        for report in reports:
            # A report with a diff repeats the preview after its first line.
            lines += report.lines[:1] if report.diff else report.lines
        self._screen.show_message(" ".join(line if line.endswith(":") else f"{line}." for line in lines))
        if any(report.grave for report in reports):
            await self.show_dialog("Left behind", lines)

    async def _ask_for_reason(self) -> str | None:
        # Its text area takes long to import, and the tree should not wait for that.
        from tower.ui.dialogs.tell import KillReasonDialog

        return await self._screen.app.push_screen_wait(KillReasonDialog())

    async def show_dialog(
        self, title: str, lines: Sequence[str], choices: Sequence[KeyHint] = (), diff: str = ""
    ) -> str | None:
        """Returns the key of the choice that was made, or None if the dialog was closed without one."""
        return await self._screen.app.push_screen_wait(message_page(title, lines, choices, diff))
