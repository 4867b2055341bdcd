"""This module generates the runaway's logs in the formats of Claude Code, OpenCode and DeepSeek Harness."""

import json
import random
import time
from contextlib import closing
from datetime import UTC, datetime

from tests.benchmarks.runaway import CHILDREN, SOURCE, STEPS, Truth
from tests.runtimes.dsh.test_logs import Session
from tests.runtimes.opencode.test_logs import Writer


def _swarm():
    """Yields each thread's name, its parent's and its steps. A step is an id, tokens in and out, a command, output."""
    rng = random.Random(1)
    for index in range(CHILDREN + 1):
        steps = [
            (f"{index}-{n}", rng.randint(60_000, 80_000), rng.randint(50, 900), f"grep -rn item_{n} .", SOURCE[:size])
            for n, size in enumerate(rng.randint(200, 12_000) for _ in range(STEPS))
        ]
        yield f"t{index:08}", "t00000000" if index else None, steps


def _truth(size):
    return Truth("t00000000", CHILDREN + 1, sum(step[1] + step[2] for *_, steps in _swarm() for step in steps), size)


def claude(home):
    size, stamp = 0, datetime.fromtimestamp(time.time() - 600, UTC).isoformat()
    for name, parent, steps in _swarm():
        path = (
            home / ".claude/projects/-shop" / (f"{parent}/subagents/agent-{name}.jsonl" if parent else f"{name}.jsonl")
        )
        path.parent.mkdir(parents=True, exist_ok=True)
        messages = [("user", {"content": "Look around."})]
        for call, read, written, command, output in steps:
            use = {"type": "tool_use", "id": call, "name": "Bash", "input": {"command": command}}
            usage = {"input_tokens": read, "output_tokens": written}
            reply = {"id": call, "model": "claude-sonnet-5", "stop_reason": "tool_use", "usage": usage}
            result = {"type": "tool_result", "tool_use_id": call, "content": output}
            messages += [("assistant", reply | {"content": [use]}), ("user", {"content": [result]})]
        common = {"timestamp": stamp, "sessionId": parent or name, "cwd": "/shop"}
        lines = (json.dumps(common | {"type": kind, "message": message}) + "\n" for kind, message in messages)
        size += path.write_text("".join(lines))
    return _truth(size)


def opencode(home):
    writer = Writer(home)
    with closing(writer.connection):
        writer.connection.executescript(
            "CREATE INDEX by_session ON message (session_id); CREATE INDEX of_session ON part (session_id);"
            "CREATE INDEX of_message ON part (message_id); BEGIN"
        )
        for name, parent, steps in _swarm():
            writer.session(name, parent)
            for call, read, written, command, output in steps:
                writer.message(name, call, finish="tool-calls", tokens={"input": read, "output": written})
                writer.tool(name, call, "bash", input={"command": command}, output=output)
        writer.connection.execute("COMMIT")
    return _truth(writer.path.stat().st_size)


def dsh(home):
    size = 0
    for name, parent, steps in _swarm():
        log = Session(home, name, **{"parentSession": parent, "origin": "subagent"} if parent else {})
        frames = [log.frame("turn/start")]
        for call, read, written, command, output in steps:
            result = {"type": "tool-result", "toolCallId": call, "content": [{"type": "text", "text": output}]}
            frames += [
                log.frame("assistant/message", usage={"inputTokens": read, "outputTokens": written}),
                log.frame("tool/call", callId=call, name="bash", arguments=json.dumps({"command": command})),
                log.frame("tool/result", message={"content": [result]}),
            ]
            size += len(output)
        log.raw(b"".join(frames))
    return _truth(size)


WRITERS = {"Claude Code": claude, "OpenCode": opencode, "DeepSeek Harness, unpacked": dsh}
