"""`tower` and `tower demo` in a real terminal."""

import pytest

from tests.support.home import until
from tests.support.tmux import Pane


def leftovers(home):
    return [*(home.top / "tmp").iterdir(), *home.processes(below="tmp/tower-demo-")]


def rollout(home, name):
    logs = (home.top / "tmp").glob("tower-demo-*/.codex/sessions/*/*.jsonl")
    return next(path for path in logs if f"/root/{name}" in path.read_text())


def test_the_empty_screen_leads_to_the_demo_where_keys_reach_the_real_gate(home):
    pane = Pane(home, "tower", ["tower"], (80, 24))
    pane.shows(".codex/sessions")
    pane.press("D")
    pane.shows("DEMO: simulated")
    for alert in (("ASK", "reindex"), ("FILE", "src/models.py"), ("RATE", "payments")):
        pane.shows(*alert)

    pane.press("/cart", "Enter")
    pane.shows("> ", "cart")
    pane.press("Escape")
    pane.shows("all swarms")
    pane.press("p")
    pane.shows(">", "cart", "paused")
    paused, other = (rollout(home, name).read_text().count("token_usage") for name in ("cart", "orders"))
    until(lambda: rollout(home, "orders").read_text().count("token_usage") > other)
    assert rollout(home, "cart").read_text().count("token_usage") == paused

    pane.select("lockfile")
    pane.press("x")
    pane.shows("Kill lockfile: 1 thread")
    pane.press("y")
    pane.shows("lockfile", "killed")

    pane.press("q")
    pane.shows("exited 0")
    assert leftovers(home) == []
    assert not (home.path / ".codex").exists()


@pytest.mark.parametrize("how", ["kill", "terminate"])
def test_the_demo_leaves_nothing_behind_however_it_ends(home, how):
    Pane(home, "tower", ["tower", "demo"]).shows("reindex")
    assert leftovers(home)
    getattr(next(p for p in home.processes() if p.cmdline()[-1:] == ["demo"]), how)()
    until(lambda: not leftovers(home), lambda: leftovers(home))


def test_the_screen_says_when_it_has_lost_the_daemon_and_attaches_by_key(home):
    pane = Pane(home, "tower", ["tower"], (80, 24))
    pane.shows("No agent is running")
    home.tower("daemon", "stop")
    pane.shows("STALE")
    pane.press("R")
    pane.shows("LIVE")

    pane.press("A")
    pane.shows("settings.json")
    assert not (home.path / ".claude").exists()
    pane.press("y")
    pane.shows("Codex: attached")
    assert (home.path / ".claude/settings.json").exists()

    until(lambda: "attach, so that" not in pane.screen())
    pane.press("A")
    pane.shows("d detach")
    pane.press("d")
    pane.shows("y detach")
    pane.press("y")
    pane.shows("Codex: detached")
    assert not (home.path / ".claude").exists()


@pytest.mark.slow
def test_a_thread_can_be_read_answered_and_told_and_a_finished_session_takes_a_reply(home):
    pane = Pane(home, "tower", ["tower", "demo"], (160, 45))
    pane.shows("TURN", "Add a Retry-After header too?")
    pane.shows("ASK", "reindex")
    pane.press("y")
    pane.shows("The old tables are in the way")
    pane.shows("y once")
    until(lambda: "y once" not in pane.screen() or pane.press("y"), pane.screen)
    until(lambda: "db-reset: done" in rollout(home, "reindex").read_text(), "the command to run")

    pane.select("cart")
    pane.shows("The old routes get in the way")
    pane.press("m")
    pane.shows("Tell cart")
    pane.press("Keep them.", "Enter")
    pane.shows("you", "Keep them.")
    pane.select("billing")
    pane.press("m")
    pane.shows("Tell billing")
    pane.press("Yes, add it.", "Enter")
    pane.shows("Understood")
    pane.select("cart")
    pane.shows("The old route stays")
