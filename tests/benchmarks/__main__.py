"""Runs every benchmark: `uv run python -m tests.benchmarks`."""

from tests.benchmarks import auto_throttle

auto_throttle.report()
