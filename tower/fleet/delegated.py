"""This module runs a tower command that the daemon has left to its client, which has the user's environment."""

import asyncio
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping

from tower.core.errors import TowerError
from tower.link import messages as msg

_WAIT_S = 45.0
"""This is less than a client waits for a reply."""
_POLL_INTERVAL_S = 0.05


async def run(command: msg.Delegated, environ: Mapping[str, str]) -> msg.TextReply:
    """Returns what the command printed. One that takes long, as a check may, is left to finish by itself."""
    with tempfile.TemporaryFile() as printed:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "tower", *command.words],
            env=environ,
            stdin=subprocess.DEVNULL,
            stdout=printed,
            stderr=printed,
            start_new_session=True,
        )
        deadline = time.monotonic() + _WAIT_S
        while process.poll() is None:
            if time.monotonic() > deadline:
                return msg.TextReply(["that takes a while, and goes on in the background: the tree shows it"])
            await asyncio.sleep(_POLL_INTERVAL_S)
        printed.seek(0)
        text = printed.read().decode(errors="replace").strip().removeprefix("tower: ")
    if process.returncode:
        raise TowerError(text, is_report=True)
    return msg.TextReply([entry.strip() for entry in text.splitlines()])
