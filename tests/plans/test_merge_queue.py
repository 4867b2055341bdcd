"""A plan's branch only ever moves to a commit that has passed its checks."""

import pytest

from tests.support.plans import fake_agent, on_branch, plan, prompts, reasons, run, text_on_branch

NOT_BOTH = "if test -e a -a -e b; then echo FAILED: a and b clash; exit 1; fi"
AFTER_A = "until git cat-file -e tower/port:a; do sleep 0.05; done"


@pytest.mark.parametrize("is_the_plans", [True, False])
def test_a_task_that_passes_alone_and_breaks_the_branch_is_left_out(shop, is_the_plans):
    top, own = (f'verify = "{NOT_BOTH}"', {}) if is_the_plans else ("", {"verify": NOT_BOTH})
    status, states, result = run(shop, plan(shop, top, a={"command": "touch a"} | own, b=f"{AFTER_A}; touch b"))
    assert (status, states, on_branch(shop)) == (1, {"a": "done", "b": "failed"}, ["README", "a"])
    failed = result["tasks"][1]
    assert ("on the merged branch exited 1" in failed["reason"], failed["output"]) == (True, "FAILED: a and b clash")
    assert shop.run("ls", failed["worktree"]).stdout.split() == ["README", "b"]


def test_a_task_that_changes_nothing_fails_only_if_it_declares_writes(shop):
    path = plan(shop, idle={"command": "true", "writes": "src"}, check="true", real="echo v2 > api")
    _, states, result = run(shop, path)
    assert states == {"idle": "failed", "check": "done", "real": "done"}
    assert [task.get("unchanged") for task in result["tasks"]] == [None, True, None]
    assert shop.git("log", "--format=%s", "main..tower/port").stdout == "port: real: echo v2 > api\n"


def test_so_it_does_without_isolation(home):
    path = plan(
        home, 'isolate = "none"', idle={"command": "true", "writes": "a.*"}, real={"command": "touch b", "writes": "b"}
    )
    assert run(home, path)[1] == {"idle": "failed", "real": "done"}


def test_a_retry_goes_on_in_the_same_worktree_and_is_told_what_failed(shop):
    fake_agent(shop, "codex", "echo try >> work")
    verify = "touch litter; test $(wc -l < work) = 2 || { echo 'AssertionError: one is too few'; exit 3; }"
    path = plan(shop, a={"agent": "Codex", "prompt": "Port it.", "verify": verify, "retries": 1})
    assert (run(shop, path)[0], on_branch(shop), text_on_branch(shop, "work")) == (0, ["README", "work"], "try\ntry\n")
    first, second = prompts(shop)
    assert (first, second.startswith(first), "AssertionError: one is too few" in second) == ("Port it.", True, True)


def test_an_agent_is_given_a_conflict_to_resolve_and_a_command_runs_again(shop):
    resolve = 'sed -i.old "/^[<=>]/d" README; rm README.old'
    fake_agent(shop, "codex", f'{AFTER_A}; case "$prompt" in *conflict*) {resolve};; *) echo b > README;; esac')
    path = plan(
        shop, "[defaults]\nretries = 3",
        a="echo a > README; touch a", b={"agent": "codex", "prompt": "x"}, c=f"{AFTER_A}; echo c >> README",
    )  # fmt: skip
    assert run(shop, path)[0] == 0
    assert sorted(text_on_branch(shop, "README").split()) == ["a", "b", "c"]


def test_copied_files_and_what_setup_leaves_are_never_committed(shop):
    shop.write("shop/.env", "KEY=secret\n")
    top = '[defaults]\ncopy = ".env"\nsetup = "mkdir venv; touch venv/tool"\nenv = {LEVEL = 3}'
    leak = "cp .env backup; echo $LEVEL > level; git add -f .env; git -c user.name=a -c user.email=a@b commit -qm x"
    path = plan(shop, top, a=f"test -e venv/tool && {leak}", b={"command": "true", "writes": "venv"})
    assert (run(shop, path)[1], on_branch(shop)) == ({"a": "done", "b": "failed"}, ["README", "level"])
    assert (text_on_branch(shop, "level"), "secret" in shop.git("log", "-p", "tower/port").stdout) == ("3\n", False)


def test_a_setup_that_fails_starts_no_agent(shop):
    fake_agent(shop, "codex", "true")
    shop.write("prompts.d/a.md", "\ufeffPort it.\r\n")
    task = {"agent": "codex", "prompt_file": "prompts.d/a.md", "setup": "test -e ~/ready || { echo no venv; false; }"}
    path = plan(shop, a=task)
    assert reasons(run(shop, path)[2])["a"].endswith(": no venv")
    assert not (shop.path / "prompts").exists()
    shop.write("ready", "")
    assert (run(shop, path)[0], prompts(shop)) == (0, ["Port it."])
