"""These cases are particular to Codex."""

import pytest

from tests.live.model import Shell
from tests.live.scripts import fan_out, on, steps
from tests.support.home import until


@on("Codex")
def test_a_kill_ends_a_command_in_the_sandbox(agent, home):
    agent.configure(sandbox="workspace-write")
    agent.model.scripts = {"root": fan_out("child"), "child": lambda: iter([[Shell("sleep 300")]])}
    home.tower("attach", "--yes")
    agent.launch()
    until(lambda: home.processes("sleep", "300"), lambda: (home.top / "output").read_text())

    report = home.tower("kill", agent.id("child"), "--yes").stdout

    assert (home.processes("sleep", "300"), "left behind" in report) == ([], False)


@on("Codex")
@pytest.mark.parametrize("how", ["default", "CODEX_HOME"])
def test_codex_trusts_the_hooks_when_its_folder_is_a_link(agent, home, how):
    (home.path / ".codex").rename(home.path / "dötfiles")
    (home.path / ".codex").symlink_to("dötfiles")
    if how == "CODEX_HOME":
        home.env["CODEX_HOME"] = str(home.path / ".codex")
    agent.model.scripts = {"root": steps(1)}
    home.tower("attach", "--yes")

    assert agent.launch().wait(60) == 0

    assert home.thread(agent.id("root"))["controllable"]
