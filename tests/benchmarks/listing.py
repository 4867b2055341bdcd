"""This benchmark times `tower ls --all --json`: against ccusage, at ten times the size, and on each runtime."""

import json
import os
import shutil
from statistics import median

from tests.benchmarks import history, others, runaway
from tests.benchmarks.measures import scratch_home, timed

CCUSAGE = "ccusage@20.0.24"
ROUNDS = 7


def _ls(home, truth, first):
    if first:
        shutil.rmtree(home.state, ignore_errors=True)
    seconds, memory, printed = timed(home, home.program, "ls", "--all", "--json")
    threads = json.loads(printed)["threads"]
    assert (len(threads), sum(sum(thread["tokens"].values()) for thread in threads)) == (truth.threads, truth.tokens)
    return seconds, memory


def install_ccusage(home, runtime):
    """Installs ccusage, and returns the command of its native program, without the Node script that launches it."""
    with scratch_home() as installer:
        environment = os.environ | {"HOME": str(installer.path)}
        installer.run("npm", "install", "--prefix", home.top, "--ignore-scripts", CCUSAGE, env=environment, timeout=300)
    (program,) = home.top.glob("node_modules/@ccusage/*/bin/ccusage")
    program.chmod(0o755)
    return program, runtime, "session", "--json", "--offline"


def _against_ccusage(tower, title, write, runtime):
    with scratch_home(tower) as home:
        truth = write(home.path)
        ccusage = install_ccusage(home, runtime)
        rounds = [(timed(home, *ccusage), _ls(home, truth, True), _ls(home, truth, False)) for _ in range(ROUNDS)]
        stored = sum(file.stat().st_size for file in home.state.rglob("*") if file.is_file())
    assert json.loads(rounds[0][0][2])["totals"]["totalTokens"] == truth.tokens
    print(f"{title}: {truth.threads} threads, {truth.log_bytes / 1e6:.0f} MB; medians of {ROUNDS} rounds")
    print(f"  stored: {stored / 1e6:.0f} MB, {stored / truth.log_bytes:.1%} of the logs")
    for name, runs in zip(("ccusage", "first run", "second run"), zip(*rounds, strict=True), strict=True):
        ratio = median(run[0] / each[0][0] for run, each in zip(runs, rounds, strict=True))
        print(f"  {name}: {median(run[0] for run in runs):.2f} s, {ratio:.2f}x, {max(run[1] for run in runs):.0f} MiB")


def _once(tower, name, write):
    with scratch_home(tower) as home:
        truth = write(home.path)
        runs = [_ls(home, truth, first) for first in (True, False)]
    taken = "; then ".join(f"{seconds:.2f} s, {memory:.0f} MiB" for seconds, memory in runs)
    print(f"  {name}, {truth.threads} threads, {truth.log_bytes / 1e6:.0f} MB: {taken}")


def report(tower):
    _against_ccusage(tower, "history", history.write, "claude")
    _once(tower, "ten times the sessions", lambda home: history.write(home, sessions=10 * history.SESSIONS))
    _against_ccusage(tower, "runaway", runaway.write, "codex")
    _once(tower, "ten times the threads", lambda home: runaway.write(home, children=10 * runaway.CHILDREN + 9))
    _once(tower, "ten times the steps", lambda home: runaway.write(home, steps=10 * runaway.STEPS))
    for name, write in others.WRITERS.items():
        _once(tower, name, write)
