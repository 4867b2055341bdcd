import pytest

from tower.core.view.status_line import RemoteStatus, Tally, one_line
from tower.core.view.types import Overview, View

BUSY = Tally(False, {"conflict": 1, "loop": 2}, {"running": 2, "done": 9}, False, 9000)
PAUSED = Tally(True, {"asking": 1}, {"paused": 3}, False, 0)


@pytest.mark.parametrize(
    ("remotes", "line"),
    [
        ([], "idle"),
        ([RemoteStatus("a")], "idle | a connecting"),
        ([RemoteStatus(name, "down") for name in "abc"], "!3 hosts down | idle"),
        (
            [RemoteStatus("a", "up", tally=BUSY), RemoteStatus("b", "up", tally=PAUSED)],
            "PAUSED on b | !1 asking 1 conflict +2 | 2 run 3 paused | 9.0k/min",
        ),
    ],
)
def test_the_line_sums_the_hosts_and_names_those_that_differ(remotes, line):
    assert one_line(View(0, {}, Overview()), remotes) == line
