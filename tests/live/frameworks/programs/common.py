"""The programs beside this module are swarms as a user would write them, one for each framework.

Each is started as `PROGRAM MODE PROMPT`, and prints its root's answer. The mode is `async`, `stream` or `sync`.
Every agent can run a command and delegate to a child. A failed request is retried by the framework and not by the
provider's client, as the manual advises.
"""

import asyncio
import os
import sys

from tower import sdk

MODE, PROMPT = sys.argv[1:]
MODEL = "gpt-4.1"
TRANSCRIPT = "TRANSCRIPT" in os.environ
MAX_STEPS = 10_000
MAX_ATTEMPTS = 20


async def shell(command: str) -> str:
    """Runs a command."""
    process = await asyncio.create_subprocess_shell(f"exec {command}", stdout=asyncio.subprocess.PIPE)
    try:
        output, _ = await process.communicate()
    except asyncio.CancelledError:
        process.kill()
        await process.wait()
        raise
    return output.decode()


def main(run, stream, run_sync):
    try:
        print(run_sync() if MODE == "sync" else asyncio.run(stream() if MODE == "stream" else run()))
    except sdk.Killed:
        print("killed")
