"""This benchmark measures how soon the screen and its daemon respond during the runaway, and what they cost."""

import os
import random
import sys
import time
from statistics import median

from tests.benchmarks import runaway
from tests.benchmarks.measures import p95, scratch_home, share_of_a_core, until_quiet
from tests.benchmarks.terminal import Terminal
from tests.support.home import until

LOG_AGE_S = 900
SAMPLES = 200
IDLE_S = 60


def play(home, *arguments):
    return home.start(sys.executable, "-m", "tests.benchmarks.player", *arguments, cwd=os.getcwd())


def _log_line(terminal, log):
    taken = []

    def write():
        with log.open("a") as file:
            file.write(runaway.record(time.time(), "response_item", **call))

    for number in range(SAMPLES // 2):
        call = {"type": "function_call", "call_id": f"probe{number}", "name": f"probe{number}x", "arguments": "{}"}
        taken.append(terminal.until(f"probe{number}x", write))
        time.sleep(random.uniform(0, 0.2))
    return p95(taken)


def _keys(terminal):
    """Moves two lines down from the top and up again, where no thread comes or goes. The heading is drawn last."""
    taken = []
    for step in range(SAMPLES):
        key, line = [("j", 3), ("k", 2), ("k", 1), ("j", 2)][step % 4]
        taken.append(terminal.until(f" {line} of ", lambda key=key: terminal.type(key)))
        time.sleep(random.uniform(0.02, 0.08))
    return p95(taken)


def _open(home, words):
    terminal = Terminal(home, home.program)
    taken = terminal.until(words)
    terminal.close()
    home.tower("daemon", "stop")
    return taken


def _the_runaway(tower):
    with scratch_home(tower) as home:
        truth = runaway.write(home.path, ago=LOG_AGE_S)
        home.tower("attach", "codex", "--yes")
        until_quiet(home.daemon())
        home.tower("daemon", "stop")
        whole = rf"{truth.threads} done"
        opened = [_open(home, whole) for _ in range(5)]
        print(f"screen: {truth.threads} threads")
        print(f"  tree on screen, daemon started too, median of 5: {median(opened):.2f} s")
        home.daemon()
        terminal = Terminal(home, home.program)
        print(f"  with the daemon running: {terminal.until(whole):.2f} s")
        both = home.daemon(), terminal.process
        player = play(home, "idle", truth.root)
        terminal.until("1 running", lambda: None)
        # For its first minute a state's age is shown in seconds.
        time.sleep(65)
        print("  idle: daemon {:.2%} of a core, screen {:.2%}".format(*share_of_a_core(both, IDLE_S)))
        hot = play(home, "hot", truth.root)
        terminal.until("2 running", lambda: None)
        print("  following the hot child: daemon {:.1%}, screen {:.1%}".format(*share_of_a_core(both, 30)))
        print(f"  log line to screen meanwhile, p95: {_log_line(terminal, runaway.path_of(home.path, 'idle')):.0f} ms")
        assert (player.poll(), hot.poll()) == (None, None)


def _crowd(tower, flat):
    with scratch_home(tower) as home:
        truth = runaway.write(home.path, 23_999, steps=1, ago=LOG_AGE_S, flat=flat, brief=True)
        play(home, "hot", truth.root)
        until(runaway.path_of(home.path, "hot").exists)
        play(home, "busy", truth.root)
        terminal = Terminal(home, home.program)
        terminal.until(r"24\d\d\d done", limit=300)
        time.sleep(15)
        shape = "of one parent" if flat else "nested"
        memory = ", ".join(str(process.memory_info().rss >> 20) for process in (home.daemon(), terminal.process))
        print(f"  key to paint, {truth.threads} threads {shape}, p95: {_keys(terminal):.0f} ms; {memory} MiB")


def _history(tower):
    with scratch_home(tower) as home:
        truth = runaway.write(home.path, ago=LOG_AGE_S)
        size = runaway.add_sparse(home.path, truth.root, 100)
        play(home, "idle", truth.root)
        terminal = Terminal(home, home.program)
        live, bar = terminal.until("1 running"), terminal.until(r"reading \d+ logs? \S+ \d+%")
        done = terminal.until(f"{truth.threads + 100} done", limit=600)
        memory = home.daemon().memory_info().rss >> 20
        print(f"  with {size >> 30} GiB unread: progress at {bar:.1f} s, the live thread at {live:.1f} s, ", end="")
        print(f"all at {done:.0f} s; daemon {memory} MiB")


def report(tower):
    _the_runaway(tower)
    _crowd(tower, flat=False)
    _crowd(tower, flat=True)
    _history(tower)
