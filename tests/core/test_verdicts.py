"""Verdicts, and the commands that count as evidence for them."""

import pytest

from tests.support.world import World
from tower.core import events as ev
from tower.core.events import CUT_OFF
from tower.runtimes.common import checks


def checks_in(command):
    return [event.exit_code for event in checks.events("t", 0, command, "/shop", 3) if isinstance(event, ev.CheckRan)]


@pytest.mark.parametrize(
    "command",
    [
        "pytest -q 2>&1", "cd api && uv run pytest tests/a.py", "python3 -m unittest", "npm test", "pnpm run build:web",
        "cargo test --all && echo ok", "go vet ./...", "make -j8", "./gradlew check", "timeout 60 ./run_tests.sh",
        "set -o pipefail; pytest | tail", "npx tsc --noEmit > log",
    ],
)  # fmt: skip
def test_tests_and_builds(command):
    assert checks_in(command) == [3]


@pytest.mark.parametrize("command", ["pytest | tail -5", "make test; echo done", "npm test || true", "make &"])
def test_a_status_that_is_another_commands_proves_nothing(command):
    assert checks_in(command) == [None]


@pytest.mark.parametrize(
    "command",
    ["grep pytest a", "test -f a", "npm install test", "npm ci", "make clean", "pytest --version", "echo make"],
)
def test_other_commands(command):
    assert checks_in(command) == []


WRITE, DONE = (ev.FileWritten, "/a"), (ev.TurnEnded, "done", "", "All tests pass.")


@pytest.mark.parametrize(
    ("story", "verdicts"),
    [
        ([WRITE], ()),
        ([DONE], ("no_changes",)),
        ([WRITE, DONE], ("untested",)),
        ([WRITE, (ev.CheckRan, "pytest", 1), DONE], ("tests_failed",)),
        ([WRITE, (ev.CheckRan, "pytest", 1), (ev.CheckRan, "pytest", 0), DONE], ("tested",)),
        ([(ev.CheckRan, "pytest", 0), WRITE, DONE], ("untested",)),
        ([WRITE, (ev.CheckRan, "pytest | tail", None), DONE], ("untested",)),
        (
            [WRITE, (ev.CheckRan, "pytest", 0), DONE, (ev.WorkInspected, False, True)],
            ("overwritten", "uncommitted", "tested"),
        ),
        ([WRITE, (ev.TurnEnded, "failed", CUT_OFF)], ("cut_off", "untested")),
        ([(ev.TurnEnded, "killed")], ("unfinished", "no_changes")),
        ([(ev.TurnEnded, "done")], ("no_answer", "no_changes")),
    ],
)
def test_a_verdict_follows_from_the_evidence_whatever_the_thread_says(story, verdicts):
    world = World()
    world.family("root", "t")
    for kind, *fields in story:
        world.tell(kind, "t", *fields)
    assert world.view().rows["t"].verdicts == verdicts
    assert bool(world.alerts("no_answer")) == ("no_answer" in verdicts)
