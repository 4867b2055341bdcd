"""The screen's process ends with its terminal."""

import os
import pty
import select

import pytest

from tests.support.home import until


@pytest.mark.parametrize("arguments", [[], ["replay"], ["demo"]], ids=["live", "replay", "demo"])
def test_it_ends_when_its_terminal_closes_without_a_signal(home, arguments):
    # This is not the controlling terminal of the new session, so the kernel sends no SIGHUP when it closes.
    terminal, side = pty.openpty()
    screen = home.start(home.program, *arguments, stdin=side, stdout=side, stderr=side)
    os.close(side)
    drawn = bytearray()

    def has_drawn_footer():
        while select.select([terminal], [], [], 0)[0]:
            drawn.extend(os.read(terminal, 1 << 16))
        return b"help" in drawn

    until(has_drawn_footer, lambda: drawn.decode(errors="replace"))

    os.close(terminal)

    until(lambda: screen.poll() is not None, "the end of the screen", limit=30)
