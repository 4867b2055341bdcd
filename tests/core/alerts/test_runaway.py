"""Alerts on loops, silence, log growth, disk space and processes that are left behind."""

import sys
import time

import pytest

from tests.support.home import until
from tests.support.logs import Rollout, Transcript, observe
from tests.support.world import World
from tower.core import events as ev
from tower.core.alerts.runaway import Disk
from tower.core.view.types import Overview


@pytest.fixture
def world():
    world = World()
    world.family("root", "a", "b")
    return world


def calls(world, thread, letters, results=""):
    for index, letter in enumerate(letters):
        world.tell(ev.TokensSpent, thread, ev.Tokens(134_000))
        world.tell(ev.ToolStarted, thread, call := str(world.now), letter, fingerprint=ord(letter))
        world.tell(ev.ToolEnded, thread, call, results[index : index + 1])


def test_a_loop_is_named_with_its_share_of_the_burn(world):
    calls(world, "a", "x" * 91)
    calls(world, "b", "abcdefghi")
    assert world.alerts("loop") == ["`x` 91 times with no progress, 12.1M tokens; 91% of all burn"]
    assert world.alerts("loop", loop=0) == []
    calls(world, "a", "y")
    assert world.alerts("loop") == []


@pytest.mark.parametrize(
    ("letters", "results", "loops"),
    [
        ("x" * 7, "", False),
        ("xy" * 9, "", True),
        ("xaxbxcxdxexfxgxhxix", "", False),
        ("x" * 10, "1111122222", False),
        ("x" * 10, "1" * 10, True),
    ],
)
def test_a_new_call_or_a_new_result_is_progress(world, letters, results, loops):
    calls(world, "a", letters, results)
    assert bool(world.alerts("loop")) == loops


def test_for_a_parent_that_polls_each_child_that_ends_is_progress(world):
    calls(world, "root", "w" * 9)
    assert world.alerts("loop")
    world.tell(ev.TurnEnded, "a", "done")
    calls(world, "root", "w" * 7)
    assert world.alerts("loop") == []


def test_empty_polls_in_real_logs_are_a_loop_and_reading_on_through_a_file_is_none(tmp_path):
    rollout, transcript = Rollout(tmp_path, "poller", time.time() - 40).start(), Transcript(tmp_path, "reader")
    transcript.at = time.time() - 40
    for number in range(10):
        poll = {"name": "write_stdin", "arguments": '{"session_id": 7, "chars": ""}', "call_id": f"c{number}"}
        rollout.line("response_item", type="function_call", **poll)
        transcript.call(f"c{number}", "Read", file_path="/shop/a.py", offset=number * 100)
    alerts = observe(tmp_path).view(False).overview.alerts
    assert [(alert.kind, alert.thread) for alert in alerts] == [("loop", "poller")]


def test_silence_counts_only_while_a_thread_should_be_working(world):
    world.tell(ev.ToolStarted, "root", "1", "wait", "wait")
    world.tell(ev.ToolStarted, "a", "1", "npm install")
    world.order("pause b")
    world.ask("b")
    world.wait(700)
    world.order("resume b")
    assert world.alerts("silent") == ["no sign of life for 11m, in npm install"]


def test_fast_growth_names_the_thread_and_a_low_disk_says_how_long_it_has(world):
    for thread, sizes in (("a", (0, 138 << 20)), ("b", (0, 2 << 20))):
        for size in sizes:
            world.tell(ev.LogRead, thread, "key", "/log", size, written_at=world.now)
    base = Overview(disks=(Disk("/logs", 1500 << 20), Disk("/roomy", 100 << 30)))
    assert [alert.message for alert in world.view(base=base).overview.alerts] == [
        "1.5 GiB free, full in 10m at this rate: /logs. `tower clean` archives old logs",
        "logs grow by 140 MiB a minute, 99% of it from a; 140 MiB so far",
    ]
    world.wait(120)
    assert world.view(base=base).overview.alerts == ()


def test_a_large_log_that_grew_slowly_is_no_alarm(world):
    world.wait(36_000)
    world.tell(ev.LogRead, "a", "key", "/log", 1 << 30, at=1000, written_at=world.now)
    assert world.alerts("log_growth") == []


def test_a_process_that_outlives_its_thread_is_reported_without_a_daemon(home):
    Rollout(home.path, own := home.unique("t")).start().finish()
    stray = home.start(sys.executable, "-c", "import time; time.sleep(300)", env=home.env | {"CODEX_THREAD_ID": own})
    home.start("sleep", "300", env=home.env | {"CODEX_THREAD_ID": home.unique("unknown")})
    (alert,) = until(lambda: home.alerts("orphan"))
    assert alert.startswith(f"1 process outlived it: {stray.pid} ")
    stray.kill()
    stray.wait()
    assert home.alerts("orphan") == []


def test_a_parent_that_polls_is_no_loop_while_a_thread_below_it_makes_progress(world):
    world.family("a", "deep")
    for letter in "abcdefghijkl":
        calls(world, "root", "w")
        calls(world, "a", "w")
        calls(world, "deep", letter)
    assert world.alerts("loop") == []
    for _ in range(10):
        for thread in ("root", "a", "deep"):
            calls(world, thread, "w")
    assert len(world.alerts("loop")) == 3


def test_only_a_sample_from_well_after_the_end_shows_an_orphan(world):
    world.tell(ev.CommandsSampled, "a", ev.Load(), ("7 sleep 300",))
    world.tell(ev.TurnEnded, "a", "killed")
    world.wait(30)
    assert world.alerts("orphan") == []
    world.tell(ev.CommandsSampled, "a", ev.Load(), ("7 sleep 300",))
    assert world.alerts("orphan") == ["1 process outlived it: 7 sleep 300"]
