"""A real daemon takes messages from `tower tell`, and hands them to the hooks that Codex would run."""

import asyncio
import json
import sqlite3
import time
from contextlib import closing

import pytest

from tests.support.home import until
from tests.support.hooks import hook, orders
from tests.support.logs import Rollout, observe
from tests.support.paths import FORMATS
from tower.core import events as ev
from tower.core.messages import MAX_BYTES
from tower.daemon.messages import MessageService
from tower.host.changes import Observed
from tower.runtimes.codex.hooks import MESSAGE_EVENTS
from tower.store import exports
from tower.store.database import Store


def start_hook(home, thread, event="PostToolUse"):
    log = next(home.path.glob(f".codex/**/*-{thread}.jsonl"))
    return hook(home, thread, json.dumps({"hook_event_name": event, "session_id": thread, "transcript_path": str(log)}))


def answer(home, thread, event="PostToolUse"):
    return start_hook(home, thread, event).communicate(timeout=60)[0].decode()


def child(home, name, parent="t"):
    source = {"subagent": {"thread_spawn": {"parent_thread_id": parent}}}
    return Rollout(home.path, name, time.time() - 5, source=source).start()


def stored(home, thread=None):
    return [(each.text, each.state) for each in asyncio.run(Store(home.state / "tower.db").load_messages(thread))]


def test_each_thread_of_the_target_gets_the_text_once_and_no_other_does(attached):
    for name, parent in (("lead", "t"), ("one", "lead"), ("other", "t")):
        child(attached, name, parent)
    assert "sent to lead, one, waiting" in attached.tower("tell", "lead", 'Don\'t "push"\n[b]yet[/b] é').stdout
    attached.tower("tell", "t", "Only you.", "--alone")
    racing = [start_hook(attached, "one") for _ in range(4)]
    (said,) = filter(None, [call.communicate(timeout=60)[0] for call in racing])
    assert json.loads(said)["hookSpecificOutput"]["additionalContext"].endswith('Don\'t "push"\n[b]yet[/b] é')
    assert json.loads(answer(attached, "lead", "SubagentStop"))["decision"] == "block"
    assert "Only you." in answer(attached, "t")
    assert [answer(attached, name, "Stop") for name in ("t", "lead", "one", "other")] == [""] * 4


def test_a_crash_of_the_daemon_neither_loses_nor_repeats_a_message_and_an_export_withholds_it(attached):
    def crash():
        daemon = attached.daemon()
        daemon.kill()
        daemon.wait(30)

    attached.tower("tell", "t", "Keep password login.")
    crash()
    assert answer(attached, "t").count("Keep password login.") == 1
    attached.tower("export", "t", "-o", "plain.tower")
    attached.tower("export", "t", "-o", "whole.tower", "--with-text")
    crash()
    assert answer(attached, "t") == ""
    assert stored(attached) == [("Keep password login.", "delivered")]
    plain, whole = (repr(exports.load(attached.project / name)) for name in ("plain.tower", "whole.tower"))
    assert ("MessageChanged" in plain, "password" in plain, "password" in whole) == (True, False, True)


@pytest.mark.slow
def test_a_message_whose_thread_ends_or_is_killed_first_is_undeliverable(attached):
    ending = child(attached, "ending")
    child(attached, "doomed")
    attached.tower("tell", "t", "Too late.")
    ending.finish()
    attached.tower("kill", "doomed", "--yes", "--reason", "Use the v2 schema.")
    until(lambda: stored(attached, "ending") == stored(attached, "doomed") == [("Too late.", "undeliverable")])
    told = answer(attached, "t")
    assert ("Too late." in told, "Use the v2 schema." in told, "Do not restart" in told) == (True, True, False)
    for name, words in (("ending", "has ended"), ("doomed", "killed")):
        refused = attached.tower("tell", name, "Hello?", check=False)
        assert (refused.returncode, words in refused.stderr) == (1, True)


def test_what_cannot_be_sent_is_refused_with_its_cause(attached):
    for arguments, words in (
        (["t", " \x1b[2J "], "empty"),
        (["t", "é" * MAX_BYTES], "is the most"),
        (["all", "Hello.", "--alone"], "one thread"),
        (["nobody", "Hello."], "nobody"),
    ):
        refused = attached.tower("tell", *arguments, check=False)
        assert (refused.returncode, words in refused.stderr, "Traceback" in refused.stderr) == (1, True, False)
    attached.tower("detach")
    assert "tower attach codex" in attached.tower("tell", "t", "Hello.", check=False).stderr
    assert stored(attached) == []


def test_the_hooks_of_an_earlier_release_still_work_and_tower_says_what_they_lack(attached):
    path = attached.path / ".codex/hooks.json"
    installed = json.loads(path.read_text())["hooks"]
    path.write_text(json.dumps({"hooks": {event: installed[event] for event in installed.keys() - MESSAGE_EVENTS}}))
    assert "`tower attach codex` again" in attached.tower("tell", "t", "Keep password login.").stdout
    assert "Keep password login." in answer(attached, "t")
    summary, _, details = attached.tower("doctor").stdout.partition("\n")
    assert (summary.endswith("`tower attach codex` again"), "from an earlier tower" in details) == (True, True)
    attached.tower("attach", "codex", "--yes")
    assert "attach" not in attached.tower("tell", "t", "Thank you.").stdout


def test_a_database_of_the_second_format_keeps_its_orders_and_takes_messages(home):
    home.state.mkdir(parents=True)
    with closing(sqlite3.connect(home.state / "tower.db")) as database:
        database.executescript(FORMATS.joinpath("database-2.sql").read_text())
    Rollout(home.path, "t", time.time() - 5).start()
    home.tower("attach", "codex", "--yes")
    home.tower("tell", "t", "Hello.")
    assert [kind for kind, _, _ in orders(home)] == ["waves", "throttle", "budget", "tools", "guard"]
    assert stored(home) == [("Hello.", "waiting")]


@pytest.mark.parametrize(
    ("outcome", "state", "by_hook"),
    [("taken", "delivered", False), ("unknown", "undeliverable", False), ("refused", "delivered", True)],
)
def test_a_hook_that_races_a_direct_call_gets_only_a_refused_text(tmp_path, monkeypatch, outcome, state, by_hook):
    monkeypatch.setattr("tower.daemon.messages._LOCK_TIMEOUT_S", 60)
    Rollout(tmp_path, "t", time.time() - 5).start()
    monitor = observe(tmp_path)
    monitor.driver.apply(Observed([ev.ProcessFound("t", time.time(), ev.Process(1, 0), direct=True)]))
    store = Store(tmp_path / "tower.db")
    service = MessageService(monitor, store, dict)
    hooks = []

    async def tell(thread, text):
        assert [message.state for message in await store.load_messages()] == ["delivered"]
        hooks.append(asyncio.create_task(service.take(thread, lambda: True)))
        await asyncio.sleep(0)
        return outcome

    async def race():
        await service.tell("t", "Keep it.", alone=False)
        await service.flush()
        said = await asyncio.gather(*hooks)
        await service.follow()
        return said, await store.load_messages()

    monitor.runtimes["codex"].tell = tell
    (said,), (kept,) = asyncio.run(race())
    assert ("Keep it." in said, kept.state, len(hooks)) == (by_hook, state, 1)
