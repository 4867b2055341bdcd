"""Three-way merges of file contents."""

import random

import pytest

from tower.review.merge import Unmergeable, diff, merge


@pytest.mark.parametrize(
    ("base", "ours", "theirs", "merged"),
    [
        (b"0\n", b"0\na\n", b"0\nb\n", b"0\na\nb\n"),
        (b"0\n", b"0\na\nb\n", b"0\nb\n", b"0\na\nb\n"),
        (b"1\n2\n", b"one\n2\n", b"1\ntwo\n", b"one\ntwo\n"),
        (b"1\n2\n", b"1\n2\n3\n", b"1\n", b"1\n3\n"),
        (b"0", b"0\na", b"0\nb", b"0\na\nb"),
        (b"0\r\n1", b"a\r\n0\r\n1", b"0\r\n1\r\nb\r\n", b"a\r\n0\r\n1\r\nb\r\n"),
        (b"\xff\n", b"\xff\na\n", b"b\n\xff\n", b"b\n\xff\na\n"),
        (b"\0a", b"\0a", b"\0b", b"\0b"),
        (b"a\n", b"a\n", None, None),
    ],
)
def test_changes_that_do_not_cover_the_same_line_merge(base, ours, theirs, merged):
    assert merge(base, ours, theirs) == merged


@pytest.mark.parametrize(
    ("base", "ours", "theirs"),
    [
        (b"tax = 0\n", b"tax = 1\n", b"tax = 2\n"),
        (b"1\n2\n3\n", b"1\n2\nin\n3\n", b"1\n"),
        (None, b"mine\n", b"yours\n"),
        (b"a\n", b"a\nb\n", None),
        (b"\0\na\n", b"\0\na\nb\n", b"c\n\0\na\n"),
    ],
)
def test_others_do_not(base, ours, theirs):
    with pytest.raises(Unmergeable):
        merge(base, ours, theirs)


def test_a_merge_keeps_every_line_that_either_side_added_and_none_that_either_removed():
    def changed(dice, side):
        lines = [text for text in base if dice.random() > 0.1]
        for number in range(dice.randint(0, 3)):
            lines.insert(dice.randint(0, len(lines)), b"%s%d\n" % (side, number))
        return lines

    base, clean = [b"%d\n" % number for number in range(12)], 0
    for seed in range(300):
        ours, theirs = changed(dice := random.Random(seed), b"a"), changed(dice, b"b")
        try:
            merged = merge(*map(b"".join, (base, ours, theirs))).splitlines(keepends=True)
        except Unmergeable:
            continue
        clean += 1
        assert sorted(merged) == sorted({*ours, *theirs} - (set(base) - set(ours)) - (set(base) - set(theirs))), seed
        assert all(
            [text for text in merged if text in side] == [t for t in side if t in merged] for side in (ours, theirs)
        )
    assert clean > 150


def test_a_diff_of_a_binary_file_shows_none_of_it():
    assert diff("a", "a", None, b"\0secret") == "--- /dev/null\n+++ a\nbinary: 0 bytes before, 7 after\n"
