"""The Claude Agent SDK runs Claude Code, so a program on it needs no adapter."""

import json
import sys

import pytest

from tests.live.agents import Claude
from tests.live.frameworks.swarms import PROGRAMS, require
from tests.live.model import TOKENS
from tests.live.scripts import Ticking, fan_out, steps
from tests.support.home import until


class ClaudeAgentSDK(Claude):
    """A ClaudeAgentSDK is a program that starts the Claude Code which the SDK bundles."""

    def __init__(self, home):
        require("claude_agent_sdk")
        super().__init__(home)
        self.options = {}

    def headless(self, prompt):
        return [sys.executable, PROGRAMS / "with_claude_agent_sdk.py", prompt, json.dumps(self.options)]


@pytest.fixture
def agent(home):
    running = ClaudeAgentSDK(home)
    yield running
    running.model.close()


def until_tokens_match(home, model):
    served = {id: TOKENS * len(model.requests(name)) for name, id in model.ids.items()}
    until(lambda: {thread["id"]: sum(thread["tokens"].values()) for thread in home.ls()["threads"]} == served, home.ls)


def test_with_default_options_a_child_is_paused_and_killed_while_its_sibling_finishes(agent, home):
    model, ticking = agent.model, Ticking(agent.model)
    model.scripts = {"root": fan_out("child", "sibling"), "child": ticking, "sibling": ticking}
    home.tower("attach", "claude", "--yes")
    program = agent.launch()
    child = agent.id("child")

    home.tower("pause", child)
    assert home.until_state(child, "paused")["parent"] == agent.id("root")
    before = len(model.requests("child"))
    ticking.outlast("sibling")
    home.tower("kill", child, "--yes")
    ticking.over.set()

    assert program.wait(60) == 0
    assert (len(model.requests("child")), model.finished) == (before, {"root", "sibling"})
    until_tokens_match(home, model)


@pytest.mark.matrix_only
@pytest.mark.parametrize(("sources", "held"), [(["user"], True), (["project"], False), ([], False)])
def test_a_program_is_always_seen_but_is_throttled_only_if_it_loads_the_users_settings(agent, home, sources, held):
    model, children = agent.model, ["a", "b", "c"]
    model.scripts = {"root": fan_out(*children)} | dict.fromkeys(children, steps(1))
    model.linger, model.crowd = 0.7, 1
    agent.options = {"setting_sources": sources}
    home.tower("attach", "claude", "--yes")
    home.tower("throttle", "all", "1")

    assert agent.launch().wait(60) == 0

    assert (model.peak(model.ids) == 1) == held
    until_tokens_match(home, model)
