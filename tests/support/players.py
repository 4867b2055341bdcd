"""This module lets a test play a Codex thread against a real daemon."""

import json
import time
from itertools import count

from tests.support.logs import Rollout

_calls = count()


class Player:
    """A Player is a Codex thread that a test drives: it calls the hooks, runs the commands and writes the log."""

    def __init__(self, home, id, parent=None):
        self.home, self.id = home, id
        link = {"parent_thread_id": parent, "agent_nickname": id} if parent else {}
        self.log = Rollout(home.path, id, time.time() - 3, cwd=str(home.project), **link).start()

    def _now(self):
        """Returns the log, set so that its next record has the current time."""
        self.log.at = time.time() - 1.5
        return self.log

    def hook(self, event, **fields):
        """Calls the installed hook, and returns what it printed."""
        about = {"hook_event_name": event, "session_id": self.id, "transcript_path": str(self.log.path)}
        launcher = self.home.state / "hooks/codex.sh"
        return self.home.run("sh", launcher, input=json.dumps(about | fields)).stdout

    def run(self, command):
        """Runs a shell command between its two hooks. Returns the refusal, if there is one."""
        call = {"tool_name": "Bash", "tool_input": {"command": command}, "tool_use_id": str(next(_calls))}
        if refusal := self.hook("PreToolUse", **call):
            return refusal
        code = self.home.run("bash", "-c", command, check=False).returncode
        self._now().event("item_completed", item={"type": "CommandExecution", "command": command, "exit_code": code})
        return self.hook("PostToolUse", **call)

    def begin_turn(self):
        self._now().event("task_started")

    def finish(self, answer="Done, and all tests pass."):
        self._now().event("task_complete", last_agent_message=answer)
