"""This module merges file contents three ways. None stands for a file that does not exist.

Git does the merge. It gives up where both sides added lines at one place, which is the usual case here: two threads
have each appended to one file. That case and its reverse, to take one of the two additions out again, are settled
here. Every other conflict of git's stays one.
"""

import os
import re

from tower.system import git

Content = bytes | None

_LINE = re.compile(rb"[^\n]*\n|[^\n]+")
_LETTER_OR_DIGIT = re.compile(rb"[A-Za-z0-9\x80-\xff]")


class Unmergeable(Exception):
    """Unmergeable is raised when two changes to a file cannot both be kept."""


def is_binary(content: Content) -> bool:
    return content is not None and b"\0" in content


def lines_of(content: Content) -> list[bytes]:
    """Splits into lines. The last always gets a line break, or to add a line after it would count as changing it."""
    found: list[bytes] = _LINE.findall(content or b"")
    if found and not found[-1].endswith(b"\n"):
        found[-1] += b"\r\n" if found[0].endswith(b"\r\n") else b"\n"
    return found


def merge(base: Content, ours: Content, theirs: Content) -> Content:
    """Applies the change from `base` to `theirs` to `ours`, or raises Unmergeable. It may start git."""
    if ours in (base, theirs):
        return theirs
    if theirs == base:
        return ours
    if base is None or ours is None or theirs is None or any(map(is_binary, (base, ours, theirs))):
        raise Unmergeable
    merged = _merge_text(b"".join(lines_of(base)), b"".join(lines_of(ours)), b"".join(lines_of(theirs)))
    # Whichever side changed whether the file ends with a line break decides that for the result.
    deciding = theirs if _lacks_final_break(ours) == _lacks_final_break(base) else ours
    if _lacks_final_break(deciding):
        return merged.removesuffix(b"\n").removesuffix(b"\r")
    return merged


def _lacks_final_break(content: bytes) -> bool:
    return bool(content) and not content.endswith(b"\n")


def _merge_text(base: bytes, ours: bytes, theirs: bytes) -> bytes:
    # A file may hold conflict markers of its own, so git's get a random label and a length that the file has none of.
    label = os.urandom(8).hex()
    longest_rule = max(map(len, re.findall(rb"(?m)^=+", b"".join((base, ours, theirs)))), default=0)
    size = longest_rule + 7
    conflict = re.compile(
        rf"(?ms)^<{{{size}}} {label}\r?\n(.*?)^\|{{{size}}} {label}\r?\n(.*?)^={{{size}}}\r?\n(.*?)"
        rf"^>{{{size}}} {label}\r?\n".encode()
    )

    def settle(found: re.Match[bytes]) -> bytes:
        our_lines, base_lines, their_lines = map(lines_of, found.groups())
        return b"".join(_settle(base_lines, our_lines, their_lines))

    return conflict.sub(settle, git.merge_file(base, ours, theirs, label, size))


def _settle(base: list[bytes], ours: list[bytes], theirs: list[bytes]) -> list[bytes]:
    """Returns the lines that take the place of one of git's conflicts."""
    if not base:
        return _both_additions(ours, theirs)
    if not theirs:
        return _addition_beside(base, ours)
    if not ours:
        return _addition_beside(base, theirs)
    raise Unmergeable


def _both_additions(ours: list[bytes], theirs: list[bytes]) -> list[bytes]:
    """Keeps both, unless one holds the other. If they have only a part in common, that part might end up doubled."""
    for longer, shorter in ((ours, theirs), (theirs, ours)):
        rest = iter(longer)
        if all(text in rest for text in shorter):
            return longer
    if _outermost(ours) & _outermost(theirs):
        raise Unmergeable
    return ours + theirs


def _outermost(lines: list[bytes]) -> set[bytes]:
    """Returns the least indented lines. Those inside a block, such as `return None`, recur without being the same."""
    worded = [text for text in lines if _LETTER_OR_DIGIT.search(text)]
    least = min(map(_indent, worded), default=0)
    return {text for text in worded if _indent(text) == least}


def _indent(text: bytes) -> int:
    return len(text) - len(text.lstrip())


def _addition_beside(removed: list[bytes], kept: list[bytes]) -> list[bytes]:
    """One side removed some lines. If the other only added lines before or after them, its addition is what is left."""
    starts = [start for start in range(len(kept)) if kept[start : start + len(removed)] == removed]
    if len(starts) != 1:
        raise Unmergeable
    before = kept[: starts[0]]
    after = kept[starts[0] + len(removed) :]
    # A line that is indented further was added to the removed block, and would end up in another.
    first_added = next((text for text in after if text.strip()), b"")
    if _indent(first_added) > min((_indent(text) for text in removed if text.strip()), default=_indent(first_added)):
        raise Unmergeable
    return before + after
