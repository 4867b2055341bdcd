"""The live tests get their agent here, and are divided into the CI set and the rest of the matrix."""

from pathlib import Path

import pytest

from tests.live import agents
from tests.live.scripts import ALL

CI_HOOK_AGENT = "Claude"
CI_PLUGIN_AGENT = "Dsh"
"""CI runs the shared gate's cases on one runtime that tower reaches by hooks, and on one that loads a plugin.

Codex meets the main cases through its variants, and dsh starts faster than either OpenCode.
"""


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    live = [item for item in items if item.path.is_relative_to(Path(__file__).parent)]
    on_opencode_2 = {item.function for item in live if _parameters(item).get("agent") == "OpenCode2"}
    for item in live:
        item.add_marker("live")
        if item.path.name.startswith("test_ssh"):
            item.add_marker("ssh")
        if _repeats_a_ci_case(item, on_opencode_2):
            item.add_marker("matrix_only")


def _parameters(item):
    return item.callspec.params if hasattr(item, "callspec") else {}


def _repeats_a_ci_case(item, on_opencode_2):
    name = _parameters(item).get("agent")
    # The run without the order only shows that the test can fail, which no change to tower can alter.
    if _parameters(item).get("ordered") is False:
        return True
    # OpenCode 1 is the slowest to start, and shares most of its plugin with version 2.
    if name == "OpenCode" and item.function in on_opencode_2:
        return True
    # Each of Copilot's steps costs three hook processes, so CI has only the few tests in its own file.
    if name == "Copilot":
        return item.path.name != "test_copilot.py"
    # A variant such as CodexInServer is not in ALL. It is a runtime's own case, and so stays in the CI set.
    is_shared = item.get_closest_marker("shared_gate") is not None
    return is_shared and name in ALL and name not in (CI_HOOK_AGENT, CI_PLUGIN_AGENT)


@pytest.fixture
def agent(request, home):
    """Sets up the agent whose class `on` names, with a scripted model of its own."""
    running = getattr(agents, request.param)(home)
    yield running
    print([request.agent for request in running.model.ledger])
    running.model.close()
