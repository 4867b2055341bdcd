"""A held agent's own pane is told that tower holds it, and why."""

import json
import os
import time

from tests.support.home import until
from tests.support.hooks import hook
from tests.support.logs import Transcript
from tower.runtimes.codex import Codex, hooks


def test_codex_is_warned_once_by_the_hook_before_the_held_one(attached):
    def warning():
        log = next(attached.path.glob(".codex/**/*-t.jsonl"))
        about = {"hook_event_name": "PostToolUse", "session_id": "t", "transcript_path": str(log)}
        printed = hook(attached, "t", json.dumps(about)).communicate(timeout=60)[0]
        return json.loads(printed)["systemMessage"] if printed else ""

    assert warning() == ""
    attached.tower("throttle", "all", "2")
    assert [warning(), warning()] == ["tower may hold this thread's steps: throttle 2 on all", ""]
    attached.tower("pause", "all")
    assert warning() == "tower holds this thread: pause on all"


def test_claude_codes_mod_finds_a_notice_for_as_long_as_the_hold_lasts(home):
    log = Transcript(home.path, "s", at=time.time() - 5).user("Port it.")
    session = {"pid": os.getpid(), "sessionId": "s", "startedAt": 1000 * time.time()}
    home.write(f".claude/sessions/{os.getpid()}.json", json.dumps(session))
    home.tower("attach", "claude", "--yes")
    home.tower("pause", "all")
    about = {"hook_event_name": "PostToolBatch", "session_id": "s", "transcript_path": str(log.path)}
    with home.write("payload", json.dumps(about)).open() as given:
        home.start("sh", home.state / "hooks/claude.sh", stdin=given)
    notice = home.state / "hooks/claude.notices/s.json"
    until(lambda: notice.exists() and "tower holds this session: pause on all" in notice.read_text())
    home.tower("resume", "all")
    until(lambda: not notice.exists())


def test_an_attach_over_hooks_without_a_status_adds_it_and_a_detach_still_restores_every_byte(home, monkeypatch):
    def carry_out(edits):
        for edit in edits:
            edit.path.unlink(missing_ok=True)
            if edit.after is not None:
                edit.path.write_text(edit.after)

    config = home.write(".codex/config.toml", 'model = "gpt-5.5"\n')
    codex, memo = Codex(home.env), {}
    with monkeypatch.context() as earlier:
        earlier.setattr(hooks, "EVENTS", hooks.GATE_EVENTS)
        earlier.setattr(hooks, "STATUS", {})
        carry_out(codex.attach(memo))
    assert (codex.is_attached(), bool(codex.missing_until_attach())) == (True, True)
    carry_out(codex.attach(memo))
    assert (codex.is_attached(), codex.missing_until_attach()) == (True, "")
    assert "held by tower" in (codex.home / "hooks.json").read_text()
    carry_out(codex.detach(memo))
    assert (list(codex.home.iterdir()), config.read_text()) == ([config], 'model = "gpt-5.5"\n')
