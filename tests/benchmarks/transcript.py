"""This benchmark measures how soon a transcript opens, and how the screen responds while it follows a hot child."""

import random
import time
from statistics import median

from tests.benchmarks import runaway
from tests.benchmarks.measures import p95, scratch_home, share_of_a_core, timed, until_quiet
from tests.benchmarks.screen import play
from tests.benchmarks.terminal import Terminal

SIZE = (200, 50)
SAMPLES = 100
OPENINGS = 9


def _write(home, name, steps, hole_bytes=0):
    """Writes a log that ends in the words "Done.". A hole makes it large without taking room on the disk."""
    rng, began = random.Random(1), time.time() - 60
    path = runaway.path_of(home.path, name)
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w") as log:
        log.writelines(runaway.opening(began, name, None, name))
        log.seek(log.tell() + hole_bytes)
        for number in range(1, steps + 1):
            log.writelines(runaway.step(began, name, number, rng)[1])
        log.write(runaway.ending(began))


def _tail(tower, name, steps, hole_bytes):
    """Returns the seconds from `enter` to the last words, the screen's MiB, and the seconds of `tower log --tail`."""
    with scratch_home(tower) as home:
        _write(home, name, steps, hole_bytes)
        printing = median(timed(home, home.program, "log", name, "--tail", "20")[0] for _ in range(5))
        terminal = Terminal(home, home.program, size=SIZE)
        terminal.until("said +Done")
        until_quiet(home.daemon())
        opening = []
        for _ in range(OPENINGS):
            opening.append(terminal.until("(?s)TRANSCRIPT.*said +Done", lambda: terminal.type("\r")))
            terminal.until("THREADS", lambda: terminal.type("q"))
            time.sleep(0.5)
        return median(opening), terminal.process.memory_info().rss >> 20, printing


def _typing(terminal):
    """Types a letter into the prompt of `:` and deletes it. The selection stays, so the pane goes on following."""
    terminal.until("the selection", lambda: terminal.type(":"))
    taken = []
    for step in range(SAMPLES):
        key, drawn = [("Ж", "Ж"), ("\x7f", "the selection")][step % 2]
        taken.append(terminal.until(drawn, lambda key=key: terminal.type(key)))
        time.sleep(random.uniform(0.02, 0.08))
    terminal.type("\x1b")
    time.sleep(0.5)
    return p95(taken)


def _moving(terminal):
    """Moves between the hot child and its parent, and sometimes stays long enough for the transcript to open."""
    taken = []
    for step in range(SAMPLES):
        key, title = [("k", "─ shop ─"), ("j", "─ shop/hot ─")][step % 2]
        taken.append(terminal.until(title, lambda key=key: terminal.type(key)))
        time.sleep(random.uniform(0.02, 0.3))
    return p95(taken)


def _scrolling(terminal):
    """Leaves the end of the transcript and returns to it, so that every other key meets a screen that follows."""
    taken = []
    for step in range(SAMPLES):
        key, drawn = [("k", "scrolled"), ("G", "following")][step % 2]
        taken.append(terminal.until(drawn, lambda key=key: terminal.type(key)))
        time.sleep(random.uniform(0.02, 0.3 if key == "G" else 0.08))
    return p95(taken)


def _hot_child(tower):
    with scratch_home(tower) as home:
        _write(home, "root", 5)
        play(home, "hot", "root")
        terminal = Terminal(home, home.program, size=SIZE)
        terminal.until("1 running")
        terminal.until("following", lambda: terminal.type("G"))
        cost = share_of_a_core([terminal.process], 10)[0]
        print(f"  following the hot child beside the tree: {cost:.0%} of a core")
        print(
            f"  key to paint meanwhile, p95: {_typing(terminal):.0f} ms; moving the cursor {_moving(terminal):.0f} ms"
        )
        terminal.until("TRANSCRIPT", lambda: terminal.type("\r"))
        time.sleep(1)
        print(f"  key to paint on the full screen, p95: {_scrolling(terminal):.0f} ms; ", end="")
        print(f"{terminal.process.memory_info().rss >> 20} MiB")


def report(tower):
    print("transcript")
    small = _tail(tower, "small", 50, 0)
    large = _tail(tower, "large", 2000, 2 << 30)
    print(f"  enter to the last words: {1000 * small[0]:.0f} ms; of a 2 GiB log {large[0] / small[0]:.2f}x")
    print(f"  the screen's memory: {small[1]} MiB; with that log {large[1] / small[1]:.2f}x")
    print(f"  tower log --tail 20: {small[2]:.2f} s; of that log {large[2] / small[2]:.2f}x")
    _hot_child(tower)
