"""A line of JSON of any length comes back as valid JSON, with the ends of each string intact."""

import json
import random

import pytest

from tower.runtimes.common.transcript import long_lines
from tower.runtimes.common.transcript.long_lines import CUT_MARK, LineShortener

ALPHABETS = ["x", "\\", '"', "\n", "é", "😀", 'ab\\"\n\té😀 ', "\\u", "\x01"]


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    monkeypatch.setattr(long_lines, "LONG_LINE_BYTES", 1000)
    monkeypatch.setattr(long_lines, "_KEPT_BYTES", 800)


def shortened(line, piece_bytes):
    shortener = LineShortener()
    for start in range(0, len(line), piece_bytes):
        shortener.feed(line[start : start + piece_bytes])
    return shortener.line()


@pytest.mark.parametrize("alphabet", ALPHABETS)
@pytest.mark.parametrize("ascii_only", [True, False])
def test_a_long_string_loses_only_its_middle(alphabet, ascii_only):
    rng = random.Random(1)
    for _ in range(20):
        text = "start" + "".join(rng.choices(alphabet, k=rng.randrange(3000, 4000))) + "end"
        record = {"before": 'a "b" \\', "output": text, "between": [1, "c"], "again": text, "id": "d"}

        line = shortened(json.dumps(record, ensure_ascii=ascii_only).encode(), rng.randrange(1, 1500))

        found = json.loads(line.decode())
        assert len(line) < 4000
        assert {**found, "output": text, "again": text} == record
        head, cut_bytes, tail = CUT_MARK.split(found["output"])
        assert (text.startswith(head), text.endswith(tail), int(cut_bytes) > 0) == (True, True, True)


def test_a_short_line_is_unchanged():
    assert shortened(b'{"a": "b\\"c"}\n', 3) == b'{"a": "b\\"c"}\n'


def test_a_line_of_too_many_short_values_is_dropped(monkeypatch):
    monkeypatch.setattr(long_lines, "_MAX_LINE_BYTES", 5000)

    assert shortened(json.dumps(["ab"] * 10_000).encode() + b"\n", 1000) == b"\n"
