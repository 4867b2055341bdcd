"""This module reads how a Copilot process was started, which its hooks do not tell."""

from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path

from msgspec import Struct

from tower.runtimes.base import Command
from tower.runtimes.common.settings import is_true
from tower.runtimes.copilot.records import OWN_PROVIDER

_ALLOW_ALL_OPTIONS = ("--allow-all", "--yolo", "--allow-all-tools", "--assisted-approval")
_HEADLESS_OPTIONS = ("-p", "--prompt")


class Launch(Struct, frozen=True):
    """A Launch is what a process's arguments and environment say about its sessions."""

    home: Path
    provider: str | None = None
    is_headless: bool = False
    asks_nobody: bool = True
    """Where the process cannot be read, no prompt is taken for granted."""
    rules: tuple[str, ...] = ()
    """These allow or deny tools, such as `shell(git push)`. Copilot asks about no call that one of them covers."""


def is_headless(arguments: Sequence[str]) -> bool:
    return any(argument.partition("=")[0] in _HEADLESS_OPTIONS for argument in arguments)


def read(process: Command | None, usual_home: Path) -> Launch:
    """This blocks."""
    if process is None or not (arguments := process.arguments()):
        return Launch(usual_home)
    user_home = process.variable("HOME")
    moved = process.variable("COPILOT_HOME")
    home = Path(process.folder() or "/", moved) if moved else Path(user_home, ".copilot") if user_home else usual_home
    has_own_key = bool(process.variable("COPILOT_PROVIDER_BASE_URL"))
    return Launch(
        home,
        (process.variable("COPILOT_PROVIDER_TYPE") or "openai") if has_own_key else OWN_PROVIDER,
        is_headless(arguments),
        any(option in arguments for option in _ALLOW_ALL_OPTIONS) or is_true(process.variable("COPILOT_ALLOW_ALL")),
        (*_values(arguments, "--allow-tool"), *_values(arguments, "--deny-tool")),
    )


def _values(arguments: Sequence[str], option: str) -> list[str]:
    """Returns the values of an option that takes several, in further words or with commas."""
    words: list[str] = []
    for place, argument in enumerate(arguments):
        if argument == option:
            words += takewhile(lambda word: not word.startswith("-"), arguments[place + 1 :])
        elif argument.startswith(f"{option}="):
            words.append(argument.partition("=")[2])
    return [value.strip() for word in words for value in word.split(",")]
