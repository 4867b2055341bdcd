"""This program runs its prompt through the Claude Agent SDK, and knows nothing of tower.

It is started as `PROGRAM PROMPT OPTIONS`, with the SDK's options as JSON.
"""

import asyncio
import json
import sys

from claude_agent_sdk import ClaudeAgentOptions, query


async def main(prompt, options):
    async for _ in query(prompt=prompt, options=ClaudeAgentOptions(allowed_tools=["Bash", "Agent"], **options)):
        pass


asyncio.run(main(sys.argv[1], json.loads(sys.argv[2])))
