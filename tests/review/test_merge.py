"""Three-way merges of file contents."""

import random
from contextlib import suppress

import pytest

from tests.support.seeds import batches
from tower.review.diff import diff
from tower.review.merge import Unmergeable, merge
from tower.system import git


@pytest.mark.parametrize(
    ("base", "ours", "theirs", "merged"),
    [
        (b"0\n", b"0\na\n", b"0\nb\n", b"0\na\nb\n"),
        (b"0\n", b"0\na\nb\n", b"0\nb\n", b"0\na\nb\n"),
        (b"x\n", b"x\na\n", b"x\na\nb\n", b"x\na\nb\n"),
        (b"x\n", b"x\na\nc\n", b"x\na\nb\nc\n", b"x\na\nb\nc\n"),
        (b"0\n", b"0\nf:\n  pass\n", b"0\ng:\n  pass\n", b"0\nf:\n  pass\ng:\n  pass\n"),
        (b"=======\n", b"=======\n<<<<<<< a\n", b"=======\nb\n", b"=======\n<<<<<<< a\nb\n"),
        (b"0\r\n", b"0\r\na\r\n", b"0\r\nb\r\n", b"0\r\na\r\nb\r\n"),
        (b"1\n2\n3\n", b"one\n2\n3\n", b"1\n2\nthree\n", b"one\n2\nthree\n"),
        (b"1\n2\n", b"1\n2\n3\n", b"1\n", b"1\n3\n"),
        (b"0", b"0\na", b"0\nb", b"0\na\nb"),
        (b"0\r\n1", b"a\r\n0\r\n1", b"0\r\n1\r\nb\r\n", b"a\r\n0\r\n1\r\nb\r\n"),
        (b"\xff\n", b"\xff\na\n", b"b\n\xff\n", b"b\n\xff\na\n"),
        (b"\0a", b"\0a", b"\0b", b"\0b"),
        (b"a\n", b"a\n", None, None),
    ],
)
def test_changes_that_are_apart_merge_and_so_do_two_additions_at_one_place(base, ours, theirs, merged):
    assert merge(base, ours, theirs) == merged


@pytest.mark.parametrize(
    ("base", "ours", "theirs"),
    [
        (b"tax = 0\n", b"tax = 1\n", b"tax = 2\n"),
        (b"1\n2\n3\n", b"1\n2\nin\n3\n", b"1\n"),
        (b"1\n2\n", b"one\n2\n", b"1\ntwo\n"),
        (b"x\n", b"x\na\nb\n", b"x\na\nc\n"),
        (b"f:\n  1\ng:\n  2\n", b"f:\n  1\ng:\n  2\n  mine\n", b"f:\n  1\n"),
        (None, b"mine\n", b"yours\n"),
        (b"a\n", b"a\nb\n", None),
        (b"\0\na\n", b"\0\na\nb\n", b"c\n\0\na\n"),
    ],
)
def test_others_do_not(base, ours, theirs):
    with pytest.raises(Unmergeable):
        merge(base, ours, theirs)


def program(dice):
    """Returns the lines of some functions, most of which recur, as they do in real code."""
    lines = []
    for number in range(dice.randint(2, 6)):
        body = dice.sample([b"    db.commit()\n", b"    log()\n", b"    step%d()\n" % number], dice.randint(1, 3))
        lines += [b"def f%d():\n" % number, *body, b"    return None\n", b"\n"]
    return lines


def random_change(dice, lines, side):
    """Returns the range of lines that a change replaces, and what it puts there."""
    bounds = [index for index, text in enumerate(lines) if text.startswith(b"def")] + [len(lines)]
    function = dice.randrange(len(bounds) - 1)
    start, end = bounds[function : function + 2]
    inside = dice.randrange(start + 1, end - 1)
    new_function = [b"def %s():\n" % side, b"    db.commit()\n", b"    return None\n", b"\n"]
    return dice.choice(
        [
            (start, end, []),
            (end, end, new_function),
            (len(lines), len(lines), new_function),
            (inside, inside, [b"    %s()\n" % side]),
            (inside, inside + 1, [b"    %s()\n" % side]),
        ]
    )


def changed(lines, *changes):
    """Applies the changes from the last to the first. Of two at one place, the first given ends up first."""
    lines = list(lines)
    for start, end, new in sorted(changes, key=lambda change: change[:2])[::-1]:
        lines[start:end] = new
    return b"".join(lines)


def known_cases(seed):
    """Yields a merge of two changes that cover no common line, and the revert of one, each with the right results."""
    dice = random.Random(seed)
    lines = program(dice)
    first, second = random_change(dice, lines, b"ours"), random_change(dice, lines, b"theirs")
    if first[0] < second[1] and second[0] < first[1]:
        return
    both = changed(lines, first, second)
    yield changed(lines), changed(lines, first), changed(lines, second), {both, changed(lines, second, first)}
    reverted = {changed(lines, second)}
    if not first[2] and second[0] == second[1] and second[0] in first[:2]:
        # Nothing shows on which side of the removed lines the others were added.
        reverted = {changed(lines, (bound, bound, second[2])) for bound in first[:2]}
    yield changed(lines, first), both, changed(lines), reverted


@pytest.mark.parametrize("seeds", batches(150))
def test_no_line_is_lost_doubled_or_misplaced_unless_git_does_so_too(seeds):
    settled_here = 0
    for seed in seeds:
        for base, ours, theirs, right in known_cases(seed):
            by_git = git.merge_file(base, ours, theirs, "side", 7)
            if b"<<<<<<<" not in by_git:
                assert merge(base, ours, theirs) == by_git, seed
                continue
            with suppress(Unmergeable):
                assert merge(base, ours, theirs) in right, seed
                settled_here += 1
    assert settled_here > 10


def test_a_name_cannot_add_a_line_to_a_diff():
    name = "a\n+evil\x1b[2J"
    assert diff(name, name, None, b"x\n").splitlines()[:2] == ["--- /dev/null", r"+++ a\n+evil\x1b[2J"]


def test_a_diff_of_a_binary_file_shows_none_of_it():
    assert diff("a", "a", None, b"\0secret") == "--- /dev/null\n+++ a\nbinary: 0 bytes before, 7 after\n"
