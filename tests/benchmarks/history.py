"""This module generates a long-time user's Claude Code history: many ended sessions, some of them with sub-agents."""

import json
import os
import random
import time
import uuid
from datetime import UTC, datetime

from tests.benchmarks.runaway import SOURCE, Truth

SESSIONS = 3000
STEPS = 36
_PROJECTS = 40
_DAYS = 60
_MODELS = ("claude-opus-4-5", "claude-sonnet-4-5", "claude-haiku-4-5")
_TOPICS = ("basket", "invoice", "ledger", "session", "refund", "search", "upload", "report", "배송", "webhook")


class _Writer:
    """A _Writer makes the lines of one transcript, with the fields that Claude Code 2.1 gives them."""

    def __init__(self, rng, folder, session, at, agent=None):
        self.rng, self.folder, self.at = rng, folder, at
        self.model = rng.choice(_MODELS)
        self.tokens = 0
        self._lines = []
        self._previous = None
        self._head = {"isSidechain": agent is not None} | ({"agentId": agent} if agent else {})
        self._tail = {"userType": "external", "entrypoint": "cli", "cwd": folder, "sessionId": session}

    def id(self, prefix):
        return f"{prefix}{self.rng.randbytes(11).hex()}"

    def sentence(self, length):
        return " ".join(self.rng.choices(_TOPICS, k=length))

    def _line(self, kind, message, **fields):
        own = str(uuid.UUID(bytes=self.rng.randbytes(16)))
        stamp = datetime.fromtimestamp(self.at, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
        record = {"parentUuid": self._previous, **self._head, "type": kind, "message": {"role": kind} | message}
        record |= {"uuid": own, "timestamp": stamp, **fields, **self._tail, "version": "2.1.358", "gitBranch": "main"}
        self._lines.append(json.dumps(record, separators=(",", ":"), ensure_ascii=False) + "\n")
        self._previous = own

    def prompt(self, text):
        self._line("user", {"content": text})

    def reply(self, *calls):
        """Writes one request, as a line for its words and one for each call."""
        rng = self.rng
        self.at += rng.uniform(2, 9)
        counts = {
            "input_tokens": rng.randint(1, 300),
            "cache_creation_input_tokens": rng.randint(1, 3000),
            "cache_read_input_tokens": rng.randint(1, 90_000),
            "output_tokens": rng.randint(1, 900),
        }
        self.tokens += sum(counts.values())
        lifetimes = {"ephemeral_1h_input_tokens": 0, "ephemeral_5m_input_tokens": counts["cache_creation_input_tokens"]}
        usage = counts | {"service_tier": "standard", "speed": "standard", "cache_creation": lifetimes}
        message = {"id": self.id("msg_"), "type": "message", "model": self.model}
        ending = {"stop_reason": "tool_use" if calls else "end_turn", "usage": usage}
        request = self.id("req_")
        for block in ({"type": "text", "text": self.sentence(22)}, *calls):
            self._line("assistant", message | {"content": [block]} | ending, requestId=request)

    def call(self, tool, given):
        call = self.id("toolu_")
        self.reply({"type": "tool_use", "id": call, "name": tool, "input": given})
        return call

    def result(self, call, output, details):
        self.at += self.rng.uniform(0.1, 3)
        block = {"tool_use_id": call, "type": "tool_result", "content": output}
        self._line("user", {"content": [block]}, **({} if "agentId" in self._head else {"toolUseResult": details}))

    def steps(self, count):
        for _ in range(count):
            rng = self.rng
            path = f"{self.folder}/app/{rng.choice(_TOPICS)}_{rng.randrange(60)}.py"
            text = SOURCE[: 40 + int(rng.expovariate(1 / 3000))]
            tool, given, output = rng.choice(
                [
                    *[("Read", {"file_path": path}, text)] * 2,
                    ("Bash", {"command": f"pytest -x tests/{rng.choice(_TOPICS)}"}, text),
                    ("Edit", {"file_path": path, "old_string": text[:150], "new_string": text[30:270]}, "Edited."),
                ]
            )
            self.result(self.call(tool, given), output, {"content": text})

    def save(self, path):
        path.parent.mkdir(parents=True, exist_ok=True)
        size = path.write_bytes("".join(self._lines).encode())
        os.utime(path, (self.at, self.at))
        return size


def write(home, sessions=SESSIONS, steps=STEPS, seed=1):
    """Writes the history. Every fifth session has four sub-agents, which take half as many steps."""
    rng = random.Random(seed)
    threads = tokens = size = 0
    for number in range(sessions):
        folder = f"/home/dev/app{rng.randrange(_PROJECTS)}"
        session = str(uuid.UUID(bytes=rng.randbytes(16)))
        project = home / ".claude/projects" / folder.replace("/", "-")
        root = _Writer(rng, folder, session, time.time() - 86_400 * rng.uniform(1, _DAYS))
        writers = {project / f"{session}.jsonl": root}
        root.prompt(f"Mend the {root.sentence(10)}")
        root.steps(rng.randint(1, 2 * steps - 1))
        for _ in range(0 if number % 5 else 4):
            task = {"description": root.sentence(2), "prompt": root.sentence(50)}
            call, agent = root.call("Agent", task), root.id("a")[:17]
            path = project / session / "subagents" / f"agent-{agent}.jsonl"
            child = writers[path] = _Writer(rng, folder, session, root.at, agent)
            child.prompt(task["prompt"])
            child.steps(steps // 2 + 2)
            child.reply()
            path.parent.mkdir(parents=True, exist_ok=True)
            path.with_suffix(".meta.json").write_text(
                json.dumps({"description": task["description"], "toolUseId": call})
            )
            root.at = child.at
            root.result(call, "Done.", {"status": "completed", "agentId": agent})
        root.reply()
        threads += len(writers)
        tokens += sum(writer.tokens for writer in writers.values())
        size += sum(writer.save(path) for path, writer in writers.items())
    return Truth(session, threads, tokens, size)
