"""What a run has left can be reported, reviewed, sent back, accepted and dropped."""

import json
from pathlib import Path

import pytest

from tests.support.home import until
from tests.support.plans import fake_agent, on_branch, plan, prompts, run, text_on_branch


@pytest.fixture
def night(shop):
    """Runs a plan in which `cart` fails its check."""
    fake_agent(shop, "codex", 'case "$prompt" in *tax*) echo tax >> cart;; *) echo cart >> cart;; esac')
    check = "grep -q tax cart || { echo 'FAILED test_tax: `a|b` <x>'; exit 1; }"
    path = plan(
        shop,
        schema={"command": "printf 'a\\nb\\n' > schema", "verify": "true"},
        api={"command": "touch api", "needs": "schema"},
        cart={"agent": "codex", "prompt": "Port the cart.", "verify": check},
    )
    assert run(shop, path)[1] == {"schema": "done", "api": "done", "cart": "failed"}
    return path


def report(home, path, **options):
    return {task["name"]: task for task in json.loads(home.tower("report", path, "--json", **options).stdout)["tasks"]}


def newest(home, label):
    return max((row for row in home.ls()["threads"] if row["label"] == label), key=lambda row: row["started_at"])["id"]


def test_the_report_has_each_task_once_over_all_runs(shop, night):
    run(shop, night)
    tasks = report(shop, night, cwd=shop.path)
    assert [(name, task["state"], task["attempts"]) for name, task in tasks.items()] == [
        ("schema", "done", 1), ("api", "done", 1), ("cart", "failed", 2),
    ]  # fmt: skip
    assert tasks["schema"]["diffstat"] == {"files": 1, "added": 2, "removed": 0}
    markdown = shop.tower("report", night, "--markdown").stdout
    (row,) = [text for text in markdown.splitlines() if text.startswith("| cart ")]
    assert row.endswith(r"FAILED test\_tax: \`a\|b\` \<x\> |")


def test_a_task_of_an_earlier_run_is_reviewed_from_the_branch(shop, night):
    run(shop, night)
    schema, cart = (shop.review(newest(shop, name))["threads"][0] for name in ("schema", "cart"))
    assert (schema["verdict"], schema["files"][0]["diff"].endswith("+a\n+b\n")) == ("tested", True)
    assert (cart["verdict"], cart["files"][0]["committed"], "+cart" in cart["files"][0]["diff"]) == (
        "tests_failed", False, True,
    )  # fmt: skip


def test_a_task_is_sent_back_with_a_note_and_goes_on_from_its_work(shop, night):
    assert run(shop, night, "--only", "cart", "--note", "Add the tax.")[:2] == (
        0,
        dict.fromkeys(report(shop, night), "done"),
    )
    assert (text_on_branch(shop, "cart"), prompts(shop)[1].endswith("Add the tax.")) == ("cart\ntax\n", True)
    shop.tower("tell", newest(shop, "cart"), "More tax.")
    until(lambda: text_on_branch(shop, "cart") == "cart\ntax\ntax\n")
    until(lambda: {thread["state"] for thread in shop.ls()["threads"]} <= {"done", "failed"})


def test_a_task_that_was_fixed_by_hand_is_verified_and_merged(shop, night):
    refused = shop.tower("accept", newest(shop, "cart"), check=False)
    assert (refused.returncode, "FAILED test_tax" in refused.stderr, "cart" in on_branch(shop)) == (1, True, False)
    (worktree,) = shop.state.glob("worktrees/*/cart")
    Path(worktree, "cart").write_text("tax by hand\n")
    shop.tower("run", night, "--accept", "cart")
    assert (text_on_branch(shop, "cart"), len(prompts(shop)), worktree.exists()) == ("tax by hand\n", 1, False)


def test_a_dropped_task_leaves_the_branch_marks_what_needed_it_and_stays_dropped(shop, night):
    dropped = shop.tower("revert", newest(shop, "schema"), input="y\n").stdout
    assert ("-a\n-b\n" in dropped, on_branch(shop)) == (True, ["README", "api"])
    assert run(shop, night)[1]["schema"] == "skipped"
    tasks = report(shop, night)
    assert (tasks["schema"]["state"], tasks["api"]["reason"]) == (
        "dropped",
        "it was built on schema, which was dropped",
    )
    assert (run(shop, night, "--only", "schema")[0], "schema" in on_branch(shop)) == (0, True)
    assert shop.git("status", "--porcelain").stdout == ""
