"""Runs the benchmarks that are named, or all: `uv run python -m tests.benchmarks [NAME...]`."""

import sys

from tests.benchmarks import auto_throttle, hosts, replay

BENCHMARKS = {"auto_throttle": auto_throttle, "hosts": hosts, "replay": replay}

if unknown := set(sys.argv[1:]) - BENCHMARKS.keys():
    sys.exit(f"no benchmark is called {unknown.pop()}: there are {', '.join(BENCHMARKS)}")
for name in sys.argv[1:] or BENCHMARKS:
    BENCHMARKS[name].report()
