"""Every tool that runs a shell counts as a command, and a call that a command makes is part of that command."""

import re
import threading

from tests.live.model import Raw, Shell
from tests.live.scripts import fan_out, on
from tests.support.home import until


def monitoring(command, then=list):
    def script():
        yield [Raw("ToolSearch", {"query": "select:Monitor"})]
        yield [Raw("Monitor", {"command": command, "description": "Watch it", "timeout_ms": 300_000})]
        yield from then()

    return script


@on("Claude")
def test_a_kill_ends_the_childs_monitor_and_spares_the_same_one_of_its_sibling(agent, home):
    agent.allowed += ",Monitor"
    over = threading.Event()

    def slow_reply():
        # Claude Code ends the monitors of a child that stops, so the children stay in a request.
        over.wait(60)
        return []

    script = monitoring("sleep 300", then=slow_reply)
    agent.model.scripts = {"root": fan_out("child", "sibling"), "child": script, "sibling": script}
    home.tower("attach", "--yes")
    agent.launch()
    until(lambda: len(home.processes("sleep", "300")) == 2 and len(agent.model.requests("child")) == 3)

    report = home.tower("kill", agent.id("child"), "--yes").stdout

    assert (len(home.processes("sleep", "300")), "left behind" in report) == (1, False)
    over.set()


@on("Claude")
def test_a_kill_ends_the_childs_powershell_command(agent, home):
    # Claude Code starts this stand-in with the same arguments as the real program.
    pwsh = home.write("bin/pwsh", '#!/bin/sh\ncase "$*" in *Start-Sleep*) sleep 300;; esac\necho 7.5.0\n')
    pwsh.chmod(0o755)
    home.env |= {"PATH": f"{pwsh.parent}:{home.env['PATH']}", "CLAUDE_CODE_USE_POWERSHELL_TOOL": "1"}
    agent.allowed += ",PowerShell"
    sleep = Raw("PowerShell", {"command": "Start-Sleep 300", "description": "Run it"})
    agent.model.scripts = {"root": fan_out("child"), "child": lambda: iter([[sleep]])}
    home.tower("attach", "--yes")
    agent.launch()
    until(lambda: home.processes("sleep", "300"))

    home.tower("kill", agent.id("child"), "--yes")

    assert not home.processes("sleep", "300")


@on("Claude")
def test_a_monitor_is_classed_by_its_command(agent, home):
    agent.allowed += ",Monitor"
    agent.model.scripts = {"root": monitoring("touch ran; git push")}
    home.tower("attach", "--yes")
    home.tower("tools", "all", "external", "ask")

    agent.launch()

    assert "git push" in home.until_state(agent.id("root"), "asking")["reason"]
    assert not (home.project / "ran").exists()


@on("Codex")
def test_a_patch_from_the_shell_does_not_wait_for_its_own_slot(agent, home):
    patch = "apply_patch <<'EOF'\n*** Begin Patch\n*** Add File: f.txt\n+x\n*** End Patch\nEOF"
    agent.model.scripts = {"root": lambda: iter([[Shell(patch)]])}
    home.tower("attach", "--yes")
    home.tower("tools", "all", "write", "1")

    assert agent.launch().wait(60) == 0

    assert ((home.project / "f.txt").read_text(), len(agent.model.ledger)) == ("x\n", 2)
    # Codex says this when it has given up waiting for a held call, and goes back to the model.
    assert not re.search(r"Script running with cell ID \w", agent.model.ledger[-1].body)
