"""One log holds a whole swarm of Copilot's. These tests cut and change real logs."""

import asyncio
import json
import os
import shutil

import pytest

from tests.support.archiving import candidates
from tests.support.logs import look, observe, refresh, rows
from tests.support.paths import CAPTURE_FOLDER
from tests.support.transcripts import forwards, said, transcripts
from tower.archive import Archive
from tower.config import Config
from tower.core import events as ev
from tower.runtimes.common.ledger import Ledger
from tower.runtimes.copilot import Copilot
from tower.system.processes import LocalMachine

ROOT = "c35a8940-911e-4d0f-9962-4a83a835913c"
CART = "38184b42-be46-4d9b-86bd-55a0a0bf112b"


@pytest.fixture
def log(tmp_path):
    shutil.copytree(CAPTURE_FOLDER / "copilot-fanout/home", tmp_path, dirs_exist_ok=True)
    return tmp_path / f".copilot/session-state/{ROOT}/events.jsonl"


def records(log):
    return [json.loads(line) for line in log.read_text().splitlines()]


def write(log, kept):
    log.write_text("".join(json.dumps(record) + "\n" for record in kept))


def until_first(log, kind, agent):
    found = records(log)
    return found[: next(n for n, each in enumerate(found) if (each["type"], each.get("agentId")) == (kind, agent)) + 1]


def totals(found):
    return {row.id: row.tokens.total for row in found.values()}


def test_children_have_their_names_and_the_order_of_their_spawn_calls(tmp_path, log):
    labels = [row.label for row in rows(tmp_path).values()]
    assert labels == ["shop: ROLE:root tidy the shop", "cart", "notes", "audit"]


def test_each_thread_has_a_transcript_of_its_own(tmp_path, log):
    entries = said(forwards(transcripts(tmp_path)[CART]))
    assert [kind for kind, _ in entries] == ["prompt", "call", "result", "call", "result", "said"]
    assert ("+TOTAL = 2" in entries[3][1], entries[-1][1]) == (True, "cart is done")


def test_a_rewind_drops_the_children_that_it_undoes_and_counts_the_rest_once(tmp_path, log):
    monitor = observe(tmp_path)
    for kind, agent in (("session.usage_record", CART), ("session.usage_record", None)):
        write(log, until_first(log, kind, agent))
        refresh(monitor)
        assert totals(monitor.view(True).rows) == totals(rows(tmp_path))
    assert list(monitor.view(True).rows) == [ROOT]


def test_the_index_goes_on_in_the_middle_of_a_swarm(tmp_path, log):
    whole = records(log)
    write(log, until_first(log, "tool.execution_start", CART))
    look(tmp_path)
    write(log, whole)
    assert totals(look(tmp_path).rows) == totals(rows(tmp_path))


def test_a_child_whose_start_is_damaged_still_counts(tmp_path, log):
    expected = totals(rows(tmp_path))
    write(log, [each for each in records(log) if each["type"] != "subagent.started"])
    found = rows(tmp_path)
    assert (totals(found), found[CART].parent) == (expected, ROOT)


def test_without_records_of_single_requests_the_totals_at_the_exit_count_once(tmp_path, log):
    expected = sum(totals(rows(tmp_path)).values())
    kept = [each for each in records(log) if each["type"] != "session.usage_record"]
    write(log, [*kept, kept[-1] | {"id": "a second exit"}])
    assert totals(rows(tmp_path))[ROOT] == expected


@pytest.mark.parametrize(("kind", "state"), [("session.resume", "lost"), ("session.shutdown", "killed")])
def test_a_turn_that_its_process_left_open_ends(tmp_path, log, kind, state):
    kept = until_first(log, "tool.execution_start", CART)
    write(log, [*kept, {"type": kind, "data": {}, "timestamp": kept[-1]["timestamp"]}])
    assert {row.state for row in rows(tmp_path).values()} == {state}


@pytest.mark.parametrize(("mode", "is_in_turn"), [("sync", False), ("background", True)])
def test_a_cancelled_child_ends_the_children_that_it_waits_for(tmp_path, log, mode, is_in_turn):
    kept = until_first(log, "tool.execution_start", CART)
    below = {"helper": CART, "second helper": "helper"}
    added = []
    for name, parent in below.items():
        added.append({"type": "subagent.started", "agentId": name, "data": {"parentId": parent, "executionMode": mode}})
        added.append({"type": "assistant.turn_start", "agentId": name, "data": {}})
    added.append({"type": "subagent.completed", "agentId": CART, "data": {"cancelled": True}})
    write(log, [*kept, *(each | {"timestamp": kept[-1]["timestamp"]} for each in added)])

    found = rows(tmp_path)
    assert found[CART].state == "killed"
    assert [found[name].state != "killed" for name in below] == [is_in_turn, is_in_turn]


def test_a_childs_reply_ends_at_the_true_time_of_its_next_hook_and_not_at_its_late_stamp(tmp_path, log):
    runtime = Copilot({"HOME": str(tmp_path)})
    found = runtime.identify(log)
    reader = runtime.reader(found, Ledger())
    hook_at = found.about.at + 2
    lines = [
        ("hook.start", {"hookType": "userPromptSubmitted"}),
        ("assistant.message", {"model": "m", "toolRequests": [{}]}),
        ("hook.start", {"hookType": "preToolUse", "input": {"timestamp": round(hook_at * 1000)}}),
    ]
    late = {"agentId": CART, "timestamp": "2026-12-29T01:16:00Z"}
    events = [e for kind, data in lines for e in reader.read(json.dumps({"type": kind, "data": data} | late).encode())]
    assert [event.at for event in events if type(event) is ev.RequestEnded] == [pytest.approx(hook_at, abs=0.001)]


def test_a_lock_names_the_process_and_a_running_session_follows_its_new_name(tmp_path, log):
    runtime = Copilot({"HOME": str(tmp_path)})
    for pid in (os.getpid(), 2**22 + 1):
        log.with_name(f"inuse.{pid}.lock").touch()
    assert runtime.scan_processes(LocalMachine()).evidence[ROOT].pid == os.getpid()
    assert runtime.titles() is runtime.titles()
    log.with_name("workspace.yaml").write_text("name: 2026-01-01\n")
    assert runtime.titles() == {ROOT: "2026-01-01"}


def test_a_swarm_is_found_by_a_childs_id_to_be_replayed_and_restored(tmp_path, log):
    assert asyncio.run(Archive({"HOME": str(tmp_path)}, Config()).find(CART[-8:])) == ROOT
    (swarm,) = candidates(tmp_path)
    assert swarm.threads == rows(tmp_path).keys()
