"""This swarm is a deep agent. Its sub-agents are the default one, and a lead that is a deep agent too.

With HAND_BUILT set, it is a graph of two nodes instead, which has a tool that runs the same graph.
"""

import os
import subprocess

from common import MAX_ATTEMPTS, MAX_STEPS, MODEL, PROMPT, TRANSCRIPT, main, shell
from langchain_core.tools import StructuredTool
from langchain_openai import ChatOpenAI

from tower.sdk.langgraph import instrument

instrument(transcript=TRANSCRIPT)

model = ChatOpenAI(model=MODEL, use_responses_api=False, stream_usage=True, max_retries=0)


def blocking_shell(command: str) -> str:
    """Runs a command."""
    return subprocess.run(command, shell=True, capture_output=True, text=True).stdout


shell_tool = StructuredTool.from_function(blocking_shell, shell, name="shell")


def deep_agent():
    from deepagents import create_deep_agent

    lead = {"name": "lead", "description": "Leads.", "runnable": create_deep_agent(model, [shell_tool])}
    return create_deep_agent(model, [shell_tool], subagents=[lead], name="worker")


def hand_built_graph():
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.prebuilt import ToolNode, tools_condition

    tools = [shell_tool, StructuredTool.from_function(run_sync, run, name="delegate", description="Starts a child.")]
    retrying = model.bind_tools(tools).with_retry(stop_after_attempt=MAX_ATTEMPTS, exponential_jitter_params={"max": 1})
    builder = StateGraph(MessagesState)
    builder.add_node("think", (lambda state: state["messages"]) | retrying | (lambda reply: {"messages": [reply]}))
    builder.add_node("tools", ToolNode(tools))
    builder.add_edge(START, "think")
    builder.add_conditional_edges("think", tools_condition)
    builder.add_edge("tools", "think")
    return builder.compile(name="worker").with_config(recursion_limit=MAX_STEPS)


async def run(input: str = PROMPT):
    return (await graph.ainvoke({"messages": [("user", input)]}))["messages"][-1].text


async def stream():
    chunks = graph.astream({"messages": [("user", PROMPT)]}, stream_mode="messages")
    return "".join([chunk.text async for chunk, _ in chunks if chunk.type == "AIMessageChunk"])


def run_sync(input: str = PROMPT):
    return graph.invoke({"messages": [("user", input)]})["messages"][-1].text


graph = hand_built_graph() if "HAND_BUILT" in os.environ else deep_agent()
main(run, stream, run_sync)
