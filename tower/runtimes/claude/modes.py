"""This module finds out how a Claude Code session was started, which its hooks' payloads do not say."""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from tower.core.errors import TowerError
from tower.runtimes.base import Machine
from tower.runtimes.claude import providers, sessions
from tower.runtimes.claude.limits import DEFAULT_STALL_TIMEOUT_S, STALL_VARIABLE
from tower.runtimes.common.hook_file import HookFile
from tower.runtimes.common.settings import is_true


class SessionMode(NamedTuple):
    """A SessionMode holds the facts about a session that decide how its hooks are translated."""

    is_headless: bool = False
    has_transcript: bool = True
    stall_timeout_s: float = DEFAULT_STALL_TIMEOUT_S
    provider: str | None = None
    likely_provider: str | None = None


def probe(home: Path, session_id: str, machine: Machine, client_pid: int | None) -> SessionMode:
    """Reads the session's file, its process and its profile's settings. This must run off the event loop."""
    matches = [session for session in sessions.read(home / "sessions") if session.sessionId == session_id]
    session = matches[-1] if matches else None
    agent = machine.command(session.pid) if session else None
    # The hook's environment, unlike the one that the agent started with, includes the `env` of the settings.
    client = machine.command(client_pid) if client_pid else None
    off_by_flag = agent is not None and "--no-session-persistence" in agent.arguments()
    off_by_variable = client is not None and is_true(client.variable("CLAUDE_CODE_SKIP_PROMPT_HISTORY"))
    return SessionMode(
        is_headless=session is not None and session.is_headless,
        has_transcript=not (off_by_flag or off_by_variable),
        stall_timeout_s=_stall_timeout_s(home),
        provider=providers.of_environment(client.variable) if client else None,
        likely_provider=providers.of_model(client.variable("ANTHROPIC_MODEL")) if client else None,
    )


def _stall_timeout_s(home: Path) -> float:
    with suppress(TowerError):
        milliseconds = str(HookFile(home / "settings.json", {}).get(("env", STALL_VARIABLE)))
        if milliseconds.isdecimal():
            return int(milliseconds) / 1000
    return DEFAULT_STALL_TIMEOUT_S
