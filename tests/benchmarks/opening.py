"""This benchmark measures how long each command takes to open the recording of the runaway, from start to exit."""

import shutil
import time
from datetime import UTC, datetime

from tests.benchmarks import runaway
from tests.benchmarks.measures import scratch_home, timed, until_quiet
from tests.benchmarks.terminal import Terminal


def _record(home):
    """Has the tower's own daemon record the runaway, and removes the logs. Returns the truth and an export."""
    truth = runaway.write(home.path)
    until_quiet(home.daemon())
    export = home.top / "copy.tower"
    home.tower("export", truth.root, "-o", export, timeout=600)
    home.tower("daemon", "stop")
    shutil.rmtree(home.path / ".codex")
    return truth, export


def report(tower):
    with scratch_home(tower) as home:
        truth, export = _record(home)
        now = datetime.fromtimestamp(time.time(), UTC).isoformat()
        commands = {
            "report": ("report", truth.root, "--json"),
            "ls --at": ("ls", "--at", now, "--json"),
            "report of an export": ("report", export, "--json"),
        }
        for name, words in commands.items():
            seconds, peak, printed = timed(home, tower, *words)
            assert printed.count('"parent"') == truth.threads
            print(f"  {name}: {seconds:.1f} s, {peak:.0f} MiB", flush=True)
        terminal = Terminal(home, tower, "replay", truth.root)
        print(f"  replay, until the tree is drawn: {terminal.until('shop', limit=600):.1f} s")
        terminal.close()
