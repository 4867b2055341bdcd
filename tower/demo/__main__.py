"""This module starts one of the demo's processes. Its arguments are `supervisor`, or the command to simulate."""

import asyncio
import os
import sys
from pathlib import Path

from tower.core.errors import TowerError
from tower.demo import scripts, supervisor


async def simulate(command: str, home: Path) -> None:
    """Runs the command's session, and then stays until the supervisor is gone."""
    loop = asyncio.get_running_loop()
    # The input closes when the supervisor is gone.
    loop.add_reader(sys.stdin, os._exit, 0)
    await scripts.SESSIONS[command](home)
    await loop.create_future()


def main() -> None:
    role = " ".join(sys.argv[1:])
    home = Path(os.environ["HOME"])
    if not home.name.startswith("tower-demo-"):
        sys.exit("this is a part of `tower demo`, and runs only in its scratch folder")
    try:
        if role == "supervisor":
            supervisor.supervise(home, list(scripts.SESSIONS))
        else:
            asyncio.run(simulate(role, home))
    except TowerError as error:
        sys.exit(str(error))


main()
