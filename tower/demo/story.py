"""What the simulated agents do. Within seconds there is a conflict, a question and a rate limit; later, a loop."""

import asyncio
from typing import cast

from tower.demo.claude import ClaudePlayer
from tower.demo.codex import CodexPlayer
from tower.demo.player import Player, Script

_ROUNDS = 60


def _labour(file: str, command: str, rounds: int = _ROUNDS) -> Script:
    async def script(agent: Player) -> str:
        for revision in range(rounds):
            await agent.write(file, f"# {agent.name}, revision {revision}\n")
            await agent.run(command)
        return f"{file} is done, and `{command}` passes."

    return script


def _collide(content: str, after: float) -> Script:
    async def script(agent: Player) -> str:
        await asyncio.sleep(after)
        await agent.write("src/models.py", content)
        return await _labour(f"src/{agent.name}.py", f"pytest tests/{agent.name}")(agent)

    return script


async def _reindex(agent: Player) -> str:
    for _ in range(_ROUNDS // 6):
        await cast(CodexPlayer, agent).ask("make db-reset", seconds=120)
    return "The index is rebuilt."


async def _payments(agent: Player) -> str:
    for _ in range(_ROUNDS // 3):
        await agent.write("src/payments.py", "PROVIDERS = []\n")
        await cast(CodexPlayer, agent).meet_rate_limit(attempts=6)
    return "Payments use the new routes."


async def _search(agent: Player) -> str:
    await agent.delegate(
        {
            "reindex": ("Rebuild the search index on the new schema.", _reindex),
            "synonyms": ("Port the synonym lists.", _labour("src/synonyms.py", "pytest tests/search")),
        }
    )
    return "Search is ported."


async def _migration(agent: Player) -> str:
    await agent.delegate(
        {
            "orders": (
                "Port the order endpoints, and add a currency.",
                _collide("TAX = 0.10\nCURRENCY = 'EUR'\n", 0.6),
            ),
            "cart": ("Port the cart endpoints, and keep the old routes working.", _collide("TAX = 0.20\n", 1.2)),
            "search": ("Port search.", _search),
            "payments": ("Port the payment endpoints.", _payments),
        }
    )
    return "The API is on version 2."


async def _changelog(agent: Player) -> str:
    await agent.write("CHANGELOG.md", "# Changes\n")
    return "The changelog lists the three upgrades."


async def _stuck(agent: Player) -> str:
    for _ in range(2 * _ROUNDS):
        await agent.run("npm ls --all")
    return "No package is locked twice."


async def _audit(agent: Player) -> str:
    await agent.delegate(
        {
            "lockfile": ("Find packages that are locked twice.", _stuck),
            "licences": ("List every licence in use.", _labour("LICENCES.md", "npm query .prod")),
            "advisories": ("Check for known vulnerabilities.", _labour("SECURITY.md", "npm audit")),
            "changelog": ("Write up the upgrades.", _changelog),
        }
    )
    return "The audit found nothing that blocks the release."


CAST: dict[str, tuple[type[Player], Script]] = {"claude": (ClaudePlayer, _audit), "codex": (CodexPlayer, _migration)}
