"""This module recognises checks: the commands that test or build, and so show whether a thread's work is sound."""

import os
import re
from functools import lru_cache

from tower.core import events as ev
from tower.core.text import line
from tower.runtimes.common import shell

_CHECK_PROGRAMS = (
    "pytest|py.test|unittest|tox|nox|mypy|pyright|jest|vitest|mocha|playwright|tsc|rspec|phpunit|ctest|bats|ninja|make|"
    "xcodebuild"
)
_TASK_RUNNERS = (
    "npm|pnpm|yarn|bun|deno|node|cargo|go|mvn|mvnw|gradle|gradlew|dotnet|mix|swift|bazel|cmake|just|task|rake|zig"
)
_CHECK_TASKS = r"-*(tests?|build|check|typecheck|verify|vet|clippy|nextest|compile|package|spec|ci)([:_.-].*)?"
_LAUNCHER = re.compile(r"uv|poetry|pipenv|pdm|hatch|bundle|run|exec|python[\d.]*|bash|sh|-\S*")
_CHECK_SCRIPT = re.compile(r"(run[-_])?(tests?|build|check)([-_.].*)?|test_.*\.py")
_WORTH_PARSING = re.compile(f"test|build|check|{_CHECK_PROGRAMS}|{_TASK_RUNNERS}")
UNEVENTFUL_COMMAND = re.compile(r"(?:rg|grep|ls|wc|git) [^<>;&|$`()\n]*")
"""This matches the most common commands that neither write a file nor run a check, so that they need no parsing."""
_REDIRECTED = re.compile(r"\d?>&\d|&>")
_HIDES_STATUS = re.compile(r"[|;\n]|(?<!&)&(?!&)")


def events(thread: str, at: float, script: str, cwd: str, exit_code: int | None) -> list[ev.Event]:
    """Returns the events of a command that has ended: the files that it touched, and its result if it is a check."""
    may_touch_files, check, has_own_status = _outline(script)
    found = shell.file_events(thread, at, script, cwd, not exit_code) if may_touch_files else []
    if check:
        found.append(ev.CheckRan(thread, at, check, exit_code if has_own_status else None))
    return found


@lru_cache(maxsize=64)
def _outline(script: str) -> tuple[bool, str, bool]:
    """Says whether a script may touch files, gives it as one line if it is a check, and says if its status counts."""
    if UNEVENTFUL_COMMAND.fullmatch(script):
        return False, "", False
    is_check, has_own_status = _examine(script) if _WORTH_PARSING.search(script) else (False, False)
    return shell.may_touch_files(script), line(script) if is_check else "", has_own_status


def _examine(script: str) -> tuple[bool, bool]:
    """Says whether a script holds a check, and whether the script's exit status is that of the check."""
    commands = ([word or "" for word in words] for words in shell.commands(script) or ())
    check = next(filter(_is_check, commands), None)
    if check is None:
        return False, False
    # In `pytest | tail` or `pytest; echo done` the status is that of the last command.
    last_word = next(word for word in reversed(check) if word)
    rest = _REDIRECTED.sub("", script.strip().rpartition(last_word)[2])
    return True, not _HIDES_STATUS.search(rest) or bool(re.search(r"pipefail|set -\w*e", script))


def _is_check(words: list[str]) -> bool:
    while len(words) > 1 and _LAUNCHER.fullmatch(words[0]):
        words = words[1:]
    name = os.path.basename(words[0])
    operands = [word for word in words[1:] if word != "run"]
    if {"--version", "--help"}.intersection(words):
        return False
    if re.fullmatch(_TASK_RUNNERS, name):
        return any(re.fullmatch(_CHECK_TASKS, word) for word in operands[:2]) and operands[0] not in (
            "install",
            "add",
            "ci",
        )
    if name == "make":
        return not {"clean", "install", "deploy", "help"}.intersection(operands)
    is_script = "/" in words[0] or "." in name
    return bool(re.fullmatch(_CHECK_PROGRAMS, name) or (is_script and _CHECK_SCRIPT.fullmatch(name)))
