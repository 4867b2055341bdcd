"""These tests run each framework in this process, on what is particular to it."""

import asyncio
import json
import os
import sys
from pathlib import Path

import pytest

from tests.live import mcp_server
from tests.live.model import USAGE, Raw, Shell, marker
from tests.support.home import until
from tower import sdk

pytestmark = pytest.mark.matrix_only
MODEL = "gpt-4.1"


def on(name):
    return pytest.mark.parametrize("swarm", [name], indirect=True)


@pytest.fixture
def model(swarm, home, monkeypatch):
    """Moves this process into the scratch home, where one request may be in flight, and returns the scripted model."""
    for name, value in home.env.items():
        monkeypatch.setenv(name, value)
    for name in [name for name in os.environ if name.startswith(("LANGCHAIN_", "LOGFIRE_", "OTEL_"))]:
        monkeypatch.delenv(name)
    monkeypatch.chdir(home.project)
    home.tower("throttle", "all", "1")
    return swarm.model


def soon(awaitable):
    """A slot that is never given up makes the test fail, and not hang."""
    return asyncio.wait_for(awaitable, 60)


def states(swarm):
    return {name: thread["state"] for name, thread in swarm.threads().items()}


async def kill(home, thread):
    """Kills a thread of this process, and returns once the process has heard of it."""
    await asyncio.to_thread(home.start, "tower", "kill", thread.id, "--yes", "--reason", "Wrong way.")
    await asyncio.to_thread(until, lambda: thread.killed, "the kill")


async def expect_killed(reading):
    """Runs a stream's reader as a task, which must get the operator's reason and must not be left cancelled."""
    reader = asyncio.ensure_future(reading)
    with pytest.raises(sdk.Killed, match="Wrong way"):
        await soon(reader)
    assert reader.cancelling() == 0


@on("PydanticAI")
async def test_pydantic_ai_gives_up_the_slot_when_a_stream_has_been_read(swarm, model):
    from pydantic_ai import Agent

    from tower.sdk.pydantic_ai import TowerCapability

    agent = Agent(f"openai-chat:{MODEL}", capabilities=[TowerCapability()])

    async with agent.run_stream(marker("first")) as result:
        await result.get_output()
        await soon(agent.run(marker("second")))

    assert model.finished == {"first", "second"}


@on("PydanticAI")
@pytest.mark.parametrize("debounce", [None, 0.01])
@pytest.mark.parametrize("reader_is_busy", [True, False])
async def test_pydantic_ai_raises_killed_in_the_reader_of_a_stream(swarm, model, home, reader_is_busy, debounce):
    from pydantic_ai import Agent
    from pydantic_ai.models.function import FunctionModel

    from tower.sdk.pydantic_ai import TowerCapability

    async def stalling_reply(messages, info):
        yield "The first words"
        await asyncio.Event().wait()

    agent = Agent(FunctionModel(stream_function=stalling_reply), capabilities=[TowerCapability()])
    killing = []

    async def read():
        async with agent.run_stream("Begin.") as result:
            async for _ in result.stream_text(delta=True, debounce_by=debounce):
                killing.append(asyncio.ensure_future(kill(home, sdk.current())))
                if reader_is_busy:
                    await asyncio.shield(killing[0])

    await expect_killed(read())

    await killing[0]
    # The throttle has one slot, so this request shows that the stream has given it up.
    await soon(Agent(f"openai-chat:{MODEL}", capabilities=[TowerCapability()]).run(marker("next")))
    assert model.finished == {"next"}


@on("PydanticAI")
async def test_pydantic_ai_lends_the_slot_of_a_stream_to_a_run_in_its_reader_or_its_model(swarm, model):
    from pydantic_ai import Agent
    from pydantic_ai.models.function import FunctionModel

    from tower.sdk.pydantic_ai import TowerCapability

    inner = Agent(f"openai-chat:{MODEL}", capabilities=[TowerCapability()])

    async def reply(messages, info):
        yield "The first words"
        yield (await inner.run(marker("in-model"))).output

    async def read():
        outer = Agent(FunctionModel(stream_function=reply), capabilities=[TowerCapability()])
        async with outer.run_stream("Begin.") as result:
            await inner.run(marker("in-reader"))
            await result.get_output()

    await soon(read())

    assert model.finished == {"in-model", "in-reader"}


@on("PydanticAI")
async def test_pydantic_ai_counts_a_run_once_that_has_the_capability_twice(swarm, model, home):
    from pydantic_ai import Agent

    from tower.sdk.pydantic_ai import TowerCapability

    agent = Agent(f"openai-chat:{MODEL}", capabilities=[TowerCapability()])

    await soon(agent.run(marker("root"), capabilities=[TowerCapability()]))

    until(lambda: [thread["tokens"] for thread in home.ls()["threads"]] == [USAGE], home.ls)


@on("PydanticAI")
async def test_a_tool_can_name_the_files_that_it_writes(swarm, model, home):
    from pydantic_ai import Agent

    from tower.sdk.pydantic_ai import TowerCapability

    def save(path: str) -> None:
        with sdk.tool("write", writes=[path]):
            Path(path).write_text("saved\n")

    model.scripts = {"root": lambda: iter([[Raw("save", {"path": "notes.md"})]])}
    home.tower("tools", "all", "shared", "1")

    await soon(Agent(f"openai-chat:{MODEL}", tools=[save], capabilities=[TowerCapability()]).run(marker("root")))

    until(lambda: swarm.threads()["root"]["files_written"] == [str(home.project / "notes.md")], home.ls)


@on("OpenAIAgents")
@pytest.mark.parametrize("name", [None, "gpt-5.5"])
async def test_openai_agents_sends_the_same_request_as_without_tower(swarm, model, name):
    from agents import Agent, Runner

    from tower.sdk.openai_agents import TowerRunner

    agent = Agent("worker", model=name)

    await Runner.run(agent, marker("root"))
    result = await soon(TowerRunner().run(agent, marker("root")))

    assert model.ledger[0].body == model.ledger[1].body
    assert result.last_agent is agent


@on("OpenAIAgents")
async def test_openai_agents_raises_killed_in_the_busy_reader_of_a_stream(swarm, model, home):
    from agents import Agent, function_tool

    from tower.sdk.openai_agents import TowerRunner

    threads = asyncio.Queue()

    @function_tool
    async def wait() -> None:
        threads.put_nowait(sdk.current())
        await asyncio.Event().wait()

    async def read():
        result = TowerRunner().run_streamed(Agent("worker", model=MODEL, tools=[wait]), marker("root"))
        events = result.stream_events()
        await anext(events)
        await kill(home, await threads.get())
        async for _ in events:
            pass

    model.scripts = {"root": lambda: iter([[Raw("wait", {})]])}

    await expect_killed(read())
    assert len(model.ledger) == 1


@on("OpenAIAgents")
async def test_openai_agents_still_asks_for_approval_and_resumes(swarm, model):
    from agents import Agent, function_tool

    from tower.sdk.openai_agents import TowerRunner

    async def is_large(context, arguments, call):
        return arguments["amount"] == 1000

    paid = []

    @function_tool(needs_approval=is_large)
    def pay(amount: int) -> None:
        paid.append((amount, sdk.current().name))

    # The policy does not see that this text will become 1000, and the SDK asks because it would change.
    model.scripts = {"root": lambda: iter([[Raw("pay", {"amount": "1000"})]])}
    agent, runner = Agent("worker", model=MODEL, tools=[pay]), TowerRunner()

    stopped = await soon(runner.run(agent, marker("root")))
    assert (len(stopped.interruptions), paid) == (1, [])
    state = stopped.to_state()
    state.approve(stopped.interruptions[0])

    assert (await soon(runner.run(agent, state))).final_output == "root is finished"
    assert paid == [(1000, "worker")]


@on("OpenAIAgents")
async def test_openai_agents_sees_mcp_tools_and_a_child_with_its_own_config(swarm, model, home):
    from agents import Agent, RunConfig
    from agents.mcp import MCPServerStdio

    from tower.sdk.openai_agents import TowerRunner

    model.scripts = {
        "root": lambda: iter([[Raw("delegate", {"input": marker("child")})]]),
        "child": lambda: iter([[Raw("touch", {"name": "made"})]]),
    }
    command = {"command": sys.executable, "args": [mcp_server.__file__, str(home.project)]}
    async with MCPServerStdio(command, client_session_timeout_seconds=60) as server:
        child = Agent("child", model=MODEL, mcp_servers=[server])
        root = Agent("root", model=MODEL, tools=[child.as_tool("delegate", "Delegates.", run_config=RunConfig())])

        await soon(TowerRunner().run(root, marker("root")))

    until(lambda: states(swarm) == {"root": "done", "child": "done"}, home.ls)
    listed = swarm.threads()["child"]
    assert listed["tokens"] == {kind: 2 * count for kind, count in USAGE.items()}
    entries = map(json.loads, home.tower("log", listed["id"], "--json").stdout.splitlines())
    assert ["touch" in entry["text"] for entry in entries if entry["kind"] == "call"] == [True]


@pytest.fixture
def chat(model):
    from langchain_openai import ChatOpenAI

    from tower.sdk.langgraph import instrument

    instrument()
    return ChatOpenAI(model=MODEL, use_responses_api=False)


@on("HandBuiltGraph")
async def test_langgraph_obeys_a_kill_in_a_sync_run_inside_a_running_loop(swarm, model, chat, home):
    from langchain.agents import create_agent

    def shell(command: str) -> None:
        """Has its own thread killed."""
        home.tower("kill", sdk.current().id, "--yes")

    model.scripts = {"root": lambda: iter([[Shell("true")]])}

    with pytest.raises(sdk.Killed):
        create_agent(chat, [shell]).invoke({"messages": marker("root")})

    assert len(model.ledger) == 1


@on("HandBuiltGraph")
async def test_langgraph_leaves_the_callers_task_as_it_was_after_a_kill(swarm, model, chat, home):
    from langgraph.graph import START, MessagesState, StateGraph

    async def wait(state):
        await chat.ainvoke(state["messages"])
        await asyncio.to_thread(lambda: home.start("tower", "kill", swarm.ids("root")["root"], "--yes"))
        await asyncio.sleep(60)

    graph = StateGraph(MessagesState).add_node(wait).add_edge(START, "wait").compile()

    with pytest.raises(sdk.Killed):
        await graph.ainvoke({"messages": marker("root")})

    assert (asyncio.current_task().cancelling(), sdk.current()) == (0, None)


@on("HandBuiltGraph")
async def test_langgraph_raises_killed_in_the_busy_reader_of_a_stream(swarm, model, chat, home):
    from langgraph.graph import START, MessagesState, StateGraph

    async def wait(state):
        await chat.ainvoke(state["messages"])
        await asyncio.Event().wait()

    graph = StateGraph(MessagesState).add_node(wait).add_edge(START, "wait").compile()

    async def read():
        async with sdk.thread("reader") as reader:
            chunks = graph.astream({"messages": marker("root")}, stream_mode="messages")
            await anext(chunks)
            (running,) = reader._children
            await kill(home, running)
            async for _ in chunks:
                pass

    await expect_killed(read())


@on("HandBuiltGraph")
@pytest.mark.parametrize("is_async", [True, False])
async def test_langgraph_does_not_retry_a_request_that_was_killed_while_held(swarm, model, chat, home, is_async):
    from langchain_core.runnables import RunnableLambda
    from langgraph.graph import START, MessagesState, StateGraph

    attempts = []

    def pause(state):
        chat.invoke(state["messages"])
        home.tower("pause", swarm.ids("root")["root"])
        return state["messages"]

    def note(messages):
        attempts.append(messages)
        return messages

    def kill_when_held():
        until(lambda: attempts, "the request")
        root = swarm.ids("root")["root"]
        home.until_state(root, "paused")
        home.tower("kill", root, "--yes")

    think = RunnableLambda(pause) | (note | chat).with_retry(wait_exponential_jitter=False)
    graph = StateGraph(MessagesState).add_node("think", think).add_edge(START, "think").compile()
    given = {"messages": marker("root")}
    killing = asyncio.ensure_future(asyncio.to_thread(kill_when_held))

    with pytest.raises(sdk.Killed):
        await soon(graph.ainvoke(given) if is_async else asyncio.to_thread(graph.invoke, given))

    await killing
    assert (len(attempts), len(model.ledger)) == (1, 1)


@on("HandBuiltGraph")
async def test_langgraph_takes_an_interrupt_for_no_failure_and_a_subgraph_for_a_child(swarm, model, chat, home):
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.graph import START, StateGraph
    from langgraph.types import interrupt

    async def ask(state):
        await chat.ainvoke(marker("inner"))
        interrupt("Go on?")

    inner = StateGraph(dict).add_node(ask).add_edge(START, "ask")
    outer = StateGraph(dict).add_node("inner", inner.compile(name="inner")).add_edge(START, "inner")
    graph = outer.compile(InMemorySaver(), name="outer")

    async with sdk.thread("program"):
        await graph.ainvoke({"topic": 1}, {"configurable": {"thread_id": "1"}})

    def tree():
        threads = home.ls()["threads"]
        labels = {thread["id"]: thread["label"] for thread in threads}
        return {thread["label"]: (labels.get(thread["parent"]), thread["state"]) for thread in threads}

    until(lambda: tree().get("program") == (None, "done"), home.ls)
    assert tree() == {"program": (None, "done"), "outer": ("program", "done"), "inner": ("outer", "done")}


@on("HandBuiltGraph")
@pytest.mark.filterwarnings("ignore:Unexpected type for token usage")
async def test_langgraph_sends_a_batch_that_is_larger_than_the_throttle(swarm, model, chat, home):
    from langchain_core.messages import HumanMessage

    async with sdk.thread("program") as thread:
        await soon(chat.agenerate([[HumanMessage(marker(name))] for name in "abc"]))

    assert home.until_state(thread.id, "done")["tokens"] == {kind: 3 * count for kind, count in USAGE.items()}
