"""`tower spend` counts each request once, on its own local day."""

import json
import shutil
import sys
from datetime import UTC, datetime

import pytest

from tests.history.captures import each_format
from tests.support.archiving import clean, make_old
from tests.support.logs import Rollout, Transcript, rows
from tower import days
from tower.cli.parser.commands import Grouping
from tower.cli.spend import GROUPINGS, show
from tower.config import Config
from tower.core.errors import TowerError
from tower.core.events import Tokens
from tower.core.spend import SpendTotal
from tower.history.spend import expenses

PRICES = "[prices]\nours = { input = 1000.0, output = 0.0 }\n"


def utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp()


@pytest.fixture
def spend(home, monkeypatch, capsys, in_utc):
    """Runs the command in this process. One session goes on over the midnight that ends a Saturday and a month."""
    monkeypatch.setenv("HOME", str(home.path))
    home.write(".config/tower/config.toml", PRICES)
    root = Rollout(home.path, "root", utc("2026-02-28T23:59:55")).start()
    root.spend("r1", 100, "ours").spend("r2", 20, "ours").finish()
    child = Rollout(home.path, "child", utc("2026-03-02T10:00"), parent_thread_id="root", cwd="/shop/sub")
    child.start().spend("r3", 3, "unheard-of").finish()
    Transcript(home.path, "other", at=utc("2026-03-02T20:00")).user("Hello").reply("r4", 4000)

    def run(by="day", since=None, until=None, as_json=True):
        show(by, since, until, as_json)
        return capsys.readouterr().out

    return run


def tokens(printed):
    document = json.loads(printed)
    assert document["version"] == 1
    return {row["key"]: sum(row["tokens"].values()) for row in document["rows"]}


def test_each_grouping_has_its_keys(spend):
    assert list(tokens(spend()).items()) == [("2026-02-28", 100), ("2026-03-01", 20), ("2026-03-02", 4003)]
    assert tokens(spend("week")) == {"2026-02-23": 120, "2026-03-02": 4003}
    assert tokens(spend("month")) == {"2026-02": 100, "2026-03": 4023}
    assert tokens(spend("project")) == {"/shop": 4123}
    assert tokens(spend("model")) == {"ours": 120, "unheard-of": 3, "claude-sonnet-5": 4000}
    assert tokens(spend("runtime")) == {"codex": 123, "claude": 4000}
    assert tokens(spend("host")) == {"local": 4123}
    assert list(GROUPINGS) == list(Grouping)


def test_the_command_counts_by_local_days_with_or_without_the_parser(home, spend):
    for words in (["spend", "--by", "model", "--json"], ["--read-only", "spend", "--json", "--by=model"]):
        assert home.tower(*words).stdout == spend("model")
    assert home.tower("spend", "--by", "colour", check=False).returncode == 2
    home.env["TZ"] = "NPT-5:45"
    assert tokens(home.tower("spend", "--json").stdout) == {"2026-03-01": 120, "2026-03-02": 3, "2026-03-03": 4000}
    assert not home.processes()


def test_a_span_is_exact_and_includes_the_days_that_name_its_ends(spend):
    assert tokens(spend(since="2026-03-01", until="2026-03-01")) == {"2026-03-01": 20}
    assert tokens(spend(since="2026-03-02T10:00:05")) == {"2026-03-02": 4000}
    assert tokens(spend(until="2026-03-01T09:00+09:00")) == {"2026-02-28": 100}
    assert spend(since="1s", as_json=False) == "Nothing was spent in that time.\n"
    with pytest.raises(TowerError, match="--until is before --since"):
        spend(since="2026-03-05", until="2026-03-01")


def test_tokens_without_a_price_are_shown_as_such(spend):
    codex = next(row for row in json.loads(spend("runtime"))["rows"] if row["key"] == "codex")
    assert (codex["cost_usd"], codex["cost_estimate"]["usd"], codex["unpriced_tokens"]) == (None, 0.12, 3)
    table = spend("model", as_json=False)
    figures = {line.split()[0]: line.split()[5:] for line in table.splitlines() if line}
    assert (figures["ours"], figures["unheard-of"]) == (["120", "0.12"], ["3", "?", "3"])
    assert figures["total"][1].endswith("+")
    assert "3 tokens have no price: set one for unheard-of" in table


def test_a_cost_that_is_only_an_estimate_is_counted_and_says_so(home, spend):
    log = Transcript(home.path, "fast", at=utc("2026-04-01T10:00")).user("Hello")
    for number in range(3):
        log.reply(f"fast {number}", 100_000, counts={"speed": "unheard-of"})
    (row,) = json.loads(spend(since="2026-04-01"))["rows"]
    estimate = row["cost_estimate"]
    assert (row["cost_usd"], estimate["usd"]) == (None, pytest.approx(rows(home.path)["fast"].cost))
    assert f"+ The cost may be higher: {estimate['reason']}." in spend(as_json=False)


@each_format
def test_on_real_logs_the_total_is_that_of_the_tree_even_once_they_are_archived(capture, tmp_path):
    shutil.copytree(capture / "home", tmp_path, dirs_exist_ok=True)

    def total():
        return SpendTotal.of(
            expenses({"HOME": str(tmp_path)}, Config(), None, None, lambda done, total: None, pytest.fail)
        )

    threads = rows(tmp_path).values()
    before = total()
    assert before.tokens == sum((row.tokens for row in threads), Tokens())
    if not before.unpriced:
        assert before.cost == pytest.approx(sum(row.cost or 0 for row in threads))
    make_old(tmp_path)
    clean(tmp_path)
    assert (total().tokens, total().priced_cost) == (before.tokens, pytest.approx(before.priced_cost))


@pytest.mark.usefixtures("in_utc")
def test_a_bound_can_be_a_day_in_words_or_a_duration():
    now = utc("2026-03-02T10:00")
    assert days.parse_bound("Today", now, is_end=False) == utc("2026-03-02")
    assert days.parse_bound("yesterday", now, is_end=True) == utc("2026-03-02")
    assert days.parse_bound(" 7d ", now, is_end=False) == utc("2026-02-23T10:00")
    for text in ("", "soon", "2026-02-30", "9999-12-31"):
        with pytest.raises(TowerError, match="is not a time"):
            days.parse_bound(text, now, is_end=True)


def test_a_recording_keeps_the_spend_of_a_log_that_is_gone(home):
    root = Rollout(home.path, "root").start().spend("r1", 100).finish()
    child = Rollout(home.path, "child", parent_thread_id="root", cwd="/shop/sub").start().spend("r2", 20).finish()
    home.tower("daemon", "start")
    home.tower("report", "root")
    home.tower("daemon", "stop")
    before = json.loads(home.tower("spend", "--by", "project", "--json").stdout)
    assert before["total"]["tokens"]["input"] == 120
    for log in (child, root):
        log.path.unlink()
        assert json.loads(home.tower("spend", "--by", "project", "--json").stdout) == before


def test_spend_and_search_load_no_event_loop(home):
    program = "import sys, tower.cli.search, tower.cli.spend, tower.history.search, tower.history.spend, os\n"
    program += "tower.history.logs.registry.load(os.environ); print('asyncio' in sys.modules)"
    assert home.run(sys.executable, "-c", program).stdout.strip() == "False"
