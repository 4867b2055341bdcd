"""The bell, notifications, the user's command and `tower events`."""

import json
import re
import subprocess
import time

import pytest

from tests.support.home import TOWER, until
from tests.support.hooks import hook
from tests.support.logs import Rollout
from tests.support.tmux import Pane
from tower.core.alerts.kinds import Alert
from tower.core.alerts.notify import NewAlertFilter, Notify
from tower.core.view.types import Overview, View
from tower.ui.notifications import signals

HOSTILE = "[b]$(touch ran)\x1b]2;x\x07\x1b\\\x9c;한글"


def view(at, *alerts, unread=0):
    return View(at, {}, Overview(alerts=alerts, unread=unread))


def fail_to_answer(home, name, label=None):
    log = Rollout(home.path, name, time.time() - 5, parent_thread_id="t", agent_nickname=label or name).start()
    # Each line is stamped a second and a half after the one before.
    log.at = time.time() - 1.5
    log.event("task_complete")


def test_an_alert_is_new_once_however_its_words_change_and_however_often_it_flickers():
    new_alerts, first, again = (
        NewAlertFilter(100),
        Alert("rate_limit", "a", "1 s", 101),
        Alert("rate_limit", "a", "9 s", 120),
    )
    views = view(100), view(101, first), view(102, again), view(110), view(120, again), view(121), view(200, again)
    assert [len(new_alerts.take(each)) for each in views] == [0, 1, 0, 0, 0, 0, 1]


def test_each_question_and_each_file_is_new_but_not_what_is_found_while_catching_up():
    new_alerts, old = NewAlertFilter(100), Alert("no_answer", "a", "", 50)
    ask, other = (Alert("asking", "a", text, 101, about=text) for text in ("one?", "two?"))
    clash, passed_on, another = (Alert("conflict", who, "", 101, about=path) for who, path in ("ax", "bx", "by"))
    assert new_alerts.take(view(100, unread=5)) == []
    assert new_alerts.take(view(101, old, ask, clash)) == [ask, clash]
    assert new_alerts.take(view(102, old, other, passed_on, another)) == [other, another]
    assert new_alerts.take(view(103, silent := Alert("silent", "b", "", 50))) == [silent]


@pytest.mark.parametrize(
    ("environ", "start"),
    [
        ({}, "\x1b]9;tower: "),
        ({"VTE_VERSION": "1"}, "\x1b]777;notify;tower;"),
        ({"TMUX": "x"}, "\x1bPtmux;\x1b\x1b]9;"),
    ],
)
def test_a_notification_cannot_be_broken_out_of_and_a_storm_makes_one(environ, start):
    def sent(alerts, **notify):
        return signals(alerts, view(0), Notify(**notify), environ)

    plain, hostile = (sent([Alert("asking", "a", text, 0)], bell=(), desktop=("asking",)) for text in ("x", HOSTILE))
    assert hostile.startswith(start)
    assert [c for c in hostile if not c.isprintable()] == [c for c in plain if not c.isprintable()]
    storm = sent([Alert("loop", str(number), "", 0) for number in range(500)], desktop=("all",))
    assert (storm.count("\a"), storm.count(start), "500 new alerts" in storm) == (1, 1, True)
    assert sent([Alert("loop", "a", "", 0)], bell=("asking",), desktop=("asking",)) == ""


def test_the_screen_rings_and_notifies_once_for_each_new_alert(attached):
    attached.write(".config/tower/config.toml", '[notify]\ndesktop = ["no_answer"]\n')
    Rollout(attached.path, "old", parent_thread_id="t").start().event("task_complete")
    pane, sent = Pane(attached, "tower", ["tower"]), attached.write("sent", "")
    pane.record(sent)
    pane.shows("NEEDS YOU 1")
    for number, name in enumerate(("cart", "orders"), 2):
        fail_to_answer(attached, name)
        pane.shows(f"NEEDS YOU {number}")
    pane.press("q")
    until(lambda: b"exited 0" in sent.read_bytes())
    # Textual ends the code that sets the mouse pointer's shape with a BEL, which does not ring.
    data = re.sub(rb"\x1b]22;\w*\x07", b"", sent.read_bytes())
    assert (data.count(b"\a"), data.count(b"]9;tower: no_answer: ")) == (2, 2)
    assert b"cart: ended without a final answer" in data


def test_the_command_gets_each_new_alert_once_with_no_screen_and_not_again_after_a_restart(home):
    Rollout(home.path, "t", time.time() - 5).start()
    home.write(".config/tower/config.toml", '[notify.commands]\nno_answer = "cat >> heard"\nloop = "touch ran"\n')
    heard = home.write("heard", "")

    def labels():
        return [json.loads(line)["label"] for line in heard.read_text().splitlines()]

    home.daemon()
    fail_to_answer(home, "one", HOSTILE)
    until(labels)
    first = json.loads(heard.read_text())
    assert [first[name] for name in ("version", "event", "host", "kind", "thread")] == [
        1, "alert_raised", "local", "no_answer", "one",
    ]  # fmt: skip
    home.tower("daemon", "stop")
    home.daemon()
    fail_to_answer(home, "two")
    until(lambda: "two" in labels())
    assert (len(labels()), "\x1b" in labels()[0], (home.path / "ran").exists()) == (2, False, False)


def test_a_command_that_fails_is_named_and_does_not_feed_on_itself(home):
    Rollout(home.path, "t", time.time() - 5).start()
    home.write(".config/tower/config.toml", '[notify.commands]\nall = "cat >> heard; exit 3"\n')
    heard = home.write("heard", "")
    home.daemon()
    fail_to_answer(home, "one")
    assert "exited 3" in until(lambda: home.alerts("unreadable"))[0]
    until(lambda: "unreadable" in heard.read_text())
    fail_to_answer(home, "two")
    until(lambda: '"two"' in heard.read_text())
    assert [json.loads(line)["thread"] for line in heard.read_text().splitlines()] == ["one", None, "two"]


def test_an_unknown_kind_is_named(home):
    path = home.write(".config/tower/config.toml", '[notify]\nbell = ["question"]\n')
    assert f"{path}: notify.bell.1: no such kind of alert" in home.tower("config", check=False).stderr


def test_events_stream_until_the_daemon_stops(home):
    log = Rollout(home.path, "t", time.time() - 5).start()
    home.tower("attach", "codex", "--yes")
    printed, prose = home.write("printed", ""), home.write("prose", "")
    with printed.open("w") as out, prose.open("w") as words:
        stream = home.start(TOWER, "events", "--json", stdout=out, stderr=subprocess.PIPE)
        home.start(TOWER, "events", stdout=words)

    def told(event, **fields):
        def found():
            lines = map(json.loads, printed.read_text().split("\n")[:-1])
            return [line for line in lines if line["event"] == event and fields.items() <= line.items()]

        (one,) = until(found, printed.read_text)
        return one

    assert told("thread_seen", id="t", host="local", version=1)["state"] == "running"
    until(prose.read_text)
    log.spend("r", 700).event(
        "item_completed",
        item={"type": "FileChange", "id": "1", "status": "completed", "changes": {"/shop/a.py": {"type": "add"}}},
    )
    assert told("tokens_spent", id="t")["tokens"]["input"] == 700
    told("file_written", id="t", path="/shop/a.py")
    home.tower("pause", "t")
    hook(home)
    told("order_placed", kind="pause", target="t")
    told("state_changed", id="t", state="paused")
    home.tower("resume", "t")
    told("order_lifted", kind="pause")
    home.tower("budget", "t", "--tokens", "500")
    told("alert_raised", kind="budget", thread="t")
    home.tower("budget", "t", "off")
    told("alert_cleared", kind="budget")
    until(lambda: "alert_cleared budget" in prose.read_text(), prose.read_text)
    home.tower("daemon", "stop")
    assert (stream.wait(60), b"the daemon went away" in stream.stderr.read()) == (1, True)
