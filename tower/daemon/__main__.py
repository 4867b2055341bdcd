"""`python -m tower.daemon` runs the daemon. This is the command that `tower daemon start` spawns."""

import gc
import os
import sys


def main() -> None:
    # Imports create almost no garbage, so collections would only slow the start.
    gc.disable()
    from tower.core.errors import TowerError
    from tower.daemon.lifecycle import EXIT_ALREADY_RUNNING
    from tower.daemon.main import run

    try:
        sys.exit(0 if run(os.environ) else EXIT_ALREADY_RUNNING)
    except TowerError as error:
        sys.exit(f"tower: {error}")


main()
