"""`tower metrics` is read back with Prometheus's own parser."""

import time

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.home import until
from tests.support.hooks import hook
from tests.support.logs import Rollout


def series(text):
    """Maps the name of each sample, followed by its labels' values in the order of their names, to its value."""
    samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
    found = {(each.name, *(value for _, value in sorted(each.labels.items()))): each.value for each in samples}
    assert len(found) == len(samples)
    return found


def test_metrics_cover_each_host_with_or_without_a_daemon_and_hold_no_agents_text(home, network):
    box2, now = network.box2, int(time.time())
    network.connect("box2")
    near = Rollout(home.path, "near-id", now - 5, model_provider="openai").start()
    near.event("user_message", message="A secret.")
    window = {"used_percent": 97.0, "window_minutes": 300, "resets_at": now + 7200}
    near.event("token_count", info=None, rate_limits={"primary": window})
    near.spend("1", 600).spend("2", 100).finish()
    Rollout(box2.path, "t", now - 5).start().spend("1", 250)
    box2.write(".config/tower/config.toml", 'rules = ["throttle all 5", "budget all --tokens 1000"]\n')
    box2.tower("attach", "codex", "--yes")
    box2.tower("budget", "all", "--usd", "20", "--per", "day")
    box2.tower("pause", "t")
    hook(box2)
    box2.until_state("t", "paused")

    printed = home.tower("--read-only", "metrics")

    found = series(printed.stdout)
    expected = {
        ("tower_host_up", "local"): 1,
        ("tower_host_up", "box2"): 1,
        ("tower_threads", "local", "done"): 1,
        ("tower_threads", "local", "paused"): 0,
        ("tower_threads", "box2", "paused"): 1,
        ("tower_tokens", "local", "input", "codex"): 700,
        ("tower_holds", "box2", "pause"): 1,
        ("tower_limit", "box2", "throttle", "all"): 5,
        ("tower_budget_limit", "box2", "usd", "false", "all"): 20,
        ("tower_budget_used_ratio", "box2", "tokens"): 0.25,
        ("tower_alerts", "box2", "rate_limit"): 0,
        ("tower_quota_used_ratio", "local", "openai", "300"): 0.97,
        ("tower_quota_reset_timestamp_seconds", "local", "openai", "300"): now + 7200,
    }
    assert {key: found.get(key) for key in expected} == expected
    assert found["tower_cost_usd", "local", "codex"] == pytest.approx(700 * 5 / 1e6)
    assert ("tower_budget_used", "box2", "usd", "false", "all") in found
    assert {key: value for key, value in found.items() if "gpu1" in key} == {("tower_host_up", "gpu1"): 0}
    assert "gpu1: cannot connect" in printed.stderr
    assert not any(words in printed.stdout for words in ("secret", "near-id", "shop"))
    until(lambda: not home.processes(), "metrics to leave nothing behind")
