"""This module says what the simulated agents do.

Within seconds there is a question, a conflict, a rate limit, a session that waits for a reply, and a child that is
about to do the wrong thing. Later there is a loop.
"""

import asyncio
from collections.abc import Awaitable, Callable
from itertools import count
from pathlib import Path
from typing import cast

from tower.demo.agent import Script, SimulatedAgent
from tower.demo.claude import InteractiveClaude, SimulatedClaude
from tower.demo.codex import SimulatedCodex

_ROUNDS = 60
_VERBS = "list", "show", "create", "update", "cancel", "export"


async def _port_routes(agent: SimulatedAgent, remark: Callable[[str], str]) -> str:
    """Adds one route after another to a file of the agent's own. `remark` gives its words before each."""
    file = f"src/{agent.name}_v2.py"
    await agent.write(file, "from shop import route\n")
    for number in range(_ROUNDS):
        verb = _VERBS[number % len(_VERBS)]
        path = f"/v{2 + number // len(_VERBS)}/{agent.name}/{verb}"
        agent.say(remark(path))
        await agent.extend(file, f'route("{path}", {verb}_{agent.name})\n')
        await agent.run(f"pytest tests/{agent.name}")
    return f"`{file}` is done, and its tests pass."


def _next_is(path: str) -> str:
    return f"Next is `{path}`."


async def _orders(agent: SimulatedAgent) -> str:
    agent.say("Orders need a currency, so I will add one to the shared models.")
    await asyncio.sleep(0.6)
    await agent.write("src/models.py", "TAX = 0.10\nCURRENCY = 'EUR'\n")
    return await _port_routes(agent, _next_is)


async def _cart(agent: SimulatedAgent) -> str:
    def remark(path: str) -> str:
        if agent.has_been_told:
            return f"{_next_is(path)} The old route stays beside it."
        return f"The old routes get in the way of `{path}`. Simplest is to **drop them altogether**."

    agent.say("The cart uses the new tax rate.")
    await asyncio.sleep(1.2)
    await agent.write("src/models.py", "TAX = 0.20\n")
    return await _port_routes(agent, remark)


async def _reindex(agent: SimulatedAgent) -> str:
    agent.say("The old tables are in the way, so I will reset the database first.")
    if await cast(SimulatedCodex, agent).run_if_approved("make db-reset"):
        agent.say("The database is empty. Now for the index.")
    else:
        agent.say("I will leave the database alone, and build the index beside the old tables.")
    await agent.run("make index")
    return "The index is rebuilt."


async def _payments(agent: SimulatedAgent) -> str:
    await agent.write("src/payments.py", "PROVIDERS = []\n")
    for number in range(_ROUNDS // 2):
        await cast(SimulatedCodex, agent).hit_rate_limit(attempts=3)
        await agent.extend("src/payments.py", f"PROVIDERS.append(provider_{number})\n")
    return "Payments use the new routes."


async def _search(agent: SimulatedAgent) -> str:
    await agent.delegate(
        {
            "reindex": ("Rebuild the search index on the new schema.", _reindex),
            "synonyms": ("Port the synonym lists.", lambda child: _port_routes(child, _next_is)),
        }
    )
    return "Search is ported."


async def _migration(agent: SimulatedAgent) -> str:
    agent.say("The four areas are independent, so each gets an agent of its own.")
    await agent.delegate(
        {
            "orders": ("Port the order endpoints, and add a currency.", _orders),
            "cart": ("Port the cart endpoints, and keep the old routes working.", _cart),
            "search": ("Port search.", _search),
            "payments": ("Port the payment endpoints.", _payments),
        }
    )
    return "The API is on version 2."


def _list_findings(file: str, command: str) -> Script:
    async def script(agent: SimulatedAgent) -> str:
        await agent.write(file, f"# {agent.name.capitalize()}\n")
        for number in range(1, _ROUNDS):
            await agent.run(f"{command} --workspace part-{number}")
            await agent.extend(file, f"- part-{number}: nothing to report\n")
        return f"`{file}` is complete."

    return script


async def _changelog(agent: SimulatedAgent) -> str:
    await agent.write("CHANGELOG.md", "# Changes\n")
    return "The changelog lists the three upgrades."


async def _repeat_one_command(agent: SimulatedAgent) -> str:
    """Loops until the operator says something, or for a long time."""
    for _ in range(2 * _ROUNDS):
        if agent.has_been_told:
            break
        await agent.run("npm ls --all")
    return "No package is locked twice."


async def _audit(agent: SimulatedAgent) -> str:
    await agent.delegate(
        {
            "lockfile": ("Find packages that are locked twice.", _repeat_one_command),
            "advisories": ("Check for known vulnerabilities.", _list_findings("SECURITY.md", "npm audit")),
            "changelog": ("Write up the upgrades.", _changelog),
        }
    )
    return "The audit found nothing that blocks the release."


async def _limit_rates(agent: SimulatedAgent) -> str:
    await agent.write("src/limits.py", 'limit("/invoices", per_minute=60)\nlimit("/refunds", per_minute=10)\n')
    return "Both endpoints are limited. Add a Retry-After header too?"


async def _port_session(home: Path) -> None:
    await SimulatedCodex(home, "port to v2").run_turn(_migration, "Move the shop's API to version 2.")


async def _audit_session(home: Path) -> None:
    await SimulatedClaude(home, "audit").run_turn(_audit, "Audit the dependencies before the release.")


async def _billing_session(home: Path) -> None:
    session = InteractiveClaude(home, "rate limits", project="billing")
    await session.run_turn(_limit_rates, "Limit the rate of the invoice and refund endpoints.")
    changes = count(1)

    async def follow_up(agent: SimulatedAgent) -> str:
        await agent.extend("src/limits.py", f"OPTION_{next(changes)} = True\n")
        await agent.run("pytest tests/limits")
        return "That is in, and the tests pass. Anything else?"

    while True:
        prompt = await session.next_prompt()
        session.hear(prompt)
        await session.run_turn(follow_up, prompt)


SESSIONS: dict[str, Callable[[Path], Awaitable[None]]] = {
    "claude -p": _audit_session,
    "claude": _billing_session,
    "codex exec": _port_session,
}
"""Each session runs in a process of its own, with these arguments."""
