"""This module starts one of the demo's processes. Its argument is `supervisor`, or the runtime to simulate."""

import asyncio
import os
import sys
from pathlib import Path

from tower.core.errors import TowerError
from tower.demo import scripts, supervisor


async def simulate(runtime: str, home: Path) -> None:
    """Runs the runtime's root agent, and then stays until the supervisor is gone."""
    loop = asyncio.get_running_loop()
    # The input closes when the supervisor is gone.
    loop.add_reader(sys.stdin, os._exit, 0)
    agent_class, script = scripts.ROOT_AGENTS[runtime]
    await agent_class(home).run_turn(script)
    await loop.create_future()


def main() -> None:
    role = sys.argv[1]
    home = Path(os.environ["HOME"])
    if not home.name.startswith("tower-demo-"):
        sys.exit("this is a part of `tower demo`, and runs only in its scratch folder")
    try:
        if role == "supervisor":
            supervisor.supervise(home, list(scripts.ROOT_AGENTS))
        else:
            asyncio.run(simulate(role, home))
    except TowerError as error:
        sys.exit(str(error))


main()
