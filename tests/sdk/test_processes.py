"""Whole programs are run here: the manual's examples, and those that start other processes."""

import json
import sys

from tests.support import manual
from tests.support.home import until
from tower import sdk

EXAMPLE, POOL_EXAMPLE = manual.blocks("python", manual.TOP / "docs/sdk.md")[:2]

# From 3.12 on, Python warns of a fork in any process with a second thread, as the manual says.
FORK_WARNING_FILTER = "ignore:This process:DeprecationWarning"
FAMILY = """
import multiprocessing, os, subprocess, sys
from tower import sdk

def child(name):
    with sdk.thread(name), sdk.request() as request:
        request.usage(input=1)

if __name__ == "__main__":
    if sys.argv[1:]:
        sys.exit(child(sys.argv[1]))
    with sdk.thread("top"), sdk.request():
        pass
    with sdk.thread("parent"), sdk.tool("start"):
        subprocess.run([sys.executable, __file__, "subprocess"], check=True)
        for method in ("fork", "spawn"):
            process = multiprocessing.get_context(method).Process(target=child, args=[method])
            process.start()
            process.join()
        if not os.fork():
            sys.exit()
        os.wait()
        child("last")
"""


def swarm_of(top, rows):
    return {top.id}.union(*(swarm_of(row, rows) for row in rows.values() if row.parent == top.id))


def is_in_request(row):
    return (row.label, row.reason) == ("dying", "model reply")


def family(threads):
    labels = {thread["id"]: thread["label"] for thread in threads}
    return sorted((labels.get(each["parent"], ""), each["label"], each["state"]) for each in threads)


def test_the_example_is_seen_with_no_daemon(home):
    home.run(sys.executable, "-c", EXAMPLE)
    threads = home.ls()["threads"]
    children = [("reviews", "review cart.py", "done"), ("reviews", "review orders.py", "done")]
    assert family(threads) == [("", "reviews", "done"), *children]
    cart = next(thread for thread in threads if thread["label"] == "review cart.py")
    assert (cart["runtime"], cart["model"], cart["cost_usd"] > 0) == ("sdk", "glm-5", True)
    assert cart["files_written"] == [str(home.project / "cart.py.review")]
    (spent,) = json.loads(home.tower("spend", "--by", "runtime", "--json").stdout)["rows"]
    report = json.loads(home.tower("report", cart["parent"], "--json").stdout)
    assert spent["tokens"] == {"input": 200, "cache_read": 0, "cache_write": 0, "output": 20}
    assert report["tokens"] == 220


def test_the_example_of_a_pool_gives_each_subprocess_its_parent(home):
    home.run(sys.executable, "-c", POOL_EXAMPLE)
    pairs = [("", "build"), ("api", "check"), ("build", "api"), ("build", "web"), ("web", "check")]
    assert family(home.ls()["threads"]) == [(*pair, "done") for pair in pairs]


def test_children_in_other_processes_join_the_tree_and_finish_under_serialize(tower):
    with sdk.thread("root") as root:
        tower.order(f"serialize {root.id}")
        program = tower.home.write("family.py", FAMILY)
        done = tower.home.run(sys.executable, "-W", FORK_WARNING_FILTER, program, env=sdk.environ())
    members = swarm_of(root, tower.rows())
    threads = [thread for thread in tower.home.ls()["threads"] if thread["id"] in members]
    pairs = [("", "root"), *(("parent", name) for name in ("fork", "last", "spawn", "subprocess"))]
    assert family(threads) == [(*pair, "done") for pair in [*pairs, ("root", "parent"), ("root", "top")]]
    assert done.stderr == ""


def test_a_process_that_dies_is_lost_and_leaves_no_slot_taken(tower):
    program = (
        "import time; from tower import sdk\nwith sdk.thread('dying'), sdk.request(provider='dying'): time.sleep(600)"
    )
    tower.order("throttle provider:dying 1")
    process = tower.home.start(sys.executable, "-c", program)
    row = until(lambda: next((row for row in tower.rows().values() if is_in_request(row)), None))
    process.kill()
    process.wait()
    with sdk.thread("next"), sdk.request(provider="dying"):
        tower.until_state(row, "lost")


def test_journals_are_measured_archived_and_restored_like_any_log(home):
    home.run(sys.executable, "-c", EXAMPLE)
    journals = {path: path.read_bytes() for path in home.state.glob("sdk/*/*")}
    (swarm,) = json.loads(home.tower("du", "--json").stdout)["swarms"]
    assert (swarm["runtime"], swarm["log_bytes"]) == ("sdk", sum(map(len, journals.values())))
    home.tower("clean", "--older-than", "0s", "--yes")
    assert list(home.state.glob("sdk/*/*")) == []
    assert sum(thread["tokens"]["input"] for thread in home.ls("--all")["threads"]) == 200
    home.tower("restore", swarm["id"])
    assert {path: path.read_bytes() for path in home.state.glob("sdk/*/*")} == journals
