"""This module is the entry point. `tower`, `tower ls` and `tower status` bypass the parser, which is slow to load."""

import gc
import os
import sys

from tower.cli.common import invocation, streams
from tower.core.errors import TowerError

_GC_THRESHOLD_OBJECTS = 100_000
"""Imports create many objects and almost no garbage, so a short command should end before the first collection."""


def main() -> None:
    streams.adapt_encoding()
    try:
        with invocation.cleanup:
            _run(sys.argv[1:])
    except TowerError as error:
        from tower.core.text import line, prose

        message = prose(str(error), 20_000) if error.is_report else line(str(error), 1000)
        sys.exit(f"tower: {message}")
    except BrokenPipeError:
        # The reader has gone, as in `tower ls | head`. Without this, Python would complain when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        sys.exit(f"tower: {where}{error.strerror or error}")
    except KeyboardInterrupt:
        sys.exit(130)
    finally:
        # Python would otherwise search every loaded module for cycles as it exits, which slows each command.
        gc.freeze()


def _run(words: list[str]) -> None:
    match words:
        case [] if "_TOWER_COMPLETE" not in os.environ:
            gc.disable()
            if sys.stdin.isatty() and sys.stdout.isatty():
                from tower.daemon.spawn import spawn_ahead

                spawn_ahead(os.environ)
            from tower.cli import screen

            screen.live()
        case ["status"]:
            from tower.cli import status

            status.show()
        case ["ls", *flags] if set(flags) <= {"--all", "-a", "--json"}:
            gc.disable()
            from tower.cli import ls

            ls.print_threads(history="--all" in flags or "-a" in flags, as_json="--json" in flags)
            invocation.cleanup.close()
            sys.stdout.flush()
            # A normal exit would free the threads of a large history one by one, which takes a tenth of the run.
            os._exit(0)
        case _:
            gc.set_threshold(_GC_THRESHOLD_OBJECTS)
            from tower.cli.parser.commands import app

            app(prog_name="tower")
