"""This benchmark measures what it costs to find the writes of programs in a large checkout."""

import time

from tests.benchmarks.measures import scratch_home
from tests.support.players import Player

FILES = 50_000
FILES_PER_FOLDER = 20
SECONDS = 60
COMMAND_INTERVAL_S = 1.0


def _share_of_a_core(home, player):
    """Runs commands that write a file, and returns the share of a core that the daemon and its git processes use."""
    daemon = home.daemon()
    before, began = sum(daemon.cpu_times()[:4]), time.monotonic()
    while time.monotonic() - began < SECONDS:
        player.run("touch generated")
        time.sleep(COMMAND_INTERVAL_S)
    return (sum(daemon.cpu_times()[:4]) - before) / (time.monotonic() - began)


def report(tower):
    with scratch_home(tower) as home:
        for number in range(FILES):
            home.write(f"shop/src/{number // FILES_PER_FOLDER}/{number}.py", f"{number}\n")
        home.tower("attach", "codex", "--yes")
        player = Player(home, "root")
        # Outside a repository there is nothing to search, so this is the cost of all else.
        without = _share_of_a_core(home, player)
        home.git("init", "-q")
        home.git("add", "src")
        home.git("commit", "-qm", "start")
        searching = _share_of_a_core(home, player)
        assert str(home.project / "generated") in home.thread("root")["files_written"]
    print(f"program writes: {FILES} files and a command each second take {searching - without:.2%} of a core more")
