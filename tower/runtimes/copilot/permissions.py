"""This module works out whether Copilot will ask its user about a call.

Its permissionRequest hook runs before it looks at its own rules, and so also for the calls that it allows by itself.
To hold one of those would make up a question. So tower holds the hook only for a command or a write that no rule known
to it covers, and leaves any other prompt to Copilot's own dialog. Nothing here allows a call.
"""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tower.runtimes.common import shell
from tower.runtimes.common.classifier import Classifier
from tower.runtimes.common.settings import Settings
from tower.runtimes.copilot.launch import Launch
from tower.runtimes.copilot.log_facts import LogFacts

_RULE = re.compile(r"(\w+)(?:\((.*?)(?::?\*)?\))?")
_CLASSIFIER = Classifier({})


def will_ask(command: str | None, cwd: str, launch: Launch, facts: LogFacts) -> bool:
    """Judges a command, or without one a write. This reads files, so it must run off the event loop."""
    if launch.asks_nobody and facts.asks_nobody is not False:
        return False
    facts.catch_up()
    if facts.asks_nobody:
        return False
    rules = [*_given_rules(launch), *_rules_of([*facts.approvals, *_saved_approvals(launch.home, cwd)])]
    may_write = any(kind == "write" for kind, _ in rules)
    if command is None:
        return not may_write
    covered = [subject.split() for kind, subject in rules if kind == "shell"]
    if [] in covered:
        return False
    for words in shell.commands(command) or [[None]]:
        if words == [">"]:
            if not may_write:
                return True
        elif not (_only_reads(words) or any(words[: len(start)] == start for start in covered)):
            return True
    return False


def _only_reads(words: list[str | None]) -> bool:
    return _CLASSIFIER.of_command(words) == "read"


def _given_rules(launch: Launch) -> Iterator[tuple[str, str]]:
    for rule in launch.rules:
        if found := _RULE.fullmatch(rule):
            yield found[1], found[2] or ""


def _rules_of(approvals: list[Any]) -> Iterator[tuple[str, str]]:
    for approval in approvals:
        match approval:
            case {"kind": "write"}:
                yield "write", ""
            case {"kind": "commands", "commandIdentifiers": list(commands)}:
                yield from (("shell", command) for command in commands if isinstance(command, str) and command)


def _saved_approvals(home: Path, cwd: str) -> Iterator[Any]:
    """Yields the approvals that the user has given for good, in this folder or one above it."""
    for _, locations in Settings.read([home / "permissions-config.json"]).below("locations").tables:
        for folder, saved in locations.items():
            match saved:
                case {"tool_approvals": list(approvals)} if Path(os.path.realpath(cwd)).is_relative_to(folder):
                    yield from approvals
