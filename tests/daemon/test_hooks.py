"""A slot comes back when its owner is gone. The real daemon and hook client run, and the test plays the agent."""

import json
import socket
import time

from tests.support.home import until
from tests.support.hooks import hook, passes_in_silence
from tests.support.logs import Rollout


def start_agent(home, *threads):
    """Returns a process that holds the writer locks of these threads, as the Codex that runs them would."""
    locks = [home.write(f".codex/thread-writer-locks/{name}.lock", "").open("w") for name in threads]
    agent = home.start("sleep", "600", pass_fds=[lock.fileno() for lock in locks])
    for lock in locks:
        lock.close()
    return agent


def start_thread(home, name, **about):
    return Rollout(home.path, name, time.time() - 5, **about).start()


def test_an_agent_that_dies_while_a_thread_is_held_leaves_no_slot_taken(home):
    home.tower("attach", "codex", "--yes")
    home.tower("throttle", "all", "1")
    agent = start_agent(home, "root", "child")
    start_agent(home, "other")
    start_thread(home, "root")
    start_thread(home, "child", parent_thread_id="root")
    assert passes_in_silence(hook(home, "root"))
    orphan = hook(home, "child")
    home.until_state("child", "queued")

    agent.kill()
    home.until_state("child", "lost")
    start_thread(home, "other")
    assert passes_in_silence(hook(home, "other"))
    assert passes_in_silence(orphan)


def test_a_hook_that_ends_before_it_is_answered_leaves_no_slot_taken(home):
    home.tower("attach", "codex", "--yes")
    home.tower("throttle", "all", "1")
    start_agent(home, "gone", "other")
    log = start_thread(home, "gone").path
    home.until_state("gone", "running")
    payload = json.dumps({"hook_event_name": "PreModelRequest", "session_id": "gone", "transcript_path": str(log)})
    daemon = home.daemon()
    daemon.suspend()
    with socket.socket(socket.AF_UNIX) as client:
        client.connect(str(home.state / "daemon.sock"))
        client.sendall(f"hook codex {len(payload)}\n{payload}".encode())
    daemon.resume()
    until(lambda: home.thread("gone")["controllable"], "the call to be read")

    start_thread(home, "other")
    assert passes_in_silence(hook(home, "other"))
