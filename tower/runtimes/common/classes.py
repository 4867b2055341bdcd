"""Sorts tool calls by how far they reach. What is not known to be harmless counts as a shared write.

This reads a command's text. It is no sandbox: a script that pushes, under a name that does not say so, is `shared`.
"""

import os
import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import get_args

from tower.core.events import ToolClass
from tower.runtimes.common import shell

_REACH: tuple[ToolClass, ...] = get_args(ToolClass)

_SHARED_FILES = re.compile(
    r"(^|/)(\.git/.*|[^/]*\.lockb?|[^/]*-lock\.(json|ya?ml)|npm-shrinkwrap\.json|go\.sum|[^/]*\.lockfile)$"
)
_OUTWARD = re.compile(r"(^|[^a-z])(deploy|publish|push)($|[^a-z])", re.IGNORECASE)
_RUNNERS = "make just task rake npm pnpm yarn bun mvn gradle gradlew cargo uv poetry hatch flit gem dotnet mix"
_SUBCOMMAND_OPTIONS = {"git": ("-C", "-c", "--git-dir", "--work-tree"), "kubectl": ("-n", "--namespace", "--context")}

_READS = frozenset(
    """
    : [ [[ basename bat cat cd cmp column comm cut date df diff dirname du echo egrep exit export false fd fgrep file
    find grep head hexdump id jq less ls md5sum more nl od popd printenv printf ps pushd pwd readlink realpath rev rg
    sed seq set sha1sum sha256sum sleep sort stat tac tail test tr tree true type uname uniq wait wc which whoami
    """.split()  # noqa: SIM905
)
_WRITES = frozenset("chmod cp install ln mkdir mv patch rm rmdir tee touch truncate apply_patch".split())  # noqa: SIM905
_GIT_READS = frozenset(
    "blame cat-file describe diff grep log ls-files ls-tree merge-base rev-list rev-parse shortlog show status".split()  # noqa: SIM905
)
_LOOKS = re.compile(r"^(list|ls|view|status|diff|checks|get|describe|show|logs?|search|watch|version|help|top)($|-)")
_REMOTE = frozenset("aws az doctl fly flyctl gcloud gh glab heroku kubectl netlify vercel wrangler".split())  # noqa: SIM905
_ALWAYS_OUTWARD = frozenset({"ansible-playbook", "mail", "scp", "sendmail", "sftp", "ssh", "twine"})
_CHANGES = {
    "terraform": {"apply", "destroy"}, "tofu": {"apply", "destroy"}, "pulumi": {"up", "destroy"},
    "helm": {"install", "upgrade", "uninstall", "rollback"}, "git": {"push", "send-email"},
}  # fmt: skip
_SENDS = re.compile(r"^(-[a-zA-Z]*[dFTX]|--(data|form|json|upload-file|request|post-|method))")
_DOES_MORE = {
    "find": re.compile(r"^-(delete|exec|ok|fprint|fls)"),
    "fd": re.compile(r"^(-[a-zA-Z]*[xX]|--exec)"),
    "sort": re.compile(r"^(-[a-zA-Z]*o|--output)"),
    "git": re.compile(r"^--output"),
}


class Classifier:
    def __init__(self, rules: Mapping[ToolClass, Sequence[str]]) -> None:
        """A rule is a tool's name or the first words of a command, with globs. The user's come before tower's own."""
        self._rules = [(name, shlex.split(rule)) for name in reversed(_REACH) for rule in rules.get(name, ())]

    def classify(self, tool: str, command: str | None, known: ToolClass | None) -> ToolClass | None:
        """`known` is what the runtime says of the tool itself."""
        if command:
            return self._script(command)
        outward = known == "shared" and _OUTWARD.search(tool)
        return known and (self._by_rule([tool]) or ("external" if outward else known))

    def _script(self, script: str) -> ToolClass:
        if (commands := shell.commands(script)) is None:
            return "external" if _OUTWARD.search(script) else "shared"
        written = (access.path for access in shell.accesses(script, "/") if access.kind != "read")
        return max([*map(self._command, commands), of_files(written)], key=_REACH.index)

    def _by_rule(self, words: Sequence[str | None]) -> ToolClass | None:
        for name, pattern in self._rules:
            for spelled in (words, [os.path.basename(words[0] or ""), *words[1:]]):
                if len(spelled) >= len(pattern) and all(map(fnmatchcase, (word or "" for word in spelled), pattern)):
                    return name
        return None

    def _command(self, words: list[str | None]) -> ToolClass:
        if words == [">"]:
            return "write"
        return self._by_rule(words) or _built_in(os.path.basename(words[0] or ""), [word or "" for word in words[1:]])


def of_files(paths: Iterable[str]) -> ToolClass:
    """Of a call that writes these."""
    found: list[ToolClass] = ["shared" if _SHARED_FILES.search(path) else "write" for path in paths]
    return max(found, key=_REACH.index, default="read")


def _built_in(name: str, arguments: list[str]) -> ToolClass:
    operands = [word or "" for word in shell.split(list(arguments), _SUBCOMMAND_OPTIONS.get(name, ()))[1]]
    if _goes_out(name, arguments, operands):
        return "external"
    if name in _DOES_MORE and any(map(_DOES_MORE[name].match, arguments)):
        return "shared"
    if name in _READS or (name == "git" and operands[:1] and operands[0] in _GIT_READS):
        return "write" if name == "sed" and shell.edits_in_place(arguments) else "read"
    return "write" if name in _WRITES else "shared"


def _goes_out(name: str, arguments: list[str], operands: list[str]) -> bool:
    if name in _ALWAYS_OUTWARD or _OUTWARD.search(name):
        return True
    if name in _CHANGES:
        return bool(_CHANGES[name].intersection(operands[:1]))
    if name in _REMOTE:
        is_query = operands[:1] == ["api"] and not any(
            re.match(r"-[XfF]|--(method|.*field|input)", a) for a in arguments
        )
        return not (is_query or any(map(_LOOKS.match, operands[:3])) or {"--help", "--version"}.intersection(arguments))
    if name in ("curl", "wget"):
        return any(map(_SENDS.match, arguments))
    if name == "rsync":
        return bool(operands) and ":" in operands[-1]
    if name in _READS or name in _WRITES:
        return False
    # As in `npm run deploy`, `docker push` or `python scripts/publish.py`, but not `pytest tests/test_deploy.py`.
    named = operands[:3] if name in _RUNNERS.split() else operands[:2]
    return any(_OUTWARD.match(os.path.basename(operand)) for operand in named)
