"""The manual's example for each framework is run as it stands."""

import sys

import pytest

from tests.live.frameworks.swarms import DeepAgents, OpenAIAgents, PydanticAI
from tests.live.model import USAGE, marker
from tests.live.scripts import fan_out
from tests.support.manual import TOP, blocks


def for_example(swarm):
    class Example(swarm):
        """An Example names its model, which then speaks Responses, and has no marker in its own prompt."""

        path = OpenAIAgents.path
        answer = OpenAIAgents.answer

        def identify(self, headers, body):
            prompts = [str(item) for item in body["input"] if item.get("role") == "user"]
            name = marker("child" if marker("child") in prompts[0] else "root")
            return name, name

    return Example


@pytest.mark.matrix_only
@pytest.mark.parametrize(
    ("adapter", "swarm"), [("pydantic_ai", PydanticAI), ("openai_agents", OpenAIAgents), ("langgraph", DeepAgents)]
)
def test_the_example_runs_with_no_daemon_and_is_listed(home, adapter, swarm):
    (example,) = [block for block in blocks("python", TOP / "docs/sdk.md") if f"tower.sdk.{adapter}" in block]
    model = for_example(swarm)(home).model
    model.scripts = {"root": fan_out("child")}

    try:
        printed = home.run(sys.executable, home.write("shop/example.py", example), timeout=120).stdout
    finally:
        model.close()

    assert printed == "root is finished\n"
    lead, child = sorted(home.ls()["threads"], key=lambda thread: thread["parent"] is not None)
    assert (lead["label"], lead["state"], child["state"], child["parent"]) == ("lead", "done", "done", lead["id"])
    assert (child["runtime"], child["tokens"], child["cost_usd"] > 0) == ("sdk", USAGE, True)
