"""Recognises the commands that test or build, whose exit status says whether a thread's work holds."""

import os
import re
from functools import lru_cache

from tower.core import events as ev
from tower.core.text import line
from tower.runtimes.common import shell

_PROGRAMS = (
    "pytest|py.test|unittest|tox|nox|mypy|pyright|jest|vitest|mocha|playwright|tsc|rspec|phpunit|ctest|bats|ninja|make|"
    "xcodebuild"
)
_RUNNERS = (
    "npm|pnpm|yarn|bun|deno|node|cargo|go|mvn|mvnw|gradle|gradlew|dotnet|mix|swift|bazel|cmake|just|task|rake|zig"
)
_GOALS = r"-*(tests?|build|check|typecheck|verify|vet|clippy|nextest|compile|package|spec|ci)([:_.-].*)?"
_LAUNCHER = re.compile(r"uv|poetry|pipenv|pdm|hatch|bundle|run|exec|python[\d.]*|bash|sh|-\S*")
_SCRIPT = re.compile(r"(run[-_])?(tests?|build|check)([-_.].*)?|test_.*\.py")
_WORTH_PARSING = re.compile(f"test|build|check|{_PROGRAMS}|{_RUNNERS}")
MERE_LOOK = re.compile(r"(?:rg|grep|ls|wc|git) [^<>;&|$`()\n]*")
"""The most common of the commands that tell nothing."""
_REDIRECTED = re.compile(r"\d?>&\d|&>")
_HIDES_STATUS = re.compile(r"[|;\n]|(?<!&)&(?!&)")


def events(thread: str, at: float, script: str, cwd: str, exit_code: int | None) -> list[ev.Event]:
    """All that a command which has ended tells: the files that it touched, and its verdict if it is a check."""
    if MERE_LOOK.fullmatch(script):
        return []
    found = shell.file_events(thread, at, script, cwd, not exit_code)
    is_check, has_own_status = _examine(script) if _WORTH_PARSING.search(script) else (False, False)
    return [*found, ev.CheckRan(thread, at, line(script), exit_code if has_own_status else None)] if is_check else found


@lru_cache(maxsize=64)
def _examine(script: str) -> tuple[bool, bool]:
    """Whether it holds a check, and whether its exit status is that of the check."""
    commands = ([word or "" for word in words] for words in shell.commands(script) or ())
    if (check := next(filter(_is_check, commands), None)) is None:
        return False, False
    # In `pytest | tail` or `pytest; echo done` the status is that of the last command.
    rest = _REDIRECTED.sub("", script.strip().rpartition(next(filter(None, reversed(check))))[2])
    return True, not _HIDES_STATUS.search(rest) or bool(re.search(r"pipefail|set -\w*e", script))


def _is_check(words: list[str]) -> bool:
    while len(words) > 1 and _LAUNCHER.fullmatch(words[0]):
        words = words[1:]
    name, operands = os.path.basename(words[0]), [word for word in words[1:] if word != "run"]
    if {"--version", "--help"}.intersection(words):
        return False
    if re.fullmatch(_RUNNERS, name):
        return any(re.fullmatch(_GOALS, word) for word in operands[:2]) and operands[0] not in ("install", "add", "ci")
    if name == "make":
        return not {"clean", "install", "deploy", "help"}.intersection(operands)
    is_script = "/" in words[0] or "." in name
    return bool(re.fullmatch(_PROGRAMS, name) or (is_script and _SCRIPT.fullmatch(name)))
