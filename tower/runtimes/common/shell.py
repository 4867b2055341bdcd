"""This module finds the files that a shell command visibly reads and writes. A program's own doings stay unseen."""

import os
import re
import shlex
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import NamedTuple

from tree_sitter import Language, Node, Parser

from tower.core import events as ev
from tower.core.statements import UNKNOWN_FILE
from tower.core.tickets import Touch

_READERS = frozenset({"cat", "head", "tail", "nl", "less", "more", "bat", "sed"})
_WORTH_PARSING = re.compile(r">|\b(?:tee|mv|cp|rm|" + "|".join(sorted(_READERS)) + r")\b")
_WRAPPERS = frozenset({"sudo", "command", "env", "nohup", "time", "exec"})
_LAUNCHERS = _WRAPPERS | {"timeout", "nice", "xargs", "npx", "uvx", "stdbuf", "setsid"}
_PREFIX = re.compile(r"-|\d|\w+=")
_SHELLS = frozenset({"sh", "bash", "zsh", "dash"})
_EXPANDS = re.compile(r"(?<!\\)[*?\[{]|^~")
_REDIRECTIONS: dict[str, Touch] = {
    ">": "replace", "&>": "replace", ">|": "replace", ">>": "edit", "&>>": "edit", "<": "read",
}  # fmt: skip
_MAX_SCRIPT_CHARS = 200_000
_MAX_NESTING = 4


class Access(NamedTuple):
    """An Access is one read or write of a file that shows in a command's text."""

    path: str
    kind: Touch
    by_shell: bool = False
    """The shell opens a redirection before the command runs, so it happens even if the command fails."""
    captured: bool = False
    """What was read goes into a variable or a file, and so may be written back."""
    program: str = ""
    """This is set for `mv` and `cp`, whose writes have an `other_end`."""
    other_end: str = ""
    deletes: bool = False
    node: Node | None = None
    """This is the command or the redirection. An access in a nested script has none."""


def file_events(thread: str, at: float, command: str, cwd: str, succeeded: bool) -> list[ev.Event]:
    return [
        ev.FileRead(thread, at, access.path)
        if access.kind == "read"
        else ev.FileWritten(thread, at, access.path, whole=access.kind == "replace", inferred=True)
        for access in accesses(command, cwd)
        if succeeded or access.by_shell or access.kind == "read"
    ]


def script_of(arguments: list[str]) -> str:
    """Returns the script in `bash -lc SCRIPT`, or else the arguments as one command."""
    if len(arguments) >= 3 and _takes_script(arguments[0], arguments[-2]):
        return arguments[-1]
    return shlex.join(arguments)


@lru_cache(maxsize=64)
def _takes_script(program: str, flag: str) -> bool:
    return os.path.basename(program) in _SHELLS and re.fullmatch(r"-\w*c", flag) is not None


def may_touch_files(command: str) -> bool:
    return _WORTH_PARSING.search(command) is not None


def accesses(command: str, cwd: str, depth: int = 0) -> list[Access]:
    """Returns the accesses in the order of the text, with absolute paths. It follows each `cd`."""
    if len(command) > _MAX_SCRIPT_CHARS or depth > _MAX_NESTING or not may_touch_files(command):
        return []
    found: list[Access] = []
    folder: str | None = cwd
    # A string on the stack, or None, is the folder to go back to when a subshell ends.
    stack: list[Node | str | None] = [_parser().parse(command.encode(errors="replace")).root_node]
    while stack:
        node = stack.pop()
        if not isinstance(node, Node):
            folder = node
            continue
        if node.type in ("subshell", "command_substitution"):
            stack.append(folder)
        elif node.type == "file_redirect":
            found += _resolve_paths(_redirect_accesses(node), folder, node)
        elif node.type == "command":
            words = command_words(node)
            if words[:1] in (["cd"], ["pushd"], ["popd"]):
                folder = _join(folder, words[1]) if len(words) == 2 and words[1] != "-" else None
            elif len(words) >= 3 and words[0] in _SHELLS and words[-1] and words[-2] in ("-c", "-lc"):
                found += [access._replace(node=None) for access in accesses(words[-1], folder or "", depth + 1)]
            elif words:
                found += _resolve_paths(
                    _program_accesses(os.path.basename(words[0] or ""), words[1:], folder), folder, node
                )
        if node.type != "function_definition":
            stack.extend(reversed(node.named_children))
    return found


def commands(script: str, depth: int = 0) -> list[list[str | None]] | None:
    """Returns the words of each simple command, and `>` for each redirection to a file.

    A word that only running the shell could tell is None. The whole result is None if the script cannot be parsed.
    """
    if len(script) > _MAX_SCRIPT_CHARS or depth > _MAX_NESTING:
        return None
    root = _parser().parse(script.encode(errors="replace")).root_node
    if root.has_error:
        return None
    found: list[list[str | None]] = []
    stack = [root]
    while stack:
        node = stack.pop()
        stack += node.named_children
        if node.type == "file_redirect" and _writes_to_a_file(node):
            found.append([">"])
        elif node.type == "command" and (words := _unwrapped(command_words(node))):
            inner = _inner_script(words)
            nested = [words] if inner is None else commands(inner, depth + 1)
            if nested is None:
                return None
            found += nested
    return found


def _writes_to_a_file(node: Node) -> bool:
    target = node.child_by_field_name("destination")
    is_output = any(child.type in (">", ">>", "&>", "&>>", ">|") for child in node.children)
    return is_output and not (target and (_literal(target) or "").startswith("/dev/"))


def _unwrapped(words: list[str | None]) -> list[str | None]:
    """Strips the programs that only launch another, so that `timeout 60 git push` counts as a push."""
    while words and (words[0] in _LAUNCHERS or _PREFIX.match(words[0] or "")) and len(words) > 1:
        words = words[1:]
    return words


def _inner_script(words: list[str | None]) -> str | None:
    if words[0] == "eval" and all(words):
        return " ".join(word or "" for word in words[1:])
    is_shell = os.path.basename(words[0] or "") in _SHELLS and len(words) >= 3
    return words[-1] if is_shell and re.fullmatch(r"-\w*c", words[-2] or "") else None


@cache
def _parser() -> Parser:
    import tree_sitter_bash

    return Parser(Language(tree_sitter_bash.language()))


def _literal(node: Node) -> str | None:
    """Returns a word's text, or None if only running the shell could tell."""
    text = (node.text or b"").decode(errors="replace")
    parts = node.named_children if node.type in ("concatenation", "command_name") else [node]
    for part in parts:
        if part.type == "word" and not _EXPANDS.search((part.text or b"").decode(errors="replace")):
            continue
        if part.type == "string" and all(child.type == "string_content" for child in part.named_children):
            continue
        if part.type not in ("raw_string", "number"):
            return None
    try:
        return "".join(shlex.split(text))
    except ValueError:
        return None


def command_words(node: Node) -> list[str | None]:
    """Returns the words of a simple command, without a wrapper such as `sudo`. One that is not literal is None."""
    name = node.child_by_field_name("name")
    words = [_literal(part) for part in [name, *node.children_by_field_name("argument")] if part]
    while words and (words[0] in _WRAPPERS or re.match(r"\w+=", words[0] or "")):
        del words[0]
    return words


def _join(folder: str | None, path: str | None) -> str | None:
    if not path or "\0" in path or not (folder or os.path.isabs(path)):
        return None
    return os.path.normpath(os.path.join(folder or "", path))


def _resolve_paths(found: Iterator[Access], folder: str | None, node: Node) -> Iterator[Access]:
    for access in found:
        if (path := _join(folder, access.path)) and not path.startswith(("/dev/", "/proc/")):
            is_captured = access.kind == "read" and _is_captured(node)
            other_end = (_join(folder, access.other_end) or UNKNOWN_FILE) if access.program else ""
            yield access._replace(path=path, captured=is_captured, other_end=other_end, node=node)


def _is_captured(node: Node) -> bool:
    outer = node.parent
    while outer and outer.type == "pipeline":
        outer = outer.parent
    if outer and outer.type == "redirected_statement" and any(map(_writes_to_a_file, outer.named_children)):
        return True
    while outer and outer.type != "command_substitution":
        outer = outer.parent
    return outer is not None


def _redirect_accesses(node: Node) -> Iterator[Access]:
    operator = next((child.type for child in node.children if not child.is_named), "")
    target = node.child_by_field_name("destination")
    kind = _REDIRECTIONS.get(operator)
    if kind and target and (path := _literal(target)):
        yield Access(path, kind, by_shell=True)


def split(words: list[str | None], valued: tuple[str, ...] = ()) -> tuple[list[str], list[str | None]]:
    """Splits words into options and operands. `valued` lists the options that take the next word."""
    options: list[str] = []
    operands: list[str | None] = []
    rest = iter(words)
    for word in rest:
        if word == "--":
            operands += rest
        elif word and word.startswith("-"):
            options.append(f"{word}={next(rest, '') or ''}" if word in valued else word)
        else:
            operands.append(word)
    return options, operands


def _program_accesses(name: str, words: list[str | None], folder: str | None) -> Iterator[Access]:
    if name == "git" and words[:1] in (["mv"], ["rm"]) and "--cached" not in words:
        name = words[0] or ""
        words = words[1:]
    if name == "sed":
        yield from _sed_accesses(words)
    elif name in ("mv", "cp"):
        yield from _copy_or_move_accesses(name, words, folder)
    elif name == "tee":
        options, operands = split(words)
        kind: Touch = "edit" if {"-a", "--append"}.intersection(options) else "replace"
        yield from (Access(path, kind, by_shell=True) for path in operands if path)
    elif name == "rm":
        yield from (Access(path, "replace", deletes=True) for path in split(words)[1] if path)
    elif name in _READERS:
        valued = ("-n", "-c") if name in ("head", "tail") else ()
        yield from (Access(path, "read") for path in split(words, valued)[1] if path)


def edits_in_place(options: list[str]) -> bool:
    """Says whether these options make sed write to the files that it reads."""
    return any(re.match(r"--in-place|-[nErsuz]*i", option) for option in options)


def _sed_accesses(words: list[str | None]) -> Iterator[Access]:
    # BSD sed takes the backup suffix as a word of its own, usually an empty one.
    options, operands = split([word for word in words if word != ""], ("-e", "-f", "--expression", "--file"))
    in_place = edits_in_place(options)
    has_script = any(re.match(r"-[ef]|--(expression|file)=", option) for option in options)
    paths = operands if has_script else operands[1:]
    yield from (Access(path, "edit" if in_place else "read") for path in paths if path)


def _copy_or_move_accesses(name: str, words: list[str | None], folder: str | None) -> Iterator[Access]:
    options, sources = split(words, ("-t", "--target-directory"))
    named = [option.partition("=")[2] for option in options if option.startswith(("-t=", "--target-directory="))]
    if len(sources) + len(named) < 2:
        return
    target = named[0] if named else sources.pop()
    is_into_folder = bool(named) or len(sources) > 1 or bool(target and _is_folder(target, folder))
    for source in sources:
        destination = target
        if is_into_folder:
            destination = target and source and os.path.join(target, os.path.basename(source.rstrip("/")))
        if source and name == "mv":
            yield Access(source, "replace", program=name, other_end=destination or "", deletes=True)
        elif source:
            yield Access(source, "read")
        if destination:
            yield Access(destination, "replace", program=name, other_end=source or "")


def _is_folder(path: str, folder: str | None) -> bool:
    return path.endswith("/") or os.path.basename(path) in (".", "..") or os.path.isdir(_join(folder, path) or "")
