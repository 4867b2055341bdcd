"""Orders as they are typed, the config's standing rules, the default budget and `tower du`."""

import json
import shutil
import sys
import time

import pytest

from tests.support.home import until
from tests.support.hooks import hook, passes_in_silence
from tests.support.logs import Rollout
from tests.support.paths import CAPTURE_FOLDER
from tower.core import units
from tower.core.errors import TowerError
from tower.core.orders import parse

CONFIG = ".config/tower/config.toml"


def standing(home, which):
    return json.loads(home.tower("orders", "--json").stdout)[which]


@pytest.mark.parametrize(
    ("read", "text", "value"),
    [
        (units.whole, "5M", 5_000_000),
        (units.whole, "1.5k", 1500),
        (units.whole, "1,000,000", 1_000_000),
        (units.whole, "0", 0),
        (units.byte_count, "20GiB", 20 << 30),
        (units.byte_count, "500 MB", 500_000_000),
        (units.dollars, "$12.50", 12.5),
        (units.hours, "22-6:30", units.Hours(1320, 390)),
    ],
)
def test_quantities(read, text, value):
    assert read(text) == value


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("budget all --tokens lots", "'lots' is not a whole number"),
        ("budget all --tokens 1,5M", "'1,5M' is not a whole number"),
        ("budget all --spawns 2.5", "'2.5' is not a whole number"),
        ("budget all --usd -1", "not an amount of dollars"),
        ("budget all --log-bytes " + "9" * 400, "not a size"),
        ("budget all", "write it as: budget TARGET"),
        ("budget all off --tokens 5", "write it as"),
        ("waves all 0", "'0' is not a limit"),
        ("waves all 3 --hours 1-2", "waves has no option --hours"),
        ("throttle all 3 --hours 25-26", "not a span of hours"),
        ("tools all builds 1", "read|write|shared|external"),
        ("slow all", "type one of"),
    ],
)
def test_an_order_that_makes_no_sense_says_how_to_write_it(text, words):
    with pytest.raises(TowerError) as error:
        parse.parse(text)
    assert words in str(error.value)


def test_every_new_order_survives_a_restart_with_its_terms(home):
    for order in (
        "throttle provider:zai auto --hours 13-18", "rate model:m 60", "waves all 8 --gap 30s --confirm",
        "budget all --tokens 5M --usd 12.5 --log-bytes 1GiB", "budget all --usd off", "tools all external ask",
        "tools all external 2",
    ):  # fmt: skip
        home.tower(*order.split())
    home.tower("daemon", "stop")
    wanted = [
        {"kind": "throttle", "auto": True, "hours": "13:00-18:00"},
        {"kind": "rate", "target": "model:m", "limit": 60},
        {"kind": "waves", "limit": 8, "gap": 30, "confirm": True},
        {"kind": "budget", "budget": {"tokens": 5_000_000, "log_bytes": 1 << 30}},
        {"kind": "tools", "class": "external", "limit": 2, "ask": True},
    ]
    found = standing(home, "orders")
    assert [{key: order[key] for key in terms} for order, terms in zip(found, wanted, strict=True)] == wanted
    assert home.tower("budget", "all", "--tokens", "lots", check=False).returncode == 2


def test_attach_names_the_default_budget_which_ends_with_detach_or_by_config(home):
    assert "200 spawns, depth 5, 20 GiB of logs" in home.tower("attach", "codex", "--yes").stdout
    assert ([rule["source"] for rule in standing(home, "rules")], standing(home, "orders")) == (["default"], [])
    config = home.write(CONFIG, "default_budget = false")
    assert standing(home, "rules") == []
    config.unlink()
    home.tower("detach")
    assert (standing(home, "rules"), (home.state / "armed").exists()) == ([], False)


def test_a_rule_takes_hold_when_the_file_is_saved_and_a_broken_file_changes_nothing(home):
    Rollout(home.path, "t", time.time() - 5).start().spend("1", 1000)
    home.tower("attach", "codex", "--yes")
    home.write(CONFIG, '\ufeffrules = [\r\n  "budget all --tokens 1k",\r\n]\r\n')
    until(lambda: len(standing(home, "rules")) == 2)
    call = hook(home)
    home.until_state("t", "paused")

    home.write(CONFIG, 'rules = ["budget all --tokens plenty"]')
    assert "rules.1: 'plenty' is not a whole number" in home.tower("ls", check=False).stderr
    assert call.poll() is None
    home.write(CONFIG, 'rules = ["budget all --tokens 2k"]')
    assert passes_in_silence(call)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('rules = ["kill all"]', "rules.1: a rule sets one of"),
        ('rules = ["waves 01a2 3"]', "rules.1: a rule's target is all"),
        ('rules = ["waves all 3", "waves all 4"]', "rules.2: an earlier rule already sets waves"),
        ("rules = [3]", "rules.1: must be text"),
        ('[tools]\nbuilds = ["make"]', "tools.builds: unknown key: choose from read, write, shared, external (line 2)"),
        ('[tools]\nread = ["it\'s"]', "tools.read.1: No closing quotation"),
        ('[alerts]\nsilence = "long"', "alerts.silence: 'long' is not a duration"),
        ("[alerts]\nloops = 3", "alerts.loops: unknown key"),
    ],
)
def test_a_bad_rule_is_named(home, text, words):
    home.write(CONFIG, text)
    (line,) = home.tower("orders", check=False).stderr.splitlines()
    assert words in line


def test_thresholds_come_from_the_config(home):
    Rollout(home.path, "t", time.time() - 5).start()
    assert home.alerts("log_growth") == []
    home.write(CONFIG, '[alerts]\nlog_growth = 100\nfree_disk = "8000TB"\nloop = "off"')
    assert [alert["kind"] for alert in home.ls()["alerts"]] == ["low_disk", "log_growth"]


def test_what_children_cost_to_start_is_kept_for_later_runs(home):
    earlier = Rollout(home.path, "old").start().finish(), Rollout(home.path, "kid", parent_thread_id="old")
    earlier[1].start().spend("1", 70_000).finish()
    home.tower("attach", "codex", "--yes")
    assert len(home.ls()["threads"]) == 2
    home.tower("daemon", "stop")
    for log in earlier:
        log.path.unlink()
    Rollout(home.path, "t", time.time() - 5).start()
    assert "about 70k tokens ($0.35), going by earlier runs" in home.tower("waves", "t", "8").stdout


OLD_DAEMON = """
import json, os, socket, sys
server = socket.socket(socket.AF_UNIX)
server.bind(sys.argv[1])
server.listen()
while True:
    with server.accept()[0] as connection, connection.makefile("rw") as stream:
        welcome = {"type": "Welcome", "pid": os.getpid(), "folders": [], "warning": ""}
        known = stream.readline() == "tower 1\\n"
        print(json.dumps(welcome if known else {"type": "Failed", "reason": "another version"}), file=stream)
"""


def test_a_daemon_from_before_an_upgrade_is_replaced(home):
    home.state.mkdir(parents=True)
    old = home.start(sys.executable, "-c", OLD_DAEMON, home.state / "daemon.sock")
    until((home.state / "daemon.sock").exists)
    assert "waves 3 on all" in home.tower("waves", "all", "3").stdout
    assert old.wait(10) < 0


def test_du_adds_up_each_swarm_of_every_runtime_and_touches_nothing(home):
    for capture in ("codex-nested", "claude-fanout", "opencode-fanout", "dsh-fanout"):
        shutil.copytree(CAPTURE_FOLDER / capture / "home", home.path, dirs_exist_ok=True)
    threads = home.ls("--all")["threads"]
    parents = {thread["id"]: thread["parent"] for thread in threads}
    expected = dict.fromkeys((id for id, parent in parents.items() if parent is None), 0)
    for thread in threads:
        root = thread["id"]
        while parents[root]:
            root = parents[root]
        expected[root] += thread["log_bytes"] if thread["runtime"] != "opencode" else 0

    def files():
        return {path: path.stat().st_size for path in home.path.rglob("*") if path.is_file()}

    before, swarms = files(), json.loads(home.tower("du", "--json").stdout)["swarms"]
    assert {s["id"]: s["log_bytes"] if s["runtime"] != "opencode" else 0 for s in swarms} == expected
    assert [swarm["log_bytes"] for swarm in swarms] == sorted((swarm["log_bytes"] for swarm in swarms), reverse=True)
    assert (all(swarm["log_bytes"] for swarm in swarms), sum(swarm["threads"] for swarm in swarms)) == (
        True,
        len(threads),
    )
    assert len(home.tower("du").stdout.splitlines()) > len(swarms)
    assert files() == before


@pytest.mark.parametrize("text", ["model all OFF", "Throttle all Auto", "tools all Shared ASK", "budget all --usd Off"])
def test_keywords_mean_the_same_in_any_case(text):
    assert parse.parse(text) == parse.parse(text.lower())
