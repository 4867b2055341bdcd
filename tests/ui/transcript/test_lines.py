"""An item is drawn within its width, and nothing in an agent's text is taken for a command to the terminal."""

import random

import pytest

from tower.core.transcript import Entry
from tower.ui.transcript.items import Item, paired
from tower.ui.transcript.lines import Appearance, draw


def plain(entry, width=50, is_folded=False):
    return [line.plain[9:].rstrip() for line in draw(Item(entry), Appearance(width, is_folded, "/shop"))]


def test_markdown_is_rendered_and_keeps_its_line_breaks():
    text = "# Plan\nFirst **this**\nthen `that`.\n\n- one\n\n```python\nx = [1]\n```"

    assert plain(Entry(0, "said", text)) == ["Plan", "", "First this", "then that.", "", " • one", "", "  x = [1]"]


def test_markup_html_and_links_stay_text():
    text = "[bold]a[/bold] <b>b</b> [c](http://d) &#13;&#x202e;\n\n<script>\ne\n</script>"

    lines = draw(Item(Entry(0, "said", text)), Appearance(59, False, ""))

    assert [line.plain[9:] for line in lines] == [
        "[bold]a[/bold] <b>b</b> c (http://d)",
        "",
        "<script>",
        "e",
        "</script>",
    ]
    assert not any(getattr(span.style, "link", None) for line in lines for span in line.spans)


def test_an_edit_shows_its_path_its_size_and_its_diff():
    call = Entry(0, "call", "Edit /shop/a.py", "c", "--- /shop/a.py\n+++ /shop/a.py\n@@\n-x = 1\n+x = 2", "diff")

    first, *rest = plain(call)

    assert (first.split(), rest) == (["Edit", "a.py", "+1", "-1"], ["-x = 1", "+x = 2"])


def test_results_go_to_their_own_calls_in_any_order():
    entries = [Entry(0, "call", "a", "1"), Entry(0, "call", "b", "2")]
    entries += [Entry(0, "result", "of b", "2"), Entry(0, "result", "of a", "1"), Entry(0, "result", "lost", "3")]

    assert [item.text for item in paired(entries)] == ["a\nof a", "b\nof b", "lost"]


@pytest.mark.parametrize("seed", range(5))
def test_no_line_is_wider_than_its_pane(seed):
    rng = random.Random(seed)
    pieces = ["word ", "한글🙂", "\n", "\t", "x" * 90, "**", "`", "| a | b |\n|-|-|\n", "> ", "+", "-", "```\n", "1. "]
    for _ in range(20):
        text, detail = ("".join(rng.choices(pieces, k=rng.randrange(12))) for _ in range(2))
        kind = rng.choice(["prompt", "said", "thought", "call", "result", "note"])
        entry = Entry(0, kind, text, "c", detail if kind == "call" else "", rng.choice(["", "diff"]) * (kind == "call"))
        result = Entry(0, "result", detail, outcome="exit 1") if kind == "call" else None
        width = rng.randrange(30, 100)
        lines = draw(Item(entry, result), Appearance(width, rng.random() < 0.5, ""))
        assert lines
        assert all(line.cell_len <= width and "\n" not in line.plain for line in lines)
