"""The ways in which rollouts mislead a reader."""

import json
import time

import pytest
from genai_prices import Usage, calc_price

from tests.support.logs import Rollout, observe, rows
from tower.config import Config, Price
from tower.core.events import Tokens
from tower.core.view.parts import detail


def totals(home):
    return {row.id: row.tokens.total for row in rows(home).values()}


def test_cache_figures_are_taken_out_of_the_input(tmp_path):
    counts = {"input_tokens": 100, "cached_input_tokens": 40, "cache_write_input_tokens": 30, "output_tokens": 9}
    Rollout(tmp_path, "t").start().line("token_usage_record", response_id="1", usage=counts)
    assert rows(tmp_path)["t"].tokens == Tokens(30, 40, 30, 9)


def test_a_repeated_count_is_counted_once(tmp_path):
    Rollout(tmp_path, "t").start().count(130, 130).count(130, 130).count(200, 70).count(130, 130)
    assert totals(tmp_path) == {"t": 200}


def test_a_count_that_has_only_a_total_adds_its_growth(tmp_path):
    log = Rollout(tmp_path, "t").start().count(100, 100)
    for total in (130, 130, 200):
        log.event("token_count", info={"total_token_usage": {"input_tokens": total}})
    assert totals(tmp_path) == {"t": 200}


def test_a_thread_resumed_after_an_upgrade_holds_both_formats(tmp_path):
    log = Rollout(tmp_path, "t").start("1").count(100, 100).finish()
    log.start("2").count(100, 100).spend("a", 50).count(150, 50).spend("b", 7).finish()
    log.start("3").count(157, 7).spend("c", 1)
    assert totals(tmp_path) == {"t": 158}


def test_a_legacy_fork_is_matched_against_its_origin(tmp_path):
    Rollout(tmp_path, "origin").start().count(60, 60).count(100, 40).count(400, 300)
    Rollout(tmp_path, "fork", forked_from_id="origin").start().count(60, 60).count(100, 40).count(150, 50)
    assert totals(tmp_path) == {"origin": 400, "fork": 50}
    assert rows(tmp_path)["fork"].parent is None


def test_replays_with_no_sign_of_a_fork_and_siblings_with_equal_usage(tmp_path):
    Rollout(tmp_path, "parent").count(100, 100)
    for name in ("a", "b"):
        spawn = {"subagent": {"thread_spawn": {"parent_thread_id": "parent", "agent_nickname": name}}}
        Rollout(tmp_path, name, source=spawn).count(100, 100).count(130, 30)
    assert totals(tmp_path) == {"parent": 100, "a": 30, "b": 30}
    assert rows(tmp_path)["a"].parent == "parent"


def test_a_fork_whose_origin_is_gone_is_told_by_the_burst_of_its_copy(tmp_path):
    log = Rollout(tmp_path, "fork", forked_from_id="gone")
    log.at -= 1.4
    log.count(100, 100).start().count(130, 30)
    assert totals(tmp_path) == {"fork": 30}


def test_a_revert_gives_one_thread_two_files(tmp_path):
    first = Rollout(tmp_path, "t").start("1").spend("a", 100).count(100, 100).finish()
    Rollout(tmp_path, "t", first.at, "_other", history_base={"thread_id": "t"}).start("2").count(100, 100).spend("b", 5)
    assert totals(tmp_path) == {"t": 105}


def test_the_providers_words_reach_the_alert_and_the_detail(tmp_path):
    error = {"message": "You have hit your usage limit.", "codex_error_info": "usage_limit_exceeded"}
    Rollout(tmp_path, "t").start().event("task_complete", error=error)
    monitor = observe(tmp_path)
    assert [alert.kind for alert in monitor.view(True).overview.alerts] == ["quota"]
    assert detail(monitor.tree.threads["t"], monitor.snapshot(), lambda call: None).error == error["message"]


def test_a_question_shows_from_the_log_alone(tmp_path):
    arguments = json.dumps({"questions": [{"question": "Which database?"}]})
    log = Rollout(tmp_path, "t", time.time() - 10).start()
    log.line("response_item", type="function_call", name="request_user_input", call_id="1", arguments=arguments)
    assert (rows(tmp_path)["t"].state, rows(tmp_path)["t"].reason) == ("asking", "Which database?")


@pytest.mark.parametrize(
    ("version", "novel", "alerts"),
    [("0.177.3", True, 0), ("0.200.0", False, 0), ("0.200.0", True, 1), ("1.0.0", False, 1)],
)
def test_a_newer_version_is_read_and_flagged_once(tmp_path, version, novel, alerts):
    for name in ("a", "b"):
        Rollout(tmp_path, name, cli_version=version).start().line("novel" if novel else "world_state").spend("1", 5)
    found = observe(tmp_path).view(True).overview.alerts
    assert totals(tmp_path) == {"a": 5, "b": 5}
    assert [(alert.kind, f"Codex {version} is newer" in alert.message) for alert in found] == [
        ("unreadable", True)
    ] * alerts


def test_an_open_turn_with_no_process_is_lost(tmp_path):
    Rollout(tmp_path, "t").start()
    assert rows(tmp_path)["t"].state == "lost"


def test_cost_follows_the_price_list_its_tiers_and_the_config(tmp_path):
    for name, tokens in (("small", 1000), ("large", 900_000)):
        Rollout(tmp_path, name).start().spend("1", tokens)
    Rollout(tmp_path, "own").start().spend("1", 2_000_000, model="homemade")
    Rollout(tmp_path, "unknown").start().spend("1", 5, model="unheard-of")
    found = observe(tmp_path, Config(prices={"homemade": Price(3, 0, 0, 0, 0)})).view(True).rows

    for name, tokens in (("small", 1000), ("large", 900_000)):
        assert found[name].cost == pytest.approx(float(calc_price(Usage(input_tokens=tokens), "gpt-5.5").total_price))
    assert (found["own"].cost, found["unknown"].cost) == (6, None)


def test_plan_usage_is_read_and_a_new_shape_of_it_costs_no_tokens(tmp_path):
    log = Rollout(tmp_path, "t", model_provider="openai").start()
    window = {"used_percent": 97.0, "window_minutes": 300, "resets_at": int(log.at) + 7200}
    log.event("token_count", info=None, rate_limits={"primary": window, "secondary": None})
    log.event("token_count", info={"last_token_usage": {"input_tokens": 5}}, rate_limits={"primary": [1]})
    view = observe(tmp_path).view(True)
    assert view.overview.subscriptions[0].describe(view.at) == "openai plan 97% of 5h, resets in 1h"
    assert view.rows["t"].tokens.total == 5
