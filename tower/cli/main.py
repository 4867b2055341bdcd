"""This module is the entry point. The usual forms of the quickest commands bypass the parser, which is slow to load."""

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
            _exit_at_once()
        case ["spend", *rest] if (options := _spend_options(rest)) is not None:
            gc.disable()
            from tower.cli import spend

            spend.show(options.get("--by", "day"), options.get("--since"), options.get("--until"), "--json" in rest)
            _exit_at_once()
        case ["search", *rest] if _are_plain_words(sought := [word for word in rest if word != "--json"]):
            gc.disable()
            from tower.cli import search

            search.show(sought, None, as_json="--json" in rest)
            _exit_at_once()
        case _:
            gc.set_threshold(_GC_THRESHOLD_OBJECTS)
            from tower.cli.parser.commands import app
            from tower.core.units import with_whole_values

            app(with_whole_values(words), prog_name="tower")


def _spend_options(words: list[str]) -> dict[str, str] | None:
    """Returns the options of `tower spend` if they are in their usual form, and None if the parser must judge them."""
    pairs = [word for word in words if word != "--json"]
    options = dict(zip(pairs[::2], pairs[1::2], strict=False))
    is_usual = (
        2 * len(options) == len(pairs)
        and options.keys() <= {"--by", "--since", "--until"}
        and options.get("--by", "day") in ("day", "week", "month", "project", "model", "runtime", "host")
    )
    return options if is_usual else None


def _are_plain_words(words: list[str]) -> bool:
    return bool(words) and not any(word.startswith("-") for word in words)


def _exit_at_once() -> None:
    """A normal exit would free the objects of a large history one by one, which takes a tenth of the run."""
    invocation.cleanup.close()
    sys.stdout.flush()
    os._exit(0)
