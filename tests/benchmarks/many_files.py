"""This benchmark measures how long one agent's command that names 1,500 files delays the hooks of another agent."""

import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from statistics import median

from tests.benchmarks.measures import scratch_home
from tests.support.players import Player

FILES = 1500
ROUNDS = 5
STEPS_AT_REST = 15
# The daemon may go on copying files after it has answered the command's last hook.
AFTERMATH_S = 2.0


def _step(player, number):
    """Calls the hooks of one model request and of one write, and returns the seconds that each of them took."""
    command = f"echo {number} > own.txt"
    call = {"tool_name": "Bash", "tool_input": {"command": command}, "tool_use_id": f"step{number}"}
    taken = {}
    for event, fields in (("PreModelRequest", {}), ("PostModelRequest", {}), ("PreToolUse", call)):
        taken[event] = _time_hook(player, event, fields)
    player.home.write("shop/own.txt", f"{number}\n")
    taken["PostToolUse"] = _time_hook(player, "PostToolUse", call)
    return taken


def _time_hook(player, event, fields):
    began = time.perf_counter()
    refusal = player.hook(event, **fields)
    assert not refusal, refusal
    return time.perf_counter() - began


def _commit_files(home, number):
    names = [f"generated/file{index}.txt" for index in range(number)]
    for name in names:
        home.write(f"shop/{name}", f"{name}\n")
    home.git("init", "-q")
    home.git("add", ".")
    home.git("commit", "-qm", "Add the generated files")
    return names


def _remove(player, names):
    """Returns the seconds that the command took, together with its own two hooks."""
    began = time.perf_counter()
    refusal = player.run(f"git rm -q {' '.join(names)}")
    taken = time.perf_counter() - began
    assert not refusal, refusal
    time.sleep(AFTERMATH_S)
    return taken


def measure(tower, files):
    """Returns the longest delay of a bystander's hook, the command's own time, and the files that tower reviews."""
    with scratch_home(tower) as home, ThreadPoolExecutor(1) as pool:
        names = _commit_files(home, files)
        remover = Player(home, "remover")
        bystander = Player(home, "bystander")
        home.tower("attach", "codex", "--yes")
        numbers = count()
        at_rest = [_step(bystander, next(numbers)) for _ in range(STEPS_AT_REST)]
        usual = {event: median(step[event] for step in at_rest) for event in at_rest[0]}

        removal = pool.submit(_remove, remover, names)
        delay = 0.0
        while not removal.done():
            for event, seconds in _step(bystander, next(numbers)).items():
                delay = max(delay, seconds - usual[event])

        (thread,) = home.review("remover")["threads"]
        return delay, removal.result(), len(thread["files"])


def report(tower):
    delays, durations, reviewed = zip(*(measure(tower, FILES) for _ in range(ROUNDS)), strict=True)
    print(f"many files: `git rm` names {FILES}; median (worst) of {ROUNDS} rounds")
    print(f"  longest delay of another agent's hook: {1000 * median(delays):.0f} ms ({1000 * max(delays):.0f} ms)")
    print(f"  the command with its own hooks: {median(durations):.2f} s ({max(durations):.2f} s)")
    print(f"  files in its review: {median(reviewed):.0f} ({min(reviewed)})")
