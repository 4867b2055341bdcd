"""This module generates the runaway: about a gigabyte of Codex logs, shaped like the worst swarm on record."""

import json
import os
import random
import time
from datetime import UTC, datetime
from typing import NamedTuple

CHILDREN = 2393
STEPS = 50
SOURCE = "".join(f"    basket.add(item_{number}, quantity={number % 7})\n" for number in range(90_000))


class Truth(NamedTuple):
    """A Truth says what the generated logs hold, so that a benchmark can check tower's totals."""

    root: str
    threads: int
    tokens: int
    log_bytes: int


def record(at, kind, /, **payload):
    stamp = datetime.fromtimestamp(at, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
    return json.dumps({"timestamp": stamp, "type": kind, "payload": payload}, separators=(",", ":")) + "\n"


def opening(at, name, parent, root, brief=False):
    lineage = {"parent_thread_id": parent, "agent_nickname": name} if parent else {}
    about = {"id": name, "session_id": root, "cwd": "/shop", "cli_version": "0.177.3", "model_provider": "openai"}
    yield record(at, "session_meta", **about, **lineage, base_instructions={"text": SOURCE[: 100 if brief else 27_000]})
    yield record(at, "event_msg", type="task_started", turn_id="1")
    yield record(at, "turn_context", turn_id="1", cwd="/shop", model="gpt-5.5")


def step(at, name, number, rng, longest=8000):
    """Returns the tokens of one model request, and the log lines of that request and its tool call."""
    call, read, written = f"{name}-{number}", rng.randint(60_000, 80_000), rng.randint(50, 900)
    usage = {"input_tokens": read, "cached_input_tokens": read // 3, "output_tokens": written}
    usage["total_tokens"] = read + written
    if number % 10:
        item = {"type": "CommandExecution", "command": ["bash", "-lc", f"grep -rn item_{number} ."], "exit_code": 0}
    else:
        diff = {"type": "update", "unified_diff": f"@@ -1 +1 @@\n-round = {number - 10}\n+round = {number}\n"}
        item = {"type": "FileChange", "changes": {f"/shop/{name}.py": diff}}
    output = [{"type": "input_text", "text": SOURCE[: rng.randint(200, longest)]}]
    return read + written, [
        record(at, "response_item", type="custom_tool_call", call_id=call, name="exec", input=call),
        record(at, "token_usage_record", response_id=call, model="gpt-5.5", usage=usage),
        record(at, "event_msg", type="item_completed", item=item | {"id": call, "status": "completed"}),
        record(at, "response_item", type="custom_tool_call_output", call_id=call, output=output),
        record(at, "event_msg", type="token_count", info={"total_token_usage": usage, "last_token_usage": usage}),
    ]


def ending(at):
    return record(at, "event_msg", type="task_complete", turn_id="1", last_agent_message="Done.")


def path_of(home, name):
    return home / f".codex/sessions/2026/01/01/rollout-2026-01-01T00-00-00-{name}.jsonl"


def write(home, children=CHILDREN, steps=STEPS, ago=120, flat=False, brief=False):
    rng, began = random.Random(children), time.time() - 9 * steps - ago
    names = [f"{number:08x}-{rng.getrandbits(96):024x}" for number in range(children + 1)]
    path_of(home, "").parent.mkdir(parents=True, exist_ok=True)
    tokens = size = 0
    for index, name in enumerate(names):
        at = began + 60 * index / len(names)
        lines = list(
            opening(at, name, names[0 if flat else rng.randint(0, index // 20)] if index else None, names[0], brief)
        )
        for number in range(1, steps + 1):
            spent, more = step(at := at + rng.uniform(3, 9), name, number, rng)
            tokens += spent
            lines += more
            if index % 40 == 39 and not brief and number == steps // 2:
                history = [{"type": "message", "role": "user", "content": SOURCE[:3_300_000]}]
                lines.append(record(at, "compacted", message="", replacement_history=history))
        lines.append(ending(at))
        size += path_of(home, name).write_text("".join(lines))
        os.utime(path_of(home, name), (at, at))
    return Truth(names[0], len(names), tokens, size)


def add_sparse(home, root, number):
    """Adds children with a gibibyte of zeros in mid-log, which takes no room on disk. Returns their total size."""
    for name in (f"sparse{index}" for index in range(number)):
        with path_of(home, name).open("w") as log:
            log.writelines(opening(time.time() - 600, name, root, root))
            log.seek(1 << 30)
            log.write(ending(time.time() - 590))
    return number << 30
