"""Claude Code's provider follows its endpoint, and its context window is the one that its hooks give."""

import json
import sqlite3
import subprocess
import time
from contextlib import closing

import pytest

from tests.support.home import until
from tests.support.hooks import passes_in_silence
from tests.support.logs import Transcript, observe
from tests.support.paths import FORMATS
from tests.support.world import World
from tower.core import events as ev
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
        ({"CLAUDECODE": "1"}, "anthropic"),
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


def test_a_stored_order_of_an_earlier_release_holds_a_session_that_its_hooks_show_to_be_elsewhere(home):
    scope = {"kind": "provider", "name": "anthropic"}
    pause = {"kind": "pause", "scope": scope, "label": "provider:anthropic", "placed_at": 1.0}
    home.state.mkdir(parents=True)
    with closing(sqlite3.connect(home.state / "tower.db", isolation_level=None)) as database:
        database.executescript(FORMATS.joinpath("database-2.sql").read_text() + "DELETE FROM orders;")
        database.execute("INSERT INTO orders (body) VALUES (?)", [json.dumps(pause)])
    log = Transcript(home.path, "s", at=time.time() - 5).user("Go.")
    home.tower("attach", "claude", "--yes")
    settings = json.loads((home.path / ".claude/settings.json").read_text())
    command = settings["hooks"]["PostToolBatch"][0]["hooks"][0]["command"]
    payload = {"hook_event_name": "PostToolBatch", "session_id": "s", "transcript_path": str(log.path)}

    # Only the hook runs, and it never calls the endpoint.
    home.env["ANTHROPIC_BASE_URL"] = "https://api.z.ai/api/anthropic"
    with home.write("payload", json.dumps(payload)).open() as given:
        call = home.start("sh", "-c", command, stdin=given, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    until(lambda: home.ls()["threads"][0]["state"] == "paused" and home.ls()["threads"][0]["controllable"])

    home.tower("pause", "provider:zai")
    home.tower("resume", "provider:anthropic")
    assert "provider:zai" in home.ls()["threads"][0]["reason"]
    assert call.poll() is None
    home.tower("resume", "provider:zai")
    assert passes_in_silence(call)


def test_the_context_window_of_a_hook_wins_over_the_lists():
    world = World()
    world.start("s")
    world.tell(ev.TokensSpent, "s", ev.Tokens(100_000), "claude-opus-4-6", 100_000, listed_window=1_000_000)
    hook(world, SessionMode(), context_window={"context_window_size": 200_000})
    assert world.view().rows["s"].context_window == 200_000
