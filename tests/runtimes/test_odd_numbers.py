"""One bad count never drops a reply or changes a state, on any runtime."""

import pytest

from tests.runtimes.dsh.test_logs import Session
from tests.runtimes.opencode.test_logs import Writer
from tests.support.logs import Rollout, Transcript, rows


def claude(home, count):
    Transcript(home, "s").user("Go.").reply("m", 7, counts={"input_tokens": count})


def codex(home, count):
    log = Rollout(home, "s").event("task_started", model_context_window=count)
    log.line("token_usage_record", response_id="1", usage={"input_tokens": count, "output_tokens": 7}).finish()


def legacy_codex(home, count):
    usage = {"input_tokens": count, "output_tokens": 7}
    Rollout(home, "s").start().event(
        "token_count", info={"total_token_usage": usage, "last_token_usage": usage}
    ).finish()


def opencode(home, count):
    database = Writer(home)
    database.session("s")
    database.message("s", "m", tokens={"input": count, "output": 7, "cache": None}, cost=count, finish="stop")
    database.connection.close()


def dsh(home, count):
    log = Session(home).add("turn/start").add("assistant/message", usage={"inputTokens": count, "outputTokens": 7})
    log.add("turn/end", reason={"kind": "completed"})


@pytest.mark.parametrize("write", [claude, codex, legacy_codex, opencode, dsh])
@pytest.mark.parametrize(
    ("logged", "counted"),
    [(-423, 0), (12.0, 12), (11.6, 12), ("12", 12), ("many", 0), (float("nan"), 0), (10**30, 0), ({}, 0), (True, 0)],
)
def test_a_bad_count_costs_only_itself(tmp_path, write, logged, counted):
    write(tmp_path, logged)
    row = rows(tmp_path)["s"]
    assert (row.state, row.tokens.input, row.tokens.output, row.skipped_lines) == ("done", counted, 7, 0)
    assert (row.cost or 0) >= 0
