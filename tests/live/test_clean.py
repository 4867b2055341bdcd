"""A session that has been archived and restored can be resumed by its runtime."""

import pytest

from tests.live.model import marker
from tests.live.scripts import fan_out, on, steps
from tests.support.archiving import agent_files

PROMPT = f"{marker('root')} Once more."


def resume_command(agent, session):
    return {
        "codex": [agent.program, "exec", "resume", session, PROMPT],
        "claude": [*agent.headless(PROMPT), "--resume", session],
        "dsh": [agent.program, "--profile", "headless", "--session-id", session, PROMPT],
        "copilot": [*agent.headless(PROMPT), f"--resume={session}"],
    }[agent.name]


@pytest.mark.shared_gate
@on("Codex", "Claude", "Dsh", "Copilot")
def test_a_runtime_resumes_a_session_once_it_has_been_restored(agent, home):
    agent.model.scripts = {"root": fan_out("child"), "child": steps(1)}
    assert agent.launch().wait(120) == 0
    listed = {thread["id"]: thread["tokens"] for thread in home.ls("--all")["threads"]}
    (session,) = (thread["id"] for thread in home.ls("--all")["threads"] if thread["parent"] is None)
    logs = {name: file for name, file in agent_files(home.path).items() if session in name and ".jsonl" in name}

    assert "Archived 1 swarm" in home.tower("clean", "--older-than", "0s", "--yes").stdout
    assert logs.keys().isdisjoint(agent_files(home.path))
    assert {thread["id"]: thread["tokens"] for thread in home.ls("--all")["threads"]} == listed
    home.tower("restore", session)
    assert logs.items() <= agent_files(home.path).items()

    before = len(agent.model.ledger)
    home.run(*resume_command(agent, session), timeout=120)
    resumed = agent.model.ledger[before].body
    assert (marker("child") in resumed, "Once more." in resumed) == (True, True)
