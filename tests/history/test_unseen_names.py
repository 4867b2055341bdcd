"""A provider or a model that tower has never seen gets a warning, wherever it was typed."""

from tests.support.logs import Rollout
from tests.support.plans import fake_agent, plan


def test_a_typo_is_named_with_the_nearest_that_was_seen(home):
    Rollout(home.path, "t", model_provider="openai").start().spend("r1", 100)
    assert "provider opnai yet; the nearest is openai" in home.tower("throttle", "provider:opnai", "2").stderr
    assert home.tower("throttle", "provider:OpenAI", "2").stderr == ""
    home.write(".config/tower/config.toml", 'rules = "rate model:gtp-5.5 10"')
    assert "the nearest is gpt-5.5" in home.tower("config").stderr
    fake_agent(home, "codex", "true")
    path = plan(home, 'isolate = "none"', a={"agent": "codex", "prompt": "x", "model": "gpt-55"})
    assert "the nearest is gpt-5.5" in home.tower("run", path, "--dry-run").stderr
    assert "the nearest is gpt-5.5" in home.tower("model", "all", "gpt-55").stderr
