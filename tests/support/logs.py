"""This module writes small Codex and Claude Code logs, and reads a home the way `tower ls --all` does."""

import asyncio
import json
import time
from datetime import UTC, datetime

from tower.config import Config
from tower.host.change_signal import ChangeSignal
from tower.host.driver import ModelDriver
from tower.host.inspector import Inspector
from tower.host.look import look_once
from tower.host.monitor import Monitor
from tower.host.troubles import Troubles
from tower.runtimes import registry


def observe(folder, config=None, history=True):
    changed = ChangeSignal()
    monitor = Monitor({"HOME": str(folder)}, config or Config(), ModelDriver(changed), Troubles(changed))
    refresh(monitor, history, find_running=True)
    return monitor


def refresh(monitor, history=True, find_running=False):
    async def read():
        await monitor.refresh(history, find_running=find_running)
        await monitor.add_details(Inspector(monitor.driver, None, monitor.troubles))

    asyncio.run(read())


def look(folder, config=None, history=True):
    """Returns the view that `tower ls` makes from the index."""
    environ = {"HOME": str(folder)}
    return asyncio.run(
        look_once(environ, registry.load(environ), config or Config(), history, lambda done, total: None)
    )


def rows(folder):
    return observe(folder).view(True).rows


class Log:
    """A Log is a file of JSON lines, each stamped 1.5 s after the one before. By default it began ten minutes ago."""

    def __init__(self, path, at):
        self.path = path
        self.at = time.time() - 600 if at is None else at
        path.parent.mkdir(parents=True, exist_ok=True)

    def raw(self, data):
        with self.path.open("ab") as file:
            file.write(data)
        return self

    def record(self, **fields):
        self.at += 1.5
        stamp = datetime.fromtimestamp(self.at, UTC).isoformat()
        return self.raw(json.dumps({"timestamp": stamp} | fields).encode() + b"\n")


def usage(tokens):
    return {"input_tokens": tokens, "output_tokens": 0, "total_tokens": tokens}


class Rollout(Log):
    """A Rollout is the log of one Codex thread."""

    def __init__(self, home, id, at=None, suffix="", **meta):
        super().__init__(home / f".codex/sessions/2026/01/01/rollout-2026-01-01T00-00-00-{id}{suffix}.jsonl", at)
        self.line("session_meta", id=id, **{"cwd": "/shop"} | meta)

    def line(self, kind, /, **payload):
        return self.record(type=kind, payload=payload)

    def event(self, kind, **fields):
        return self.line("event_msg", type=kind, **fields)

    def start(self, turn=None):
        return self.event("task_started", turn_id=turn)

    def spend(self, response, tokens, model="gpt-5.5"):
        return self.line("token_usage_record", response_id=response, model=model, usage=usage(tokens))

    def count(self, total, last):
        return self.event("token_count", info={"total_token_usage": usage(total), "last_token_usage": usage(last)})

    def finish(self):
        return self.event("task_complete", last_agent_message="Done.")


class Transcript(Log):
    """A Transcript is the log of one Claude Code session, or of one of its sub-agents."""

    def __init__(self, home, session, agent=None, at=None, **meta):
        name = f"{session}/subagents/agent-{agent}" if agent else session
        super().__init__(home / f".claude/projects/-shop/{name}.jsonl", at)
        self.session = session
        if meta:
            self.path.with_suffix(".meta.json").write_text(json.dumps(meta))

    def line(self, kind, /, **fields):
        return self.record(type=kind, sessionId=self.session, cwd="/shop", **fields)

    def user(self, content, **fields):
        return self.line("user", message={"content": content}, **fields)

    def reply(self, id, output, stop="end_turn", blocks=({"type": "text", "text": "Done."},), counts=(), **fields):
        message = {"id": id, "model": "claude-sonnet-5", "stop_reason": stop, "content": list(blocks)}
        return self.line("assistant", message=message | {"usage": {"output_tokens": output, **dict(counts)}}, **fields)

    def call(self, id, name, **given):
        return self.reply(f"reply {id}", 1, "tool_use", [{"type": "tool_use", "id": id, "name": name, "input": given}])

    def result(self, id, content="", failed=False, **fields):
        return self.user([{"type": "tool_result", "tool_use_id": id, "content": content, "is_error": failed}], **fields)
