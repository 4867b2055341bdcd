"""This module sorts tool calls by what they can change. What is not known to be harmless counts as a shared write.

It reads a command's text. It is no sandbox: a script that pushes, under a name that does not say so, is `shared`.
"""

import os
import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import get_args

from tower.core.events import ToolClass
from tower.runtimes.common import shell

_CLASSES_NARROWEST_FIRST: tuple[ToolClass, ...] = get_args(ToolClass)

_SHARED_FILES = re.compile(
    r"(^|/)(\.git/.*|[^/]*\.lockb?|[^/]*-lock\.(json|ya?ml)|npm-shrinkwrap\.json|go\.sum|[^/]*\.lockfile)$"
)
_EXTERNAL_WORD = re.compile(r"(^|[^a-z])(deploy|publish|push)($|[^a-z])", re.IGNORECASE)
_TASK_RUNNERS = "make just task rake npm pnpm yarn bun mvn gradle gradlew cargo uv poetry hatch flit gem dotnet mix"
_SUBCOMMAND_OPTIONS = {"git": ("-C", "-c", "--git-dir", "--work-tree"), "kubectl": ("-n", "--namespace", "--context")}

_READING_PROGRAMS = frozenset(
    """
    : [ [[ basename bat cat cd cmp column comm cut date df diff dirname du echo egrep exit export false fd fgrep file
    find grep head hexdump id jq less ls md5sum more nl od popd printenv printf ps pushd pwd readlink realpath rev rg
    sed seq set sha1sum sha256sum sleep sort stat tac tail test tr tree true type uname uniq wait wc which whoami
    """.split()  # noqa: SIM905
)
_WRITING_PROGRAMS = frozenset(
    {"apply_patch", "chmod", "cp", "install", "ln", "mkdir", "mv", "patch", "rm", "rmdir", "tee", "touch", "truncate"}
)
_READING_GIT_COMMANDS = frozenset(
    {
        "blame", "cat-file", "describe", "diff", "grep", "log", "ls-files", "ls-tree", "merge-base", "rev-list",
        "rev-parse", "shortlog", "show", "status",
    }
)  # fmt: skip
_QUERY_WORD = re.compile(
    r"^(list|ls|view|status|diff|checks|get|describe|show|logs?|search|watch|version|help|top)($|-)"
)
_CLOUD_CLIENTS = frozenset(
    {
        "aws", "az", "doctl", "fly", "flyctl", "gcloud", "gh", "glab", "heroku", "kubectl", "netlify", "vercel",
        "wrangler",
    }
)  # fmt: skip
_EXTERNAL_PROGRAMS = frozenset({"ansible-playbook", "mail", "scp", "sendmail", "sftp", "ssh", "twine"})
_EXTERNAL_SUBCOMMANDS = {
    "terraform": {"apply", "destroy"}, "tofu": {"apply", "destroy"}, "pulumi": {"up", "destroy"},
    "helm": {"install", "upgrade", "uninstall", "rollback"}, "git": {"push", "send-email"},
}  # fmt: skip
_UPLOAD_OPTION = re.compile(r"^(-[a-zA-Z]*[dFTX]|--(data|form|json|upload-file|request|post-|method))")
_SIDE_EFFECT_OPTIONS = {
    "find": re.compile(r"^-(delete|exec|ok|fprint|fls)"),
    "fd": re.compile(r"^(-[a-zA-Z]*[xX]|--exec)"),
    "sort": re.compile(r"^(-[a-zA-Z]*o|--output)"),
    "git": re.compile(r"^--output"),
}


class Classifier:
    """A Classifier gives each tool call its class, by the user's patterns or else by tower's own."""

    def __init__(self, patterns: Mapping[ToolClass, Sequence[str]]) -> None:
        """A pattern is a tool's name or the first words of a command, with globs."""
        self._patterns = [
            (name, shlex.split(pattern))
            for name in reversed(_CLASSES_NARROWEST_FIRST)
            for pattern in patterns.get(name, ())
        ]

    def classify(self, tool: str, command: str | None, known: ToolClass | None) -> ToolClass | None:
        """`known` is the class of the tool itself. It is None for a call that only waits, which gets no class."""
        if command:
            return self._script(command)
        if known is None:
            return None
        if chosen := self._by_pattern([tool]):
            return chosen
        return "external" if known == "shared" and _EXTERNAL_WORD.search(tool) else known

    def _script(self, script: str) -> ToolClass:
        if (commands := shell.commands(script)) is None:
            return "external" if _EXTERNAL_WORD.search(script) else "shared"
        written = (access.path for access in shell.accesses(script, "/") if access.kind != "read")
        return max([*map(self.of_command, commands), of_files(written)], key=_CLASSES_NARROWEST_FIRST.index)

    def _by_pattern(self, words: Sequence[str | None]) -> ToolClass | None:
        for name, pattern in self._patterns:
            for spelled in (words, [os.path.basename(words[0] or ""), *words[1:]]):
                if len(spelled) >= len(pattern) and all(map(fnmatchcase, (word or "" for word in spelled), pattern)):
                    return name
        return None

    def of_command(self, words: list[str | None]) -> ToolClass:
        """Returns the class of one simple command, as `shell.commands` gives it."""
        if words == [">"]:
            return "write"
        return self._by_pattern(words) or _default_class(
            os.path.basename(words[0] or ""), [word or "" for word in words[1:]]
        )


def of_files(paths: Iterable[str]) -> ToolClass:
    """Returns the class of a call that writes these files."""
    found: list[ToolClass] = ["shared" if _SHARED_FILES.search(path) else "write" for path in paths]
    return max(found, key=_CLASSES_NARROWEST_FIRST.index, default="read")


def _default_class(name: str, arguments: list[str]) -> ToolClass:
    operands = [word or "" for word in shell.split(list(arguments), _SUBCOMMAND_OPTIONS.get(name, ()))[1]]
    if _is_external(name, arguments, operands):
        return "external"
    if name in _SIDE_EFFECT_OPTIONS and any(map(_SIDE_EFFECT_OPTIONS[name].match, arguments)):
        return "shared"
    if name in _READING_PROGRAMS or (name == "git" and operands[:1] and operands[0] in _READING_GIT_COMMANDS):
        return "write" if name == "sed" and shell.edits_in_place(arguments) else "read"
    return "write" if name in _WRITING_PROGRAMS else "shared"


def _is_cloud_query(arguments: list[str], operands: list[str]) -> bool:
    if {"--help", "--version"}.intersection(arguments) or any(map(_QUERY_WORD.match, operands[:3])):
        return True
    sends_data = any(re.match(r"-[XfF]|--(method|.*field|input)", argument) for argument in arguments)
    return operands[:1] == ["api"] and not sends_data


def _is_external(name: str, arguments: list[str], operands: list[str]) -> bool:
    if name in _EXTERNAL_PROGRAMS or _EXTERNAL_WORD.search(name):
        return True
    if name in _EXTERNAL_SUBCOMMANDS:
        return bool(_EXTERNAL_SUBCOMMANDS[name].intersection(operands[:1]))
    if name in _CLOUD_CLIENTS:
        return not _is_cloud_query(arguments, operands)
    if name in ("curl", "wget"):
        return any(map(_UPLOAD_OPTION.match, arguments))
    if name == "rsync":
        return bool(operands) and ":" in operands[-1]
    if name in _READING_PROGRAMS or name in _WRITING_PROGRAMS:
        return False
    # This catches `npm run deploy`, `docker push` and `python scripts/publish.py`, but not `pytest test_deploy.py`.
    named = operands[:3] if name in _TASK_RUNNERS.split() else operands[:2]
    return any(_EXTERNAL_WORD.match(os.path.basename(operand)) for operand in named)
