"""Three-way merges and diffs of file contents. None stands for a file that does not exist.

git's merge gives up wherever two changes touch. That is the usual case here: two threads have each added a line at the
end of one file. So this one keeps both, and gives up only where two changes cover the same line.
"""

from difflib import SequenceMatcher, unified_diff
from typing import NamedTuple

Content = bytes | None


class Unmergeable(Exception):
    pass


class _Hunk(NamedTuple):
    """Lines that take the place of `base[start:end]`."""

    start: int
    end: int
    lines: tuple[bytes, ...]


def is_binary(content: Content) -> bool:
    return content is not None and b"\0" in content


def lines_of(content: Content) -> list[bytes]:
    """The last gets a line break like the others, or adding a line after it would count as changing it."""
    found = (content or b"").splitlines(keepends=True)
    if found and not found[-1].endswith((b"\n", b"\r")):
        found[-1] += b"\r\n" if found[0].endswith(b"\r\n") else b"\n"
    return found


def merge(base: Content, ours: Content, theirs: Content) -> Content:
    """`ours`, with the change from `base` to `theirs`. Raises Unmergeable."""
    if ours in (base, theirs):
        return theirs
    if theirs == base:
        return ours
    if base is None or ours is None or theirs is None or any(map(is_binary, (base, ours, theirs))):
        raise Unmergeable
    original, merged, position = lines_of(base), [], 0
    for hunk in _combined(_hunks(original, lines_of(ours)), _hunks(original, lines_of(theirs))):
        merged += [*original[position : hunk.start], *hunk.lines]
        position = hunk.end
    result = b"".join([*merged, *original[position:]])
    ends_open = (theirs if _ends_open(ours) == _ends_open(base) else ours) or b"\n"
    return result.removesuffix(b"\n").removesuffix(b"\r") if _ends_open(ends_open) else result


def _ends_open(content: bytes) -> bool:
    return bool(content) and not content.endswith((b"\n", b"\r"))


def _hunks(base: list[bytes], changed: list[bytes]) -> list[_Hunk]:
    # The matcher is quadratic at worst, so it gets only what lies between the common start and the common end.
    pairs = list(zip(base, changed, strict=False))
    head = next((index for index, (old, new) in enumerate(pairs) if old != new), len(pairs))
    tail = next((n for n in range(len(pairs) - head) if base[-1 - n] != changed[-1 - n]), len(pairs) - head)
    old, new = base[head : len(base) - tail], changed[head : len(changed) - tail]
    codes = SequenceMatcher(None, old, new, autojunk=len(new) > 2000).get_opcodes()
    return [_Hunk(head + a, head + b, tuple(new[c:d])) for tag, a, b, c, d in codes if tag != "equal"]


def _combined(ours: list[_Hunk], theirs: list[_Hunk]) -> list[_Hunk]:
    found: list[_Hunk] = []
    for hunk in sorted([*ours, *theirs], key=lambda hunk: (hunk.start, hunk.end)):
        last = found[-1] if found else _Hunk(-1, -1, ())
        alike = (last.start, last.end) == (hunk.start, hunk.end)
        if alike and (last == hunk or (hunk.start == hunk.end and _contains(last.lines, hunk.lines))):
            continue
        if hunk.start < last.end:
            raise Unmergeable
        found.append(hunk)
    return found


def _contains(lines: tuple[bytes, ...], part: tuple[bytes, ...]) -> bool:
    return any(lines[start : start + len(part)] == part for start in range(len(lines) - len(part) + 1))


def diff(old_name: str, new_name: str, before: Content, after: Content) -> str:
    """In the unified format. Empty if nothing differs."""
    names = ("/dev/null" if before is None else old_name), ("/dev/null" if after is None else new_name)
    head = f"--- {names[0]}\n+++ {names[1]}\n"
    if before == after:
        return "" if names[0] == names[1] else f"{head}renamed\n"
    if is_binary(before) or is_binary(after):
        return f"{head}binary: {len(before or b'')} bytes before, {len(after or b'')} after\n"
    old, new = ([text.decode(errors="replace") for text in lines_of(content)] for content in (before, after))
    return "".join(unified_diff(old, new, *names)) or head
