"""`tower run` with shell commands for tasks, judged by the repository."""

import shutil
import signal
import sys

import pytest

from tests.support.home import until
from tests.support.paths import FORMATS
from tests.support.plans import on_branch, plan, run
from tower.plans.schedule import may_overlap


@pytest.mark.parametrize(
    ("one", "other", "meet"),
    [
        ("src/api/**", "src/**/*.py", True),
        ("src/api/**", "src/cart/**", False),
        ("**/*.py", "**/*.md", False),
        ("src/a*.py", "src/*b.py", True),
        ("src/api", "./src/api/v2/x.py", True),
        ("README.md", "**/*.py", False),
        ("*.md", "docs/a.md", False),
        ("src/{api,cart}/**", "src/cart/x.py", True),
        ("src/{api,cart}/**", "src/auth/x.py", False),
        ("v[12].txt", "v?.txt", True),
        (".", "a.py", True),
    ],
)
def test_whether_two_patterns_can_meet(one, other, meet):
    assert may_overlap(one, other) == may_overlap(other, one) == meet


def test_a_dry_run_gives_the_waves_and_starts_nothing(shop):
    path = plan(
        shop, "wave_size = 2",
        api={"command": "touch x", "needs": ["schema"], "writes": ["src/api/**"]},
        lint={"command": "touch x", "needs": ["schema"], "writes": ["src/**/*.py"]},
        schema="touch x", docs="touch x", news="touch x",
    )  # fmt: skip
    status, states, result = run(shop, path, "--dry-run")
    assert result["waves"] == [["schema", "docs"], ["api", "news"], ["lint"]]
    assert (status, set(states.values()), result["branch"]) == (0, {"queued"}, "tower/port")
    assert (shop.git("branch").stdout, shop.state.exists()) == ("* main\n", False)


def test_work_is_merged_wave_by_wave_and_a_second_run_repeats_only_what_is_not_done(shop):
    shop.write("shop/README", "not committed\n")
    path = plan(
        shop,
        schema="echo v2 > schema; echo ran >> ~/runs",
        docs="echo d > docs",
        api={"command": "cp schema api", "needs": ["schema"], "verify": "touch litter; test -e ~/fixed"},
        after={"command": "cp api after", "needs": ["api"]},
    )
    before = [shop.git(*words).stdout for words in (["rev-parse", "main"], ["status", "--porcelain"])]

    status, states, result = run(shop, path)
    assert (status, states) == (1, {"schema": "done", "docs": "done", "api": "failed", "after": "skipped"})
    assert on_branch(shop) == ["README", "docs", "schema"]
    assert shop.run("cat", f"{result['tasks'][2]['worktree']}/api").stdout == "v2\n"
    assert len(shop.git("worktree", "list").stdout.splitlines()) == 2

    shop.write("fixed", "")
    status, states, _ = run(shop, path)
    assert (status, set(states.values())) == (0, {"done"})
    assert on_branch(shop) == ["README", "after", "api", "docs", "schema"]
    assert (shop.path / "runs").read_text() == "ran\n"
    assert [shop.git(*words).stdout for words in (["rev-parse", "main"], ["status", "--porcelain"])] == before
    assert shop.git("branch").stdout.split() == ["*", "main", "tower/port"]

    assert run(shop, path, "--restart")[2]["branch"] == "tower/port-2"
    assert (shop.path / "runs").read_text() == "ran\nran\n"


def test_a_task_whose_work_does_not_merge_fails_and_keeps_it(shop):
    status, states, result = run(shop, plan(shop, a="echo a > README", b="echo b > README"))
    (failed,) = (task for task in result["tasks"] if task["state"] == "failed")
    (winner,) = set(states) - {failed["name"]}
    assert (status, failed["reason"]) == (1, "its work could not be merged: it conflicts in README")
    assert shop.git("show", "tower/port:README").stdout == f"{winner}\n"
    assert shop.run("cat", f"{failed['worktree']}/README").stdout == f"{failed['name']}\n"


def test_a_users_branch_of_the_same_name_is_left_alone_and_a_subfolder_stays_the_place_of_work(shop):
    shop.git("branch", "tower/port")
    (shop.project / "sub").mkdir()
    result = run(shop, plan(shop, a="touch here"), cwd=shop.project / "sub")[2]
    assert (on_branch(shop), on_branch(shop, result["branch"])) == (["README"], ["README", "sub/here"])
    shop.git("checkout", "-q", result["branch"])
    assert "is checked out" in shop.tower("run", shop.path / "port.toml", check=False).stderr


def test_without_isolation_a_plan_needs_no_repository(home):
    path = plan(home, a="echo a >> out", b={"command": "echo b >> out", "needs": ["a"]})
    assert "not in a git repository" in home.tower("run", path, check=False).stderr
    assert "could not run here" in home.tower("run", path, "--dry-run").stderr
    path.write_text('\ufeffisolate = "none"\r\n' + path.read_text().replace("\n", "\r\n"))
    for _ in range(2):
        status, _, result = run(home, path)
        assert (status, result["branch"], (home.project / "out").read_text()) == (0, None, "a\nb\n")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_ctrl_c_leaves_no_process_and_the_next_run_goes_on(shop, number):
    detached = f'{sys.executable} -c \'import os; os.setsid(); os.execlp("sleep", "sleep", "302")\' &'
    stubborn = f"test -e ~/again || {{ trap '' TERM; {detached} sleep 301; }}; touch b"
    path = plan(shop, a="(sleep 303 &); echo ran >> ~/runs; touch a", b={"command": stubborn, "needs": ["a"]})
    running = shop.start("tower", "run", path)
    until(lambda: all(shop.processes("sleep", str(n)) for n in (301, 302, 303)), "the commands")
    assert "already running" in shop.tower("run", path, check=False).stderr

    running.send_signal(number)
    assert (running.wait(30), shop.processes()) == (1, [])
    shop.write("again", "")
    assert (run(shop, path)[0], on_branch(shop), (shop.path / "runs").read_text()) == (0, ["README", "a", "b"], "ran\n")


def task(home, name):
    return next((thread for thread in home.ls()["threads"] if thread["label"] == name), {"state": None})


def test_tasks_are_in_the_tree_under_their_wave_and_obey_orders(shop):
    path = plan(
        shop, slow="sleep 301", other="sleep 302; touch other", late={"command": "touch ~/late", "needs": ["other"]}
    )
    shop.daemon()
    running = shop.start("tower", "run", path)
    until(lambda: shop.processes("sleep", "301") and shop.processes("sleep", "302"), "the commands")
    port = task(shop, "port")
    rows = [(row["state"], row["wave"], row["parent"]) for row in (task(shop, "slow"), task(shop, "late"))]
    assert rows == [("running", 1, port["id"]), ("queued", 2, port["id"])]
    assert (port["reason"], task(shop, "late")["reason"]) == ("wave 1 of 2: 0 of 2 done", "for wave 2 of 2")

    shop.tower("pause", "late")
    shop.tower("kill", "slow", "--yes")
    assert (shop.processes("sleep", "301"), task(shop, "slow")["state"]) == ([], "killed")
    shop.processes("sleep", "302")[0].kill()
    until(lambda: task(shop, "late")["state"] == "paused" and task(shop, "other")["state"] == "done", shop.ls)
    assert not (shop.path / "late").exists()
    shop.tower("resume", "late")
    assert (running.wait(30), (shop.path / "late").exists(), on_branch(shop)) == (1, True, ["README", "other"])


@pytest.mark.parametrize("order", ["serialize all", "waves all 1", "tools all shared 1", None])
def test_limits_keep_the_tasks_of_one_wave_apart(shop, order):
    work = shop.write("work", "echo in >> ~/trail; sleep 1; echo out >> ~/trail\n")
    if order:
        shop.tower(*order.split())
    assert run(shop, plan(shop, a=f"sh {work}", b=f"sh {work}"))[0] == 0
    assert ((shop.path / "trail").read_text().split() == ["in", "out"] * 2) == bool(order)


@pytest.mark.parametrize(
    ("top", "tasks", "words"),
    [
        (
            "",
            {"a": {"command": "x", "needs": ["b"]}, "b": {"command": "x", "needs": ["a"]}},
            "a cycle: a needs b needs a",
        ),
        ("", {"a": {"command": "x", "needs": ["c"]}}, "task 'a' needs the unknown task 'c'"),
        ("", {"a": {"comand": "x"}}, "task.2.comand: unknown key on line 7; did you mean command?"),
        ("wave = 3", {}, "wave: unknown key"),
        ("wave_size = 0", {}, "wave_size: input should be greater"),
        ("version = 2", {}, "newer tower"),
        ("", {"a": {"agent": "vim", "prompt": "x"}}, "task 'a': unknown agent 'vim'"),
        ("", {"a": {"agent": "dsh", "prompt": "x"}}, "task 'a': the agent dsh is not on PATH"),
        ("", {"a": {"agent": "codex"}}, "has an agent but no prompt"),
        ("", {"a": {"agent": "codex", "prompt": "x", "command": "x"}}, "either an agent or a command"),
        ("[[task]]\nname = 'first'\ncommand = 'x'", {}, "is named twice"),
        ("", {"a": {"command": "x", "wave_size": 2}}, "it belongs at the top"),
        ("[defaults]\nretrys = 1", {}, "defaults.retrys: unknown key on line 2; did you mean retries?"),
        ("", {"a": {"command": "x", "needs": "frist"}}, "did you mean first?"),
        ("", {"a": {"command": "x", "timeout": "soon"}}, "'soon' is not a duration"),
        ("", {"a": {"command": "x", "copy": ".venv"}}, "task 'a': cannot copy .venv"),
        ("", {"a": {"command": "x", "copy": "../port.toml"}}, "is not one of the files in"),
        ("", {"a": {"agent": "codex", "prompt_file": "a.md"}}, "a.md: no such file"),
        ('budget = "--spawns 3"', {}, 'budget: write it like "--usd 20"'),
        ("wave_size =", {}, "not valid TOML"),
    ],
)
def test_a_fault_is_named_before_anything_starts(shop, top, tasks, words):
    shop.env["PATH"] = "/usr/bin:/bin"
    failed = shop.tower("run", plan(shop, top, first="touch ~/started", **tasks), check=False)
    (line,) = failed.stderr.splitlines()
    assert (failed.returncode, words in line, "port.toml" in line) == (1, True, True), line
    assert ((shop.path / "started").exists(), shop.git("branch").stdout) == (False, "* main\n")


@pytest.mark.parametrize(
    ("version", "failed", "label", "wave"), [(1, "port-0a1b2c3d-1-schema", "schema", 1), (2, "api-a300b48d", "api", 2)]
)
def test_the_progress_and_the_journal_of_each_format_open(home, version, failed, label, wave):
    path = plan(home, 'isolate = "none"', schema="touch again; false", api="touch api")
    assert run(home, path)[1]["schema"] == "failed"
    (home.project / "again").unlink()
    (progress,), (journal,) = home.state.rglob("progress.json"), home.state.rglob("run.jsonl")
    shutil.copy(FORMATS / f"plan-progress-{version}.json", progress)
    shutil.copy(FORMATS / f"plan-journal-{version}.jsonl", journal)

    (task,) = [thread for thread in home.ls("--all")["threads"] if thread["id"] == failed]
    assert (task["label"], task["state"], task["wave"], task["skipped_lines"]) == (label, "failed", wave, 0)
    assert run(home, path)[1] == {"schema": "done", "api": "done"}
    assert not (home.project / "again").exists()
