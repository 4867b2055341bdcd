"""This swarm is one Pydantic AI agent, which delegates to further runs of itself."""

from common import MAX_ATTEMPTS, MODE, MODEL, PROMPT, TRANSCRIPT, main, shell
from openai import AsyncOpenAI
from pydantic_ai import Agent, UsageLimits
from pydantic_ai.capabilities import RetryOnModelErrors
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from tower.sdk.pydantic_ai import TowerCapability

UNLIMITED = UsageLimits(request_limit=None)
model = OpenAIChatModel(MODEL, provider=OpenAIProvider(openai_client=AsyncOpenAI(max_retries=0)))
capabilities = [TowerCapability(transcript=TRANSCRIPT), RetryOnModelErrors(max_attempts=MAX_ATTEMPTS)]
agent = Agent(model, name="worker", tools=[shell], capabilities=capabilities)


@agent.tool_plain
async def delegate(input: str) -> str:
    return await (stream(input) if MODE == "stream" else run(input))


async def run(prompt=PROMPT):
    return (await agent.run(prompt, usage_limits=UNLIMITED)).output


async def stream(prompt=PROMPT):
    async with agent.run_stream(prompt, usage_limits=UNLIMITED) as result:
        return "".join([text async for text in result.stream_text(delta=True)])


main(run, stream, lambda: agent.run_sync(PROMPT, usage_limits=UNLIMITED).output)
