"""These helpers read the screen of a Textual app that runs in the test's own process."""

import asyncio

import pytest
from textual import events

from tower.ui.transcript.widget import TranscriptView

SIZES = pytest.mark.parametrize("size", [(80, 24), (120, 32)], ids=["80x24", "120x32"])


def lines(pilot):
    return [strip.text for strip in pilot.app.screen._compositor.render_strips()]


def _transcripts(pilot):
    return [view for screen in pilot.app.screen_stack for view in screen.query(TranscriptView)]


async def shows(pilot, *words):
    """Waits for a line that holds all these words, and for the transcript, which comes a moment after the rest."""
    try:
        async with asyncio.timeout(20):
            while True:
                is_settled = not any(view.is_opening for view in _transcripts(pilot))
                if is_settled and (found := [line for line in lines(pilot) if all(word in line for word in words)]):
                    break
                await pilot.pause()
    except TimeoutError:
        # A snapshot's app would never notice pytest.fail.
        raise AssertionError(f"no {words} in\n" + "\n".join(lines(pilot))) from None
    return found[0]


def type_ahead(pilot, *keys):
    """Sends the keys all at once, as a terminal does with keys that were typed while the app was busy."""
    for key in keys:
        pilot.app.post_message(events.Key(key, key if len(key) == 1 else None))


async def select(pilot, name):
    await shows(pilot, "all swarms")
    await pilot.press("/", *name, "enter", "escape")
    await shows(pilot, ">", name)


async def settles(pilot):
    """Waits until the selected thread's details have come, which a picture may show beside or behind its subject."""
    screen = pilot.app.screen_stack[0]
    async with asyncio.timeout(20):
        while screen._tree.branch and screen._selected_detail() is None:
            await pilot.pause()
    await pilot.pause()


async def until(pilot, condition):
    async with asyncio.timeout(20):
        while not condition():
            await pilot.pause()
