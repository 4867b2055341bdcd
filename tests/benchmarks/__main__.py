"""`uv run python -m tests.benchmarks [NAME...]` runs the benchmarks that are named, or else all of them.

BENCHMARK_TOWERS lists installed `tower` commands, with colons between them. Each whole-process benchmark then
measures them in turn, in place of the checkout's.
"""

import os
import sys
from pathlib import Path

from tests.benchmarks import (
    auto_throttle,
    decisions,
    gate,
    hosts,
    listing,
    many_files,
    opening,
    plans,
    program_writes,
    queries,
    replay,
    screen,
    sdk,
    shared_limits,
    transcript,
)
from tests.support.home import TOWER

WHOLE_PROCESS = {
    "listing": listing,
    "queries": queries,
    "screen": screen,
    "gate": gate,
    "many_files": many_files,
    "hosts": hosts,
    "transcript": transcript,
    "opening": opening,
    "plans": plans,
    "sdk": sdk,
    "program_writes": program_writes,
}
"""These use tower only from outside, so they can measure any installed version."""
IN_PROCESS = {"replay": replay, "auto_throttle": auto_throttle, "decisions": decisions, "shared_limits": shared_limits}
"""These import tower's modules, so they always measure the checkout."""


def _towers():
    listed = os.environ.get("BENCHMARK_TOWERS")
    if not listed:
        return [TOWER]
    # `uv tool` installs a link to the command. The command itself lies beside the Python that runs it.
    towers = [Path(entry).resolve() for entry in listed.split(os.pathsep)]
    for tower in towers:
        if not tower.is_file():
            sys.exit(f"BENCHMARK_TOWERS names {tower}, which is not a command")
    return towers


def main(names):
    known = [*WHOLE_PROCESS, *IN_PROCESS]
    for name in names:
        if name not in known:
            sys.exit(f"no benchmark is called {name}: there are {', '.join(known)}")
    towers = _towers()
    for name in names or known:
        if name in IN_PROCESS:
            IN_PROCESS[name].report()
            continue
        for tower in towers:
            print(f"== {tower}", flush=True)
            WHOLE_PROCESS[name].report(tower)


if __name__ == "__main__":
    main(sys.argv[1:])
