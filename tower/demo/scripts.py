"""This module says what the simulated agents do.

Within seconds there is a conflict, a question and a rate limit. Later there is a loop.
"""

import asyncio
from typing import cast

from tower.demo.agent import Script, SimulatedAgent
from tower.demo.claude import SimulatedClaude
from tower.demo.codex import SimulatedCodex

_ROUNDS = 60


def _edit_and_check(file: str, command: str, rounds: int = _ROUNDS) -> Script:
    async def script(agent: SimulatedAgent) -> str:
        for revision in range(rounds):
            await agent.write(file, f"# {agent.name}, revision {revision}\n")
            await agent.run(command)
        return f"{file} is done, and `{command}` passes."

    return script


def _write_shared_file(content: str, after: float) -> Script:
    async def script(agent: SimulatedAgent) -> str:
        await asyncio.sleep(after)
        await agent.write("src/models.py", content)
        return await _edit_and_check(f"src/{agent.name}.py", f"pytest tests/{agent.name}")(agent)

    return script


async def _reindex(agent: SimulatedAgent) -> str:
    for _ in range(_ROUNDS // 6):
        await cast(SimulatedCodex, agent).run_after_approval("make db-reset", seconds=120)
    return "The index is rebuilt."


async def _payments(agent: SimulatedAgent) -> str:
    for _ in range(_ROUNDS // 3):
        await agent.write("src/payments.py", "PROVIDERS = []\n")
        await cast(SimulatedCodex, agent).hit_rate_limit(attempts=6)
    return "Payments use the new routes."


async def _search(agent: SimulatedAgent) -> str:
    await agent.delegate(
        {
            "reindex": ("Rebuild the search index on the new schema.", _reindex),
            "synonyms": ("Port the synonym lists.", _edit_and_check("src/synonyms.py", "pytest tests/search")),
        }
    )
    return "Search is ported."


async def _migration(agent: SimulatedAgent) -> str:
    await agent.delegate(
        {
            "orders": (
                "Port the order endpoints, and add a currency.",
                _write_shared_file("TAX = 0.10\nCURRENCY = 'EUR'\n", 0.6),
            ),
            "cart": (
                "Port the cart endpoints, and keep the old routes working.",
                _write_shared_file("TAX = 0.20\n", 1.2),
            ),
            "search": ("Port search.", _search),
            "payments": ("Port the payment endpoints.", _payments),
        }
    )
    return "The API is on version 2."


async def _changelog(agent: SimulatedAgent) -> str:
    await agent.write("CHANGELOG.md", "# Changes\n")
    return "The changelog lists the three upgrades."


async def _repeat_one_command(agent: SimulatedAgent) -> str:
    for _ in range(2 * _ROUNDS):
        await agent.run("npm ls --all")
    return "No package is locked twice."


async def _audit(agent: SimulatedAgent) -> str:
    await agent.delegate(
        {
            "lockfile": ("Find packages that are locked twice.", _repeat_one_command),
            "licences": ("List every licence in use.", _edit_and_check("LICENCES.md", "npm query .prod")),
            "advisories": ("Check for known vulnerabilities.", _edit_and_check("SECURITY.md", "npm audit")),
            "changelog": ("Write up the upgrades.", _changelog),
        }
    )
    return "The audit found nothing that blocks the release."


ROOT_AGENTS: dict[str, tuple[type[SimulatedAgent], Script]] = {
    "claude": (SimulatedClaude, _audit),
    "codex": (SimulatedCodex, _migration),
}
