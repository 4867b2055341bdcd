"""This module hands a transcript's text to other programs: the clipboard and the pager."""

import asyncio
import os
from asyncio.subprocess import DEVNULL, PIPE
from collections.abc import AsyncIterator
from contextlib import suppress

from tower.core.errors import TowerError
from tower.core.text import line
from tower.core.transcript import Entry
from tower.link.documents import entry_as_text
from tower.ui.app import TowerApp

_DEFAULT_PAGER = "less"


async def copy(app: TowerApp, text: str) -> None:
    """Asks the terminal to put the text on its clipboard, which also works over SSH."""
    app.copy_to_clipboard(text)
    if os.environ.get("TMUX"):
        # By default tmux passes that request on only if it is its own.
        with suppress(OSError):
            tmux = await asyncio.create_subprocess_exec("tmux", "load-buffer", "-w", "-", stdin=PIPE, stderr=DEVNULL)
            await tmux.communicate(text.encode())


async def page(app: TowerApp, pages: AsyncIterator[list[Entry]]) -> None:
    """Runs the user's pager until it exits. The transcript is fetched only as fast as the pager reads it."""
    command = os.environ.get("PAGER") or _DEFAULT_PAGER
    with app.lending_terminal():
        pager = await asyncio.create_subprocess_shell(command, stdin=PIPE)
        assert pager.stdin
        try:
            with suppress(ConnectionError):
                async for entries in pages:
                    pager.stdin.write("".join(f"{entry_as_text(entry)}\n" for entry in entries).encode())
                    await pager.stdin.drain()
        finally:
            pager.stdin.close()
            status = await pager.wait()
    if status > 0:
        raise TowerError(f"the pager `{line(command, 60)}` exited {status}: set PAGER to another")
