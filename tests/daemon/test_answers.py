"""`tower answer` runs against a real daemon, and the test calls the installed hook as Claude Code would."""

import json
import subprocess
import time

from tests.support.home import until
from tests.support.logs import Transcript

COMMAND = "make db-reset\n" + "echo filler\n" * 30 + "echo THE-LAST-LINE"


def test_the_command_shows_the_whole_prompt_answers_only_that_and_records_none_of_it(home):
    log = Transcript(home.path, "root", at=time.time() - 5).user("Rebuild the index.")
    home.tower("attach", "claude", "--yes")
    payload = {
        "hook_event_name": "PermissionRequest", "session_id": "root", "transcript_path": str(log.path),
        "cwd": str(home.project), "tool_name": "Bash", "tool_input": {"command": COMMAND},
    }  # fmt: skip
    with home.write("payload", json.dumps(payload)).open() as given:
        hook = home.start("sh", home.state / "hooks/claude.sh", stdin=given, stdout=subprocess.PIPE)

    shown = until(lambda: home.tower("answer", "root", check=False).stdout)
    assert shown.startswith("Run in ~/shop:\n  make db-reset\n")
    assert "THE-LAST-LINE" in shown
    refused = {
        ("answer", "root", "once", "--prompt", "another"): "asking something else",
        ("answer", "root", "once", "--reason", "why"): "only with the rejection",
        ("--read-only", "answer", "root", "once"): "read-only",
    }
    for words, error in refused.items():
        assert error in home.tower(*words, check=False).stderr

    home.tower("answer", "root", "reject", "--reason", "Use staging.", "--prompt", shown.split()[-1])
    decision = json.loads(hook.communicate(timeout=60)[0])["hookSpecificOutput"]["decision"]
    assert (decision["behavior"], decision["message"].endswith("Use staging.")) == ("deny", True)

    home.tower("daemon", "stop")
    stored = b"".join(path.read_bytes() for path in home.path.glob(".local/**/*.db*"))
    assert b"THE-LAST-LINE" not in stored
