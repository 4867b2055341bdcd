"""Runs the benchmarks that are named, or all: `uv run python -m tests.benchmarks [NAME...]`."""

import sys

from tests.benchmarks import auto_throttle, gate, hosts, listing, replay, screen

BENCHMARKS = {
    module.__name__.rpartition(".")[2]: module for module in (listing, screen, gate, replay, hosts, auto_throttle)
}

if unknown := set(sys.argv[1:]) - BENCHMARKS.keys():
    sys.exit(f"no benchmark is called {unknown.pop()}: there are {', '.join(BENCHMARKS)}")
for name in sys.argv[1:] or BENCHMARKS:
    BENCHMARKS[name].report()
