"""This module has a child process answer a request about the history: see `history_worker.py`.

A first reading of a long history takes seconds. In the screen's own process it would hold up the keys, could use only
one core, could not be cancelled, and would keep its memory.
"""

import asyncio
import os
import signal
import sys
from asyncio.subprocess import PIPE
from collections.abc import AsyncGenerator, Callable, Mapping
from contextlib import suppress

from tower.core.errors import TowerError
from tower.core.text import line
from tower.daemon.spawn import clean_environment
from tower.link import messages as msg

_MAX_REPLY_BYTES = 1 << 30


async def replies(
    request: msg.Request, environ: Mapping[str, str], warn: Callable[[str], None]
) -> AsyncGenerator[msg.Reply, None]:
    """Yields the child's replies. If the caller stops early the child is killed, which the indexes withstand."""
    child = await asyncio.create_subprocess_exec(
        sys.executable, "-P", "-m", "tower.fleet.history_worker",
        stdin=PIPE, stdout=PIPE, stderr=PIPE, limit=_MAX_REPLY_BYTES,
        env=clean_environment(environ), cwd="/", process_group=0,
    )  # fmt: skip
    assert child.stdin
    assert child.stdout
    assert child.stderr
    try:
        child.stdin.write(msg.encode(request))
        child.stdin.close()
        while (received := await child.stdout.readline()).endswith(b"\n"):
            reply = msg.REPLY.decode(received).or_raise()
            if isinstance(reply, msg.TextReply):
                warn(" ".join(reply.lines))
            else:
                yield reply
        errors = (await child.stderr.read()).decode(errors="replace").splitlines()
        if status := await child.wait():
            raise TowerError(f"the logs could not be read: {line(errors[-1]) if errors else f'status {status}'}")
    finally:
        if child.returncode is None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(child.pid, signal.SIGKILL)
            await child.communicate()
