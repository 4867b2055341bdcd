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
    for item in items:
        if item.path.is_relative_to(Path(__file__).parent):
            item.add_marker("live")
            if item.path.name.startswith("test_ssh"):
                item.add_marker("ssh")
            if _repeats_a_ci_case(item):
                item.add_marker("matrix_only")


def _repeats_a_ci_case(item):
    if not item.get_closest_marker("shared_gate"):
        return False
    name = item.callspec.params["agent"]
    # The run without the order only shows that the test can fail, and one runtime is enough for that.
    if item.callspec.params.get("ordered") is False:
        return name != CI_HOOK_AGENT
    # A variant such as CodexInServer is not in ALL. It is a runtime's own case, and so stays in the CI set.
    return name in ALL and name not in (CI_HOOK_AGENT, CI_PLUGIN_AGENT)


@pytest.fixture
def agent(request, home):
    """Sets up the agent whose class `on` names, with a scripted model of its own."""
    running = getattr(agents, request.param)(home)
    yield running
    print([request.agent for request in running.model.ledger])
    running.model.close()
