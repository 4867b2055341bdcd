"""Among the panes of a shared server's clients, a session's title and then its likely client decide."""

import pytest

from tower.actions import tmux_jump
from tower.link import messages as msg
from tower.system import tmux

PANES = {
    11: tmux.TmuxPane("%1", 11, "first:0.0", "/tmp/default", "Port the cart | shop"),
    12: tmux.TmuxPane("%2", 12, "second:0.0", "/tmp/default", "Port the orders | shop"),
}


@pytest.mark.parametrize(
    ("title", "client", "where"),
    [
        ("Port the cart", 12, "first:0.0"),
        ("Port the", 12, "second:0.0"),
        ("", None, "first:0.0, or else second:0.0"),
    ],
)
def test_the_pane_that_is_chosen(monkeypatch, title, client, where):
    monkeypatch.setattr(tmux, "panes_of", lambda pid, *_: [PANES[pid]] if pid in PANES else list(PANES.values()))
    words = tmux_jump.visit(msg.Visit("s", 7, "/shop", client=client, title=title), {}).words
    assert words.startswith(f"it is in tmux pane {where}: ")
