import json
import time

import pytest

from tests.support.logs import Rollout
from tests.support.world import World
from tower.runtimes import registry
from tower.system.processes import LocalMachine


@pytest.mark.parametrize(
    ("reviewers", "is_asked"),
    [([], True), (["user"], True), (["auto_review"], False), (["user", "auto_review"], False)],
)
async def test_only_a_prompt_that_goes_to_a_person_is_a_question(tmp_path, reviewers, is_asked):
    log = Rollout(tmp_path, "t", time.time()).start()
    for reviewer in reviewers:
        log.line("turn_context", approvals_reviewer=reviewer)
    log.event("agent_message", message='"approvals_reviewer":"user" or "approvals_reviewer":"auto_review"')
    codex = registry.load({"HOME": str(tmp_path)})["codex"]
    tree = World().tree
    about = {"hook_event_name": "PermissionRequest", "session_id": "t", "transcript_path": str(log.path)}
    payload = json.dumps(about | {"tool_name": "Bash", "tool_input": {"command": "make"}}).encode()

    await codex.identify_caller(payload, tree, LocalMachine(), None)
    call = codex.translate(payload, tree, 0, time.time())

    assert (call.prompt is not None, call.events) == (is_asked, [])
