"""The page on the protocol is enough to write a client from, and a bad client harms no other."""

import json
import shutil
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support import manual
from tests.support.home import missing, until
from tower import sdk
from tower.daemon.programs import MAX_MESSAGE_BYTES
from tower.link import messages as msg


@contextmanager
def connected(home, opening=b"gate 2\n"):
    """Gives a function that sends some bytes, and returns the daemon's next reply."""
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(60)
        connection.connect(str(home.state / "daemon.sock"))
        connection.sendall(opening)
        with connection.makefile("rb") as replies:

            def exchange(sent):
                if sent:
                    connection.sendall(sent + b"\n")
                return json.loads(next(line for line in replies if line.strip()))

            yield exchange


def test_a_node_program_is_held_told_killed_and_counted(tower):
    if not shutil.which("node"):
        missing("node is not installed")

    def named(label):
        return next((row for row in tower.rows().values() if row.label == label and row.state == "paused"), None)

    tower.order("pause provider:node")
    node = tower.home.start("node", Path(__file__).with_name("client.mjs"), "told", "killed", stdout=subprocess.PIPE)
    told, killed = until(lambda: named("told")), until(lambda: named("killed"))
    tower.ask(msg.Tell(told.id, "be brief"))
    tower.kill(killed.id)
    tower.order("resume provider:node")
    assert json.loads(node.communicate(timeout=60)[0]) == ["done", "killed"]
    assert [(tower.state(row), tower.row(row).tokens.total) for row in (told, killed)] == [("done", 110), ("killed", 0)]
    assert "I was told: [tower]" in tower.home.tower("log", told.id).stdout


def test_the_journal_on_the_page_is_read(home):
    (lines,) = manual.blocks("jsonl", manual.TOP / "docs/protocol.md")
    home.write(".local/state/tower/sdk/1798200000-1/t1.jsonl", lines + 'torn {"type\n')
    (thread,) = home.ls("--all")["threads"]
    found = thread["label"], thread["state"], thread["tokens"]["input"], thread["verdict"], thread["skipped_lines"]
    assert found == ("tester", "done", 100, "tested", 1)


@pytest.mark.parametrize(
    ("sent", "words"),
    [
        (b"\xff\x00 not json", "not a valid message"),
        (b"[" * 100_000, ""),
        (b"[1]", "Expected `object`"),
        (b'{"id": 1, "type": "request"}', "missing required field `thread`"),
        (b'{"id": 1, "type": "request", "thread": 5}', "Expected `str`"),
        (b'{"id": 1, "type": "dance", "thread": "a"}', "no message of the type 'dance'"),
        (b'{"type": "dance", "thread": "a", "unlogged": true}', "type 'dance'"),
        (b'{"type": "thread", "thread": "a"}', "needs an `id`"),
        (b'{"id": 1, "type": "thread", "thread": "../a b"}', "`thread` must have"),
        (b'{"id": 1, "type": "tool", "thread": "a"}', "`call` must have"),
        (b'{"id": 1, "type": "thread", "thread": "a", "log": "\\u0000"}', "null character"),
        (b"x" * (MAX_MESSAGE_BYTES + 50_000), "at most 4194304 bytes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_message_is_refused_and_the_connection_goes_on(tower, sent, words):
    with connected(tower.home) as exchange:
        assert exchange(b"") == {"version": 2}
        refusal = exchange(sent)
        assert words in refusal["error"]
        assert refusal.get("id") == (1 if b'"id"' in sent else None)
        assert exchange(b'{"id": 2, "type": "thread", "thread": "good"}') == {"id": 2}


@pytest.mark.parametrize("opening", [b"gate 3\n", b"gate\n", b"gate 2 codex\n"])
def test_another_version_is_refused(tower, opening):
    with connected(tower.home, opening) as exchange:
        assert "speaks version 2" in exchange(b"")["error"]


def test_a_client_cannot_end_the_thread_of_another_process(tower):
    script = "import socket, sys; s = socket.socket(socket.AF_UNIX); s.connect(sys.argv[1]); f = s.makefile(); "
    script += "s.sendall(sys.argv[2].encode()); f.readline(); print(f.readline())"
    with sdk.thread("mine") as thread:
        sent = f"gate 2\n{json.dumps({'type': 'end', 'thread': thread.id})}\n"
        done = tower.home.run("python", "-S", "-c", script, tower.home.state / "daemon.sock", sent)
        assert "belongs to another program" in done.stdout
        assert tower.state(thread) == "running"


def test_a_plan_that_began_under_the_last_release_is_still_refused_after_a_kill(tower):
    lines = [{"type": "plan", "thread": "old", "version": 1}, {"type": "task", "thread": "old.a", "wave": 1}]
    log = tower.home.write(".local/state/tower/plans/p/old/run.jsonl", "".join(f"{json.dumps(x)}\n" for x in lines))
    hook = (
        "python",
        "-IS",
        manual.TOP / "tower/hook_client.py",
        "plan",
        tower.home.state,
        tower.home.state / "daemon.sock",
    )
    payload = json.dumps({"log": str(log), "plan": "old", "task": "old.a", "step": "spawn", "call": "old.a"})
    with log.open("a"):
        assert tower.home.run(*hook, input=payload).stdout == ""
        tower.kill("old.a")
        assert tower.home.run(*hook, input=payload).stdout == "stopped by the operator in tower"
