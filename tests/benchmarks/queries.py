"""This benchmark times `tower spend` and `tower search` on a long history against ccusage, and opens its list."""

import json
import shutil
from statistics import median

from tests.benchmarks import history
from tests.benchmarks.listing import ROUNDS, install_ccusage
from tests.benchmarks.measures import scratch_home, timed
from tests.benchmarks.terminal import Terminal
from tests.support.logs import Transcript

RARE_WORD = "quokka"
COMMON_WORD = "invoice"
COMMANDS = {
    "spend": ("spend", "--json"),
    "search for a rare word": ("search", RARE_WORD, "--json"),
    "search for a word that is in every log": ("search", COMMON_WORD, "--json"),
}


def _size(folder):
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())


def _check(truth, spent, rare, common):
    assert sum(sum(row["tokens"].values()) for row in json.loads(spent)["rows"]) == truth.tokens
    assert [hit["thread"] for hit in json.loads(rare)["hits"]] == ["rare"]
    assert json.loads(common)["more"] > truth.threads


def _open_list(home):
    """Returns the seconds from the key to the first swarms on the screen, and then to all of them."""
    terminal = Terminal(home, home.program)
    ready = terminal.until("today")
    first = terminal.until("Mend the", lambda: terminal.type("r"))
    whole = terminal.until(f"{history.SESSIONS + 1} swarms", limit=300) - ready
    terminal.close()
    home.tower("daemon", "stop")
    return first, whole


def report(tower):
    with scratch_home(tower) as home:
        truth = history.write(home.path)
        Transcript(home.path, "rare", at=1_772_355_600).user(f"Feed the {RARE_WORD}")
        ccusage = install_ccusage(home, "claude")
        first_runs = [timed(home, tower, *words) for words in list(COMMANDS.values())[:2]]
        rounds = [
            [timed(home, *ccusage), *(timed(home, tower, *words) for words in COMMANDS.values())] for _ in range(ROUNDS)
        ]
        _check(truth, *(printed for _, _, printed in rounds[-1][1:]))
        opened = {"once indexed": _open_list(home)}
        stored = {"the text index": _size(home.state / "search"), "all that is stored": _size(home.state)}
        shutil.rmtree(home.state)
        opened["with no index"] = _open_list(home)
    print(f"queries: {truth.threads} threads, {truth.log_bytes / 1e6:.0f} MB; medians of {ROUNDS} rounds")
    for name, runs in zip(("ccusage", *COMMANDS), zip(*rounds, strict=True), strict=True):
        ratio = median(run[0] / each[0][0] for run, each in zip(runs, rounds, strict=True))
        print(f"  {name}: {median(run[0] for run in runs):.2f} s, {ratio:.2f}x, {max(run[1] for run in runs):.0f} MiB")
    for name, (seconds, memory, _) in zip(("first spend", "first search after that"), first_runs, strict=True):
        print(f"  {name}: {seconds:.1f} s, {memory:.0f} MiB")
    for name, (first, whole) in opened.items():
        print(f"  list of past swarms, {name}: first lines in {first:.2f} s, all in {whole:.2f} s")
    for name, size in stored.items():
        print(f"  {name}: {size / 1e6:.0f} MB, {size / truth.log_bytes:.1%} of the logs")
