"""What a request costs, by its model's spelling, its provider, its terms and its time."""

import threading
from datetime import datetime

import pytest

from tests.runtimes.dsh.test_logs import Session
from tests.runtimes.opencode.test_logs import Writer
from tests.support.logs import Rollout, Transcript, look, rows, usage
from tests.support.world import World
from tower.config import Price
from tower.core import events as ev
from tower.ingest import price_list
from tower.ingest.prices import Prices
from tower.link import documents
from tower.runtimes.common.request_run import RequestRun

NOON = datetime.fromisoformat("2026-12-22T12:00Z").timestamp()
TOKENS = ev.Tokens(100_000, 0, 0, 10_000)


def quote(model, at=NOON, configured=None, **fields):
    return Prices(configured or {}).quote(ev.TokensSpent("t", at, TOKENS, model, TOKENS.input, **fields))


def sure(usd):
    return pytest.approx(usd), ""


@pytest.mark.parametrize(
    ("model", "provider", "usd"),
    [
        ("claude-opus-5-6", None, 0.6),
        ("claude-opus-5-6[1m]", None, 0.6),
        ("anthropic/claude-4.6-opus-20260205", None, 0.75),
        ("openrouter/anthropic/claude-sonnet-4.5", None, 0.45),
        ("global.anthropic.claude-opus-4-5-20251101-v1:0", None, 0.75),
        ("bedrock/eu.anthropic.claude-opus-5-6", None, 0.66),
        ("arn:aws:bedrock:us-east-1:1:inference-profile/us.anthropic.claude-opus-4-6-v1", "bedrock", 0.825),
        ("claude-opus-4-5@20251101", "vertex", 0.75),
        ("anthropic--claude-4.5-sonnet", None, 0.45),
        ("claude-opus-4-6-fast", None, 4.5),
        ("openai/gpt-5.4", None, 0.4),
        ("gpt-5.4", "my-gateway", 0.4),
        ("glm-5.1", None, 0.184),
        ("GLM-5.1", "zai-coding-plan", 0.184),
        ("glm-5.1", "zhipuai", 0.1159),
    ],
)
def test_a_model_is_priced_under_each_spelling_as_its_provider_sells_it(model, provider, usd):
    assert quote(model, provider=provider) == sure(usd)


def test_a_model_that_is_not_listed_has_no_price():
    assert quote("claude-opus-9") == (None, "")


@pytest.mark.parametrize(
    ("model", "tier", "usd"),
    [
        ("claude-opus-5-6", "fast", 1.2),
        ("claude-opus-4-7", "fast", 4.5),
        ("claude-opus-5-6", "batch", 0.3),
        ("gpt-5.4", "priority", 0.8),
        ("gpt-5.4", "flex", 0.2),
    ],
)
def test_a_tier_has_its_own_price(model, tier, usd):
    assert quote(model, terms=ev.Terms(tier)) == sure(usd)


def test_a_tier_costs_the_same_before_the_day_on_which_the_list_checked_it():
    assert quote("gpt-5.4", NOON - 200 * 86_400, terms=ev.Terms("priority")) == sure(0.8)


def test_peak_hours_cost_more_on_the_same_day():
    prices = Prices({})
    hours = (0.9, 1, 3.9, 4, 6, 12)
    spent = [ev.TokensSpent("t", NOON + 3600 * (hour - 12), TOKENS, "deepseek-flash") for hour in hours]
    assert list(map(prices.cost, spent)) == pytest.approx([0.021, 0.042, 0.042, 0.021, 0.042, 0.021])


def test_a_configured_price_rises_with_the_tier_unless_the_tier_has_one_of_its_own():
    configured = {"claude-opus-5-6": Price(1, 1, 1, 1, 1), "mine:turbo": Price(3, 3, 3, 3, 3)}
    assert quote("claude-opus-5-6", configured=configured, terms=ev.Terms("fast")) == sure(0.22)
    assert quote("mine", configured=configured, terms=ev.Terms("turbo")) == sure(0.33)


def claude_thread(home, model="claude-opus-5-6", **fields):
    """Logs a reply for which Claude Code itself counts $0.0066, and repeats it as the log does for each block."""
    counts = {"input_tokens": 1000, "cache_read_input_tokens": 3000, "cache_creation_input_tokens": 200}
    message = {"id": "m", "model": model, "stop_reason": "end_turn", "content": "Done."}
    log = Transcript(home, "s").user("Go.")
    for output in (1, 20, 50, 50):
        log.line("assistant", message=message | {"usage": counts | {"output_tokens": output} | fields})
    thread = documents.of_thread(rows(home)["s"])
    assert documents.of_thread(look(home).rows["s"]) == thread
    return thread


@pytest.mark.parametrize(
    ("fields", "usd"),
    [
        ({"speed": "standard", "inference_geo": "not_available", "service_tier": "standard"}, 0.0066),
        ({"speed": "fast"}, 0.0132),
        ({"inference_geo": "us"}, 0.00726),
        ({"server_tool_use": {"web_search_requests": 10, "web_fetch_requests": 3}}, 0.1066),
        ({"speed": "fast", "inference_geo": "us", "server_tool_use": {"web_search_requests": 1}}, 0.02452),
    ],
)
def test_claude_codes_terms_cost_what_it_counts_itself(tmp_path, fields, usd):
    thread = claude_thread(tmp_path, **fields)
    assert thread["cost_usd"] == pytest.approx(usd)
    assert "cost_estimate" not in thread


@pytest.mark.parametrize(
    ("fields", "cause", "least"),
    [
        ({"speed": "ludicrous"}, "the tier ludicrous", 0.0132),
        ({"inference_geo": "mars"}, "the region mars", 0.00726),
        ({"server_tool_use": {"code_execution_requests": 2}}, "code_execution", 0.0066),
        ({"model": "glm-5.1", "server_tool_use": {"web_search_requests": 2}}, "web searches", 0.02),
    ],
)
def test_what_has_no_price_makes_the_cost_unknown_and_leaves_an_estimate(tmp_path, fields, cause, least):
    thread = claude_thread(tmp_path, **fields)
    assert thread["cost_usd"] is None
    assert cause in thread["cost_estimate"]["reason"]
    assert thread["cost_estimate"]["usd"] >= least


def test_codex_pays_for_the_tier_in_its_settings_and_for_its_searches(tmp_path):
    log = Rollout(tmp_path, "t").start().spend("1", 100_000, "gpt-5.4")
    log.event("thread_settings_applied", thread_settings={"service_tier": "priority"}).spend("2", 100_000, "gpt-5.4")
    log.event("thread_settings_applied", thread_settings={})
    for action in ("search", "open_page", "search"):
        log.line("response_item", type="web_search_call", action={"type": action})
    log.spend("3", 100_000, "gpt-5.4").finish()
    assert rows(tmp_path)["t"].cost == pytest.approx(0.25 + 0.5 + 0.25 + 0.02)


def test_each_runtime_is_priced_by_the_provider_that_it_logs(tmp_path):
    codex = Rollout(tmp_path, "t", model_provider="zhipuai").start()
    codex.line("token_usage_record", response_id="1", model="glm-5.1", usage=usage(10_000))
    Session(tmp_path).add("request/context", provider="zhipuai", model="glm-5.1").spend(10_000)
    database = Writer(tmp_path)
    database.session("o")
    database.message("o", "m", modelID="glm-5.1", providerID="zhipuai", tokens={"input": 10_000}, finish="stop")
    database.connection.close()
    assert [row.cost for row in rows(tmp_path).values()] == pytest.approx([0.0083] * 3, rel=0.01)


def test_a_cost_budget_counts_an_estimate_and_says_so():
    world = World()
    world.start("root")
    world.order("budget root --usd 1")
    world.tell(ev.TokensSpent, "root", TOKENS, cost=1.5, doubt="no price is known for the tier x on m")

    assert not world.granted(world.ask("root"))
    assert any("estimate" in words and "the tier x on m" in words for words in world.alerts("budget"))


@pytest.mark.parametrize(("odd", "usd"), [({"speed": "odd"}, 7.2), ({"server_tool_use": {"odd_requests": 1}}, 6.0)])
def test_a_doubt_about_one_request_among_many_outlasts_the_index(tmp_path, odd, usd):
    log = Transcript(tmp_path, "s").user("Go.")
    for number, fields in enumerate([{}, {}, odd, {}, {}]):
        log.reply(str(number), 100_000, "tool_use", counts={"input_tokens": 100_000} | fields, requestId=str(number))
    row = look(tmp_path).rows["s"]
    assert (row.cost, "odd" in row.cost_doubt) == (pytest.approx(usd), True)


def test_the_list_is_first_loaded_off_the_event_loop(tmp_path, monkeypatch):
    load, callers = price_list.load, []
    monkeypatch.setattr(price_list, "load", lambda: callers.append(threading.current_thread()) or load())
    Rollout(tmp_path, "t").start().spend("1", 100_000)
    assert rows(tmp_path)["t"].cost
    assert callers[0] is not threading.main_thread()


@pytest.mark.parametrize(
    ("uncached", "cached", "usd_per_million"),
    [
        ([1000, 2000], [100_000, 200_000], 5),
        ([200_000, 1000], [1000, 200_000], 5),
        ([100_000, 100_000], [200_000, 300_000], 10),
        ([1000, 100_000], [1000, 200_000], None),
    ],
)
def test_a_run_of_requests_has_a_price_only_if_all_its_prompts_are_in_one_step(uncached, cached, usd_per_million):
    like = ev.TokensSpent("t", NOON, ev.Tokens(), "gpt-5.5")
    run = RequestRun("t", NOON, like, [NOON, NOON], uncached, cached, [0, 0], [1, 1], [0, 0])

    price = Prices({}).price_of(run)

    assert (price and price.input) == usd_per_million


@pytest.mark.parametrize(
    ("model", "hours", "has_one_price"),
    [
        ("gpt-5.5", [23.9, 24.1], True),
        ("deepseek-flash", [1, 2, 3.9], True),
        ("deepseek-flash", [0.9, 1], False),
        ("deepseek-flash", [0.9, 2, 4], False),
    ],
)
def test_a_run_of_requests_keeps_its_price_for_as_long_as_the_rates_stay_the_same(model, hours, has_one_price):
    like = ev.TokensSpent("t", NOON, ev.Tokens(), model)
    times = [NOON + 3600 * (hour - 12) for hour in hours]
    ones = [1] * len(times)
    run = RequestRun("t", times[-1], like, times, ones, ones, ones, ones, ones)

    assert (Prices({}).price_of(run) is not None) == has_one_price
