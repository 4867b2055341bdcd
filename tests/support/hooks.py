"""These helpers call the installed hooks as Codex would."""

import json
import subprocess


def hook(home, thread="t", payload=None):
    """Starts the command that attach installed, as Codex would before a model request."""
    (group,) = json.loads((home.path / ".codex/hooks.json").read_text())["hooks"]["PreModelRequest"]
    log = next(home.path.glob(f".codex/**/*-{thread}.jsonl"))
    about = {"hook_event_name": "PreModelRequest", "session_id": thread, "transcript_path": str(log)}
    pipe = subprocess.PIPE
    with home.write(f"payload-{thread}", payload or json.dumps(about)).open() as given:
        return home.start("sh", "-c", group["hooks"][0]["command"], stdin=given, stdout=pipe, stderr=pipe)


def passes_in_silence(call):
    """Waits for a hook, and tells whether it succeeded without printing anything."""
    return (*call.communicate(timeout=60), call.returncode) == (b"", b"", 0)


def held(home):
    """Pauses thread `t`, and returns a hook of that thread once the daemon holds it."""
    home.tower("pause", "t")
    call = hook(home)
    home.until_state("t", "paused")
    return call


def orders(home):
    """Returns the kind, target and limit of each standing order."""
    return [
        (order["kind"], order["target"], order["limit"])
        for order in json.loads(home.tower("orders", "--json").stdout)["orders"]
    ]
