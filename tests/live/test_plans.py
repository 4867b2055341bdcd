"""Plans whose tasks are real agents are judged by the plan's branch and the model server's ledger."""

import json
import signal
import subprocess
import time

import pytest

from tests.live import agents
from tests.live.model import TOKENS, Fail, Shell, marker
from tests.live.scripts import ALL, Ticking, on
from tests.support.home import until
from tests.support.plans import on_branch, reasons, run, tables
from tests.support.tmux import Pane


def plan(agent, home, *tasks, top=""):
    home.env["PATH"] = f"{agent.program.parent}:{home.env['PATH']}"
    arguments = {"claude": ["--allowedTools", "Bash"], "copilot": ["--allow-all"]}.get(agent.name, [])
    common = {"agent": agent.name, "args": arguments}
    own = (common | {"prompt": f"- Do {marker(task['name'])}"} | task for task in tasks)
    home.write("shop/README", "shop\n")
    home.git("add", ".")
    home.git("commit", "-qm", "start", "--allow-empty")
    return home.write("port.toml", f"{top}\n{tables(own)}")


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


class Provider:
    """A Provider limits the rate at first, serves one task, and then has no quota left for a few seconds."""

    QUOTA_S = 4

    def __init__(self):
        self.rate_limits = 2
        self.has_served = False
        self.quota_returns_at = None

    def script(self, name):
        def work():
            while self.rate_limits:
                self.rate_limits -= 1
                yield Fail(429, "Too many requests")
            if self.has_served:
                self.quota_returns_at = self.quota_returns_at or time.monotonic() + self.QUOTA_S
            self.has_served = True
            while time.monotonic() < (self.quota_returns_at or 0):
                yield Fail(429, f"You exceeded your current quota. It resets in {self.QUOTA_S}s.", "insufficient_quota")
            yield [Shell(f"echo {name} > {name}.txt")]

        return work


@pytest.mark.slow
@on("Claude")
def test_a_night_of_rate_limits_and_a_spent_quota_ends_green_with_the_ledgers_tokens(agent, home, request):
    codex = agents.Codex(home)
    request.addfinalizer(codex.model.close)
    names = [f"task{number}" for number in range(8)]
    tasks = [{"name": name, "writes": f"{name}.txt", "verify": f"grep -q {name} {name}.txt"} for name in names]
    for each in (agent, codex):
        provider = Provider()
        each.model.scripts = {name: provider.script(name) for name in names}
    # Codex does not pass on when a quota returns, so its tasks would wait a quarter of an hour.
    for task in tasks[1::2]:
        task |= {"agent": "codex", "args": [], "fallback_agent": "claude", "fallback_args": ["--allowedTools", "Bash"]}
    path = plan(agent, home, *tasks, top='schedule = "eager"\nverify = "test -e README"')
    home.tower("attach", "--yes")

    Pane(home, "run", ["bash", "-c", f"tower run {path} --detach; sleep 300"]).shows("It runs on by itself")
    until(lambda: agent.model.ledger and codex.model.ledger, "both agents")
    home.run("tmux", "kill-server")
    (ended,) = until(lambda: home.alerts("plan_ended"), lambda: home.tower("ls").stdout, limit=120)

    assert (ended, on_branch(home)) == (
        "the plan has ended; every task of this run is done",
        ["README", *(f"{n}.txt" for n in names)],
    )
    report = json.loads(home.tower("report", path, "--json").stdout)
    assert sum(report["tokens"].values()) == sum(each.tokens for each in (*agent.model.ledger, *codex.model.ledger))
    assert [task["attempts"] for task in report["tasks"]] == [1] * len(names)
    assert {refusals["kind"] for refusals in report["rate_limits"]} == {"rate_limit", "quota"}


@pytest.mark.shared_gate
@on("Claude", "Codex")
def test_a_plans_budget_counts_all_its_runs(agent, home):
    agent.model.scripts = {"first": runs("touch first"), "endless": Ticking(agent.model)}
    tasks = {"name": "first"}, {"name": "endless", "needs": "first"}
    path = plan(agent, home, *tasks, top=f'budget = "{4 * TOKENS} tokens"')
    home.tower("attach", "--yes")
    for _ in range(2):
        status, states, result = run(home, path, timeout=180)
        assert (status, states["first"], "budget" in reasons(result)["endless"]) == (1, "done", True)
        assert sum(each.tokens for each in agent.model.ledger) == 4 * TOKENS
