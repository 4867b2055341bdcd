"""Session logs that grow by zstd frames, and their older and newer formats."""

import json
import time
from itertools import count

import zstandard

from tests.support.logs import observe, refresh, rows
from tower.core.events import Tokens

PACK = zstandard.ZstdCompressor(write_checksum=True, write_content_size=False).compress


class Session:
    def __init__(self, home, id="s", version=4, **header):
        self.path = home / f".dsh/sessions/--shop--/{id}/session.v{version}.jsonl.zstd"
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.seq, self.began = count(), int(time.time() - 60) * 1000
        about = {"type": "session", "version": version, "id": id, "createdAt": self.began, "cwd": "/shop"}
        self.path.write_bytes(PACK(json.dumps(about | header).encode() + b"\n"))

    def frame(self, kind, /, **data):
        seq = next(self.seq)
        return PACK(json.dumps({"type": kind, "seq": seq, "time": self.began + seq, "data": data}).encode() + b"\n")

    def raw(self, data):
        with self.path.open("ab") as file:
            file.write(data)
        return self

    def add(self, kind, /, **data):
        return self.raw(self.frame(kind, **data))

    def spend(self, tokens):
        return self.add("assistant/message", usage={"inputTokens": tokens})


def again(monitor):
    refresh(monitor)
    return monitor.view(True).rows["s"]


def test_the_four_counts_are_taken_once_and_reasoning_is_not_added(tmp_path):
    usage = {"inputTokens": 10, "outputTokens": 5, "cacheReadTokens": 2, "cacheWriteTokens": 3, "reasoningTokens": 2}
    Session(tmp_path).add("assistant/message", usage=usage, stream=[{"chunk": {"usage": usage}}])
    assert rows(tmp_path)["s"].tokens == Tokens(10, 2, 3, 5)


def test_a_frame_counts_when_its_last_byte_has_come(tmp_path):
    log = Session(tmp_path).spend(1)
    monitor, frame = observe(tmp_path), log.frame("assistant/message", usage={"inputTokens": 20})
    for piece in (frame[:3], frame[3:-1]):
        log.raw(piece)
        assert again(monitor).tokens.total == 1
    log.raw(frame[-1:]).spend(300)
    assert (again(monitor).tokens.total, again(monitor).skipped_lines) == (321, 0)


def test_a_damaged_frame_loses_only_its_own_lines(tmp_path):
    log = Session(tmp_path).spend(1)
    frame = log.frame("assistant/message", usage={"inputTokens": 20})
    log.raw(frame[:-1] + bytes([frame[-1] ^ 1])).spend(300).raw(b"junk").spend(4000)
    assert (rows(tmp_path)["s"].tokens.total, rows(tmp_path)["s"].skipped_lines) == (4301, 2)


def test_a_fork_of_a_fork_and_a_resume(tmp_path):
    log = Session(tmp_path, isSeeded=True, parentSession="origin").spend(1).add("session/end-seed", inherited=True)
    log.spend(20).add("session/end-seed", inherited=True).spend(300).add("session/end-seed").spend(4000)
    assert (rows(tmp_path)["s"].tokens.total, rows(tmp_path)["s"].parent) == (4300, None)


def test_only_the_highest_generation_is_read_even_if_it_appears_later(tmp_path):
    Session(tmp_path, version=3).spend(5)
    monitor = observe(tmp_path)
    Session(tmp_path, version=4).spend(5).spend(20)
    assert again(monitor).tokens.total == rows(tmp_path)["s"].tokens.total == 25


def test_format_3_results_and_relative_paths(tmp_path):
    log = Session(tmp_path, version=3).add("turn/start")
    for call, name, failed in (("1", "new.py", False), ("2", "stale.py", True)):
        log.add("tool/call", callId=call, name="write", arguments=json.dumps({"file_path": name, "content": ""}))
        result = {"type": "tool-result", "toolCallId": call, "isError": failed, "content": []}
        log.add("tool/result", message={"content": [result]}, meta={"diffs": []})
    assert [file.path for file in rows(tmp_path)["s"].files] == ["/shop/new.py"]


def test_a_newer_format_is_read_as_far_as_it_can_be_and_flagged(tmp_path):
    Session(tmp_path, version=5).spend(5).add("novel/kind")
    view = observe(tmp_path).view(True)
    (alert,) = view.overview.alerts
    assert (view.rows["s"].tokens.total, alert.kind, "format 5 is newer" in alert.message) == (5, "unreadable", True)


def test_an_approval_shows_from_the_log_while_the_lock_is_held(home):
    log = (
        Session(home.path).add("turn/start").add("tool/call", callId="1", name="bash", arguments='{"command": "rm x"}')
    )
    log.add("approval/asked", callId="1", toolName="bash")
    with log.path.with_name("session.lock").open("w") as lock:
        home.start("sleep", "300", stdout=lock)
    assert (rows(home.path)["s"].state, rows(home.path)["s"].reason) == ("asking", "approve `rm x`?")
    log.add("approval/decided")
    assert rows(home.path)["s"].state == "running"
