"""This swarm is built on the OpenAI Agents SDK. Its agent has itself as a tool, and can hand off to another.

By default it names its model, which then speaks the Responses protocol. With CHAT_MODEL set, it has a model object,
and tracing is on but goes nowhere.
"""

import os

import agents
from agents import Agent, ModelRetrySettings, ModelSettings, function_tool, handoff, retry_policies
from common import MAX_ATTEMPTS, MAX_STEPS, MODE, MODEL, PROMPT, TRANSCRIPT, main, shell
from openai import AsyncOpenAI

from tower.sdk.openai_agents import TowerRunner

Runner = TowerRunner(transcript=TRANSCRIPT)

agents.set_trace_processors([])
agents.set_tracing_disabled("CHAT_MODEL" not in os.environ)
client = AsyncOpenAI(max_retries=0)
agents.set_default_openai_client(client, use_for_tracing=False)
model = agents.OpenAIChatCompletionsModel(MODEL, client) if "CHAT_MODEL" in os.environ else MODEL
retry = ModelRetrySettings(max_retries=MAX_ATTEMPTS, policy=retry_policies.http_status([429]))
settings = ModelSettings(retry=retry, include_usage=True)

expert = Agent("expert", model=model, model_settings=settings, tools=[function_tool(shell)])
agent = Agent("worker", model=model, model_settings=settings, tools=[function_tool(shell)], handoffs=[handoff(expert)])
on_stream = (lambda event: None) if MODE == "stream" else None
agent.tools.append(agent.as_tool("delegate", "Starts a child.", max_turns=MAX_STEPS, on_stream=on_stream))


async def run():
    return (await Runner.run(agent, PROMPT, max_turns=MAX_STEPS)).final_output


async def stream():
    result = Runner.run_streamed(agent, PROMPT, max_turns=MAX_STEPS)
    async for _ in result.stream_events():
        pass
    return result.final_output


main(run, stream, lambda: Runner.run_sync(agent, PROMPT, max_turns=MAX_STEPS).final_output)
