"""This benchmark measures how long each command takes to open the recording of the runaway, from start to exit."""

import shutil
import sqlite3
import time
from contextlib import closing, suppress
from datetime import UTC, datetime

from tests.benchmarks import runaway
from tests.benchmarks.measures import scratch_home, timed
from tests.benchmarks.terminal import Terminal
from tests.support.home import until


def _recorded_logs(home):
    with suppress(sqlite3.OperationalError), closing(sqlite3.connect(home.state / "recordings.db")) as database:
        return database.execute("SELECT count(*) FROM tracks WHERE key != '' AND size IS NOT NULL").fetchone()[0]


def record(home):
    """Has the tower's own daemon record the runaway, and removes the logs. Returns the truth and an export."""
    truth = runaway.write(home.path)
    home.daemon()
    until((home.state / "recordings.db").exists, limit=600)
    until(lambda: _recorded_logs(home) == truth.threads, "the recording", limit=600)
    export = home.top / "copy.tower"
    home.tower("export", truth.root, "-o", export, timeout=600)
    home.tower("daemon", "stop")
    shutil.rmtree(home.path / ".codex")
    return truth, export


def report(tower):
    with scratch_home(tower) as home:
        truth, export = record(home)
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
