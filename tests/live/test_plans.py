"""Plans whose tasks are real agents are judged by the plan's branch and the model server's ledger."""

import json
import signal
import subprocess

import pytest

from tests.live.model import Shell, marker
from tests.live.scripts import ALL, Ticking, on
from tests.support.home import until
from tests.support.plans import tables


def plan(agent, home, *tasks):
    home.env["PATH"] = f"{agent.program.parent}:{home.env['PATH']}"
    arguments = ["--allowedTools", "Bash"] if agent.name == "claude" else []
    common = {"agent": agent.name, "args": arguments}
    own = (common | {"prompt": f"- Do {marker(task['name'])}"} | task for task in tasks)
    home.write("shop/README", "shop\n")
    home.git("add", ".")
    home.git("commit", "-qm", "start")
    return home.write("port.toml", tables(own))


def runs(command):
    return lambda: iter([[Shell(command)]])


@pytest.mark.shared_gate
@on(*ALL)
def test_a_task_that_claims_success_and_fails_its_verify_stays_off_the_branch(agent, home):
    agent.model.scripts = {
        "schema": runs("echo v2 > schema.txt"),
        "api": runs("cp schema.txt api.txt"),
        "liar": runs("echo broken > cart.txt"),
    }
    path = plan(
        agent, home,
        {"name": "schema", "verify": "test -f schema.txt"},
        {"name": "api", "needs": ["schema"], "verify": "grep -q v2 api.txt"},
        {"name": "liar", "needs": ["schema"], "verify": "grep -q v2 cart.txt"},
        {"name": "docs", "needs": ["liar"]},
    )  # fmt: skip

    done = home.tower("run", path, "--json", check=False, timeout=180)

    result = json.loads(done.stdout)
    states = [task["state"] for task in result["tasks"]]
    assert (done.returncode, states) == (1, ["done", "done", "failed", "skipped"]), done.stderr
    assert agent.model.finished == set(agent.model.ids) == {"schema", "api", "liar"}
    assert home.git("ls-tree", "--name-only", result["branch"]).stdout.split() == ["README", "api.txt", "schema.txt"]
    assert home.git("show", f"{result['branch']}:api.txt").stdout == "v2\n"
    assert home.git("status", "--porcelain").stdout == ""
    assert home.run("cat", f"{result['tasks'][2]['worktree']}/cart.txt").stdout == "broken\n"
    threads = {thread["id"]: thread for thread in home.ls()["threads"]}
    assert {name: threads[threads[id]["parent"]]["label"] for name, id in agent.model.ids.items()} == {
        name: name for name in agent.model.ids
    }
    assert "Starting 2 agents takes about 8.5k tokens" in home.tower("run", path, "--dry-run").stdout


@pytest.mark.shared_gate
@on(*ALL)
def test_orders_reach_a_plans_agents_and_ctrl_c_leaves_no_process(agent, home):
    model, ticking = agent.model, Ticking(agent.model)

    def worker():
        # A thread that has started goes first, so one that never rests would keep the others from starting.
        yield [Shell(f"until [ -e {home.path}/go ]; do sleep 0.2; done")]
        yield from ticking()

    model.scripts = {"one": worker, "two": worker, "sleeper": runs("sleep 300")}
    model.linger = 0.3
    path = plan(agent, home, {"name": "one"}, {"name": "two"}, {"name": "sleeper"})
    home.tower("attach", "--yes")
    home.tower("pause", "all")
    running = home.start("tower", "run", path, stdout=subprocess.PIPE)
    name = running.stdout.readline().split()[1].decode().rstrip(",")
    home.tower("throttle", name, "1")
    home.tower("resume", "all")

    until(lambda: home.processes("sleep", "300") and len(model.ids) == 3, "the agents")
    home.write("go", "")
    ticking.outlast("one", 3)
    home.tower("pause", "one-")
    home.until_state(agent.id("one"), "paused")
    before = len(model.requests("one"))
    ticking.outlast("two", 4)
    assert len(model.requests("one")) == before
    assert model.peak(model.ids) == 1

    daemon = home.daemon()
    running.send_signal(signal.SIGINT)
    assert running.wait(30) == 1
    assert [process.cmdline() for process in home.processes() if process != daemon] == []
