"""This module does three-way merges and diffs of file contents. None stands for a file that does not exist.

git's merge gives up wherever two changes touch. That is the usual case here: two threads have each added a line at the
end of one file. So this one keeps both, and gives up only where two changes cover the same line.
"""

from difflib import SequenceMatcher, unified_diff
from typing import NamedTuple

Content = bytes | None

_MAX_LINES_MATCHED_EXACTLY = 2000
"""In a longer change the matcher skips very common lines, which is faster and less exact."""


class Unmergeable(Exception):
    """Unmergeable is raised when two changes to a file cannot both be kept."""


class _Hunk(NamedTuple):
    """A _Hunk is a run of lines that take the place of `base[start:end]`."""

    start: int
    end: int
    lines: tuple[bytes, ...]


def is_binary(content: Content) -> bool:
    return content is not None and b"\0" in content


def lines_of(content: Content) -> list[bytes]:
    """Splits into lines. The last always gets a line break, or to add a line after it would count as changing it."""
    found = (content or b"").splitlines(keepends=True)
    if found and not found[-1].endswith((b"\n", b"\r")):
        found[-1] += b"\r\n" if found[0].endswith(b"\r\n") else b"\n"
    return found


def merge(base: Content, ours: Content, theirs: Content) -> Content:
    """Applies the change from `base` to `theirs` to `ours`, or raises Unmergeable."""
    if ours in (base, theirs):
        return theirs
    if theirs == base:
        return ours
    if base is None or ours is None or theirs is None or any(map(is_binary, (base, ours, theirs))):
        raise Unmergeable
    original = lines_of(base)
    merged: list[bytes] = []
    position = 0
    for hunk in _combined(_hunks(original, lines_of(ours)), _hunks(original, lines_of(theirs))):
        merged += [*original[position : hunk.start], *hunk.lines]
        position = hunk.end
    result = b"".join([*merged, *original[position:]])
    # Whichever side changed whether the file ends with a line break decides that for the result.
    deciding = theirs if _lacks_final_break(ours) == _lacks_final_break(base) else ours
    if _lacks_final_break(deciding):
        return result.removesuffix(b"\n").removesuffix(b"\r")
    return result


def _lacks_final_break(content: bytes) -> bool:
    return bool(content) and not content.endswith((b"\n", b"\r"))


def _hunks(base: list[bytes], changed: list[bytes]) -> list[_Hunk]:
    # The matcher is quadratic at worst, so it gets only what lies between the common start and the common end.
    pairs = list(zip(base, changed, strict=False))
    head = next((index for index, (old, new) in enumerate(pairs) if old != new), len(pairs))
    tail = next((n for n in range(len(pairs) - head) if base[-1 - n] != changed[-1 - n]), len(pairs) - head)
    old, new = base[head : len(base) - tail], changed[head : len(changed) - tail]
    matcher = SequenceMatcher(None, old, new, autojunk=len(new) > _MAX_LINES_MATCHED_EXACTLY)
    return [
        _Hunk(head + old_start, head + old_end, tuple(new[new_start:new_end]))
        for tag, old_start, old_end, new_start, new_end in matcher.get_opcodes()
        if tag != "equal"
    ]


def _combined(ours: list[_Hunk], theirs: list[_Hunk]) -> list[_Hunk]:
    """Puts both sides' hunks in order. A change that both made is kept once, and an overlap raises Unmergeable."""
    found: list[_Hunk] = []
    for hunk in sorted([*ours, *theirs], key=lambda hunk: (hunk.start, hunk.end)):
        last = found[-1] if found else _Hunk(-1, -1, ())
        insert_at_same_line = last.start == last.end == hunk.start == hunk.end
        if last == hunk or (insert_at_same_line and _contains(last.lines, hunk.lines)):
            continue
        if hunk.start < last.end:
            raise Unmergeable
        found.append(hunk)
    return found


def _contains(lines: tuple[bytes, ...], part: tuple[bytes, ...]) -> bool:
    return any(lines[start : start + len(part)] == part for start in range(len(lines) - len(part) + 1))


def diff(old_name: str, new_name: str, before: Content, after: Content) -> str:
    """Returns a diff in the unified format, which is empty if nothing differs."""
    if before is None:
        old_name = "/dev/null"
    if after is None:
        new_name = "/dev/null"
    head = f"--- {old_name}\n+++ {new_name}\n"
    if before == after:
        return "" if old_name == new_name else f"{head}renamed\n"
    if is_binary(before) or is_binary(after):
        return f"{head}binary: {len(before or b'')} bytes before, {len(after or b'')} after\n"
    old = [text.decode(errors="replace") for text in lines_of(before)]
    new = [text.decode(errors="replace") for text in lines_of(after)]
    return "".join(unified_diff(old, new, old_name, new_name)) or head
