"""This module tells what a redirection writes, where a script spells that out: by `echo`, `printf` or a heredoc."""

import re

from tree_sitter import Node

from tower.runtimes.common.shell import command_words

_SEQUENCES = frozenset({"program", "list", "redirected_statement", "heredoc_redirect"})
_SPECIAL_IN_FORMAT = re.compile(r"%|\\(?!n)")
_SPECIAL_IN_HEREDOC = re.compile(r"[$`\\]")


def runs_once(node: Node) -> bool:
    """Says whether a part of a script is outside every loop, condition and pipe."""
    outer = node.parent
    while outer:
        if outer.type not in _SEQUENCES or any(child.type == "||" for child in outer.children):
            return False
        outer = outer.parent
    return True


def redirected_text(redirect: Node) -> str | None:
    """Returns None if the node is no redirection of the standard output, or if only running it would tell."""
    if redirect.type != "file_redirect" or redirect.child_by_field_name("descriptor"):
        return None
    statement = redirect.parent
    if statement and statement.type == "heredoc_redirect":
        statement = statement.parent
    command = statement.child_by_field_name("body") if statement else None
    # The grammar hangs the redirection in `a && b > f` on the whole list.
    while command and command.type == "list":
        command = command.named_children[-1]
    if statement is None or command is None or command.type != "command":
        return None
    words = command_words(command)
    literal = [word for word in words if word is not None]
    if literal != words or len(redirect.children_by_field_name("destination")) != 1:
        return None
    match literal:
        case ["cat"]:
            return _heredoc(statement)
        case ["printf", text] if not _SPECIAL_IN_FORMAT.search(text):
            return text.replace("\\n", "\n")
        case ["echo", *texts] if not any(text.startswith("-") or "\\" in text for text in texts):
            return " ".join(texts) + "\n"
    return None


def _heredoc(statement: Node) -> str | None:
    heredoc = next((child for child in statement.children if child.type == "heredoc_redirect"), None)
    parts = {child.type: child for child in heredoc.children} if heredoc else {}
    if heredoc is None or not parts.keys() >= {"<<", "heredoc_start", "heredoc_body", "heredoc_end"}:
        return None
    # The grammar leaves the indent of the first line out of the body.
    source = heredoc.text or b""
    start = source.rfind(b"\n", 0, parts["heredoc_body"].start_byte - heredoc.start_byte) + 1
    text = source[start : parts["heredoc_end"].start_byte - heredoc.start_byte].decode(errors="replace")
    is_quoted = (parts["heredoc_start"].text or b"").startswith((b"'", b'"', b"\\"))
    return text if is_quoted or not _SPECIAL_IN_HEREDOC.search(text) else None
