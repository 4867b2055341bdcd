"""This module times what a program draws."""

import fcntl
import os
import pty
import re
import struct
import termios
import threading
import time
from contextlib import suppress

import psutil

_STYLES = re.compile(rb"\x1b\[[\d;]*m")


class Terminal:
    """A Terminal runs a program on a pseudo-terminal, and notes the moment at which awaited text is written."""

    def __init__(self, home, *command, size=(120, 32)):
        self._main, side = pty.openpty()
        fcntl.ioctl(side, termios.TIOCSWINSZ, struct.pack("4H", size[1], size[0], 0, 0))
        self._output_arrived = threading.Condition()
        self._output = b""
        self._wanted = None
        self._seen_at = None
        self.opened_at = time.perf_counter()
        self.process = psutil.Process(home.start(*command, stdin=side, stdout=side, stderr=side).pid)
        os.close(side)
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self):
        with suppress(OSError):
            while data := os.read(self._main, 1 << 16):
                with self._output_arrived:
                    self._output = self._output[-20_000:] + _STYLES.sub(b"", data)
                    if self._wanted and self._seen_at is None and self._wanted.search(self._output):
                        self._seen_at = time.perf_counter()
                        self._output_arrived.notify()

    def type(self, keys):
        os.write(self._main, keys.encode())

    def until(self, pattern, cause=None, limit=60):
        """Returns the seconds until the pattern is drawn, counted from the cause or else from the program's start."""
        with self._output_arrived:
            if cause:
                self._output = b""
            self._wanted = re.compile(pattern.encode())
            self._seen_at = time.perf_counter() if self._wanted.search(self._output) else None
        began = time.perf_counter() if cause else self.opened_at
        if cause:
            cause()
        with self._output_arrived:
            assert self._output_arrived.wait_for(lambda: self._seen_at, limit), (
                f"no {pattern} in {self._output[-3000:]}"
            )
        return self._seen_at - began

    def close(self):
        self.type("q")
        self.process.wait(30)
        os.close(self._main)
