"""Claude Code's provider follows its endpoint, and its context window is the one that its hooks give."""

import json

import pytest

from tests.support.logs import Transcript, observe
from tests.support.world import World
from tower.core import events as ev
from tower.core.orders.scope import Scope
from tower.core.orders.types import Pause
from tower.host.changes import Observed
from tower.runtimes.claude import providers
from tower.runtimes.claude.hooks import SessionHooks
from tower.runtimes.claude.modes import SessionMode
from tower.runtimes.common import hook_payload


@pytest.mark.parametrize(
    ("environ", "provider"),
    [
        ({"ANTHROPIC_BASE_URL": "https://api.z.ai/api/anthropic"}, "zai"),
        ({"ANTHROPIC_BASE_URL": " HTTPS://API.DEEPSEEK.COM:443/anthropic"}, "deepseek"),
        ({"ANTHROPIC_BASE_URL": "https://api.z.ai", "CLAUDE_CODE_USE_BEDROCK": "1"}, "bedrock"),
        ({"ANTHROPIC_BASE_URL": "https://api.anthropic.com", "CLAUDE_CODE_USE_VERTEX": "0"}, "anthropic"),
        ({"ANTHROPIC_BASE_URL": "https://quiz.ai"}, None),
        ({"ANTHROPIC_BASE_URL": "http://[broken"}, None),
        ({}, None),
    ],
)
def test_the_environment_names_the_provider_of_a_known_endpoint(environ, provider):
    assert providers.of_environment(environ.get) == provider


@pytest.mark.parametrize(
    ("route", "id", "model", "provider"),
    [
        (None, "msg_01", "claude-opus-5-6", "anthropic"),
        (None, "msg_bdrk_01", "claude-opus-5-6", "bedrock"),
        (None, "msg_01", "us.anthropic.claude-opus-5-6", "bedrock"),
        ("vertex", "msg_01", "claude-opus-5-6", "vertex"),
        ("customEndpoint", "msg_01", "GLM-5.1", "zai"),
        ("customEndpoint", "gen-01", "glm-5.1", "openrouter"),
    ],
)
def test_a_transcript_shows_who_served_its_replies(tmp_path, route, id, model, provider):
    log = Transcript(tmp_path, "s").user("Go.").line("api-request-route", provider=route)
    log.line("assistant", message={"id": id, "model": model, "usage": {"output_tokens": 1}})
    assert observe(tmp_path).model.tree.threads["s"].provider == provider


def hook(world, mode, **fields):
    hooks = SessionHooks()
    hooks.mode = mode
    payload = json.dumps({"hook_event_name": "PostToolBatch", "session_id": "s"} | fields).encode()
    call = hooks.translate(hook_payload.read(payload), world.tree, None, world.now)
    world.apply(Observed(call.events, call.ticket))
    return call.ticket


def test_an_order_on_the_provider_holds_the_session_whatever_its_models_are_called():
    world = World()
    world.order("pause provider:zai")
    world.tell(ev.ThreadDescribed, "s", runtime="sim", default_provider="anthropic")
    ticket = hook(world, SessionMode(provider="zai"))
    world.tell(ev.ThreadDescribed, "s", likely_provider="anthropic")
    assert not world.granted(ticket)

    world.order("resume provider:zai")
    assert world.granted(ticket)


def test_a_child_behind_a_gateway_counts_for_its_sessions_provider_before_its_first_reply():
    world = World()
    world.start("s", likely_provider="zai")
    world.reply("s")
    hook(world, SessionMode(), agent_id="child")
    assert world.tree.threads["child"].provider == "zai"


def test_an_order_on_the_default_provider_says_which_session_it_misses():
    world = World()
    world.start("s", provider="zai", default_provider="anthropic")
    world.start("other", default_provider="anthropic")
    world.order("pause provider:anthropic")
    assert world.granted(world.ask("s"))
    assert not world.granted(world.ask("other"))
    (words,) = world.alerts("unguarded")
    assert "provider:zai" in words

    world.order("pause provider:zai")
    assert world.alerts("unguarded") == []


def test_an_order_of_an_earlier_release_keeps_its_hold_until_it_is_lifted():
    world = World()
    world.start("s", provider="zai", default_provider="anthropic")
    world.publish([Pause(Scope("provider", "anthropic"), "provider:anthropic", 1, by_default_provider=True)])
    ticket = world.ask("s")
    assert not world.granted(ticket)
    assert world.alerts("unguarded") == []

    world.order("resume provider:anthropic")
    assert world.granted(ticket)


def test_the_context_window_of_a_hook_wins_over_the_lists():
    world = World()
    world.start("s")
    world.tell(ev.TokensSpent, "s", ev.Tokens(100_000), "claude-opus-4-6", 100_000, listed_window=1_000_000)
    hook(world, SessionMode(), context_window={"context_window_size": 200_000})
    assert world.view().rows["s"].context_window == 200_000
