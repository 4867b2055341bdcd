"""One bad count never drops a reply or changes a state, on any runtime."""

import pytest

from tests.runtimes.dsh.test_logs import Session
from tests.runtimes.opencode.test_logs import Writer
from tests.support.logs import Rollout, Transcript, look, rows


def claude(home, counts):
    for id, count in counts.items():
        Transcript(home, id).user("Go.").reply(id, 7, counts={"input_tokens": count})


def codex(home, counts):
    for id, count in counts.items():
        log = Rollout(home, id).event("task_started", model_context_window=count)
        log.line("token_usage_record", response_id=id, usage={"input_tokens": count, "output_tokens": 7}).finish()


def legacy_codex(home, counts):
    for id, count in counts.items():
        usage = {"input_tokens": count, "output_tokens": 7}
        log = Rollout(home, id).start()
        log.event("token_count", info={"total_token_usage": usage, "last_token_usage": usage}).finish()


def opencode(home, counts):
    database = Writer(home)
    for id, count in counts.items():
        database.session(id)
        database.message(id, id, tokens={"input": count, "output": 7, "cache": None}, cost=count, finish="stop")
    database.connection.close()


def dsh(home, counts):
    for id, count in counts.items():
        log = Session(home, id).add("turn/start")
        log.add("assistant/message", usage={"inputTokens": count, "outputTokens": 7})
        log.add("turn/end", reason={"kind": "completed"})


COUNTS = [
    (-423, 0),
    (12.0, 12),
    (11.6, 12),
    ("12", 12),
    ("many", 0),
    (float("nan"), 0),
    (10**30, 0),
    ({}, 0),
    (True, 0),
]


@pytest.mark.parametrize("write", [claude, codex, legacy_codex, opencode, dsh])
def test_a_bad_count_costs_only_itself(tmp_path, write):
    write(tmp_path, {f"s{number}": logged for number, (logged, _) in enumerate(COUNTS)})
    for found in (rows(tmp_path), look(tmp_path).rows):
        for number, (_, counted) in enumerate(COUNTS):
            row = found[f"s{number}"]
            assert (row.state, row.tokens.input, row.tokens.output, row.skipped_lines) == ("done", counted, 7, 0)
            assert (row.cost or 0) >= 0
