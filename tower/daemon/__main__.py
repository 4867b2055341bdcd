"""The daemon as `tower daemon start` spawns it."""

import gc
import os
import sys


def main() -> None:
    # Loading makes no garbage worth looking for.
    gc.disable()
    import asyncio

    from tower.core.errors import TowerError
    from tower.daemon.lifecycle import ALREADY_RUNNING
    from tower.daemon.main import run

    try:
        sys.exit(0 if asyncio.run(run(os.environ)) else ALREADY_RUNNING)
    except TowerError as error:
        sys.exit(f"tower: {error}")


main()
