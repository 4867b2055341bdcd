"""Following files through whatever happens to them."""

import os
import time
from itertools import permutations

import pytest
import zstandard

from tests.support.logs import Rollout, observe, refresh, rows
from tests.support.reading import Reading
from tower.ingest import log_set, tail
from tower.runtimes.common import records


@pytest.fixture
def log(tmp_path):
    return Rollout(tmp_path, "t").start().spend("1", 100)


def again(monitor):
    refresh(monitor)
    return monitor.view(True).rows["t"]


def test_broken_unknown_and_torn_lines_are_skipped_and_counted(tmp_path, log):
    log.raw(b"not json\n[1]\n" + b"[" * 50_000 + b"\n").line("of_the_future").spend("2", 5).finish().raw(b'{"type":"ev')
    view = observe(tmp_path).view(True)
    row, (alert,) = view.rows["t"], view.overview.alerts
    assert (row.state, row.tokens.total, row.skipped_lines) == ("done", 105, 5)
    assert (alert.kind, alert.message) == ("unreadable", f"4 broken lines skipped: {log.path}")


def test_a_line_that_is_still_being_written_waits_for_its_end(tmp_path, log):
    whole = log.spend("2", 5).path.read_bytes()
    log.path.write_bytes(whole[:-20])
    monitor = observe(tmp_path)
    assert again(monitor).tokens.total == 100
    log.raw(whole[-20:])
    assert (again(monitor).tokens.total, again(monitor).skipped_lines) == (105, 0)


def test_bad_text_inside_a_record_does_not_lose_it(tmp_path, log):
    log.raw(b'\0\0{"type":"event_msg","payload":{"type":"task_complete","last_agent_message":"\xff \\ud83d"}}\n')
    assert (rows(tmp_path)["t"].state, rows(tmp_path)["t"].skipped_lines) == ("done", 0)


def test_a_damaged_first_line_leaves_the_name_to_go_by(tmp_path, log):
    log.path.write_bytes(b"junk" + log.path.read_bytes())
    assert (rows(tmp_path)["t"].tokens.total, rows(tmp_path)["t"].skipped_lines) == (100, 1)


def test_a_first_line_that_was_never_finished_is_reported(tmp_path, log):
    log.path.write_bytes(log.path.read_bytes()[:30])
    assert rows(tmp_path) == {}
    os.utime(log.path, (log.at, log.at))
    assert rows(tmp_path)["t"].skipped_lines == 1


def test_an_overlong_line_is_skipped_without_being_kept(tmp_path, log, monkeypatch):
    monkeypatch.setattr(tail, "CHUNK_BYTES", 100)
    monkeypatch.setattr(records, "MAX_LINE_BYTES", 1000)
    log.raw(b"x" * 5000 + b"\n").spend("2", 5)
    assert (rows(tmp_path)["t"].tokens.total, rows(tmp_path)["t"].skipped_lines) == (105, 1)


def test_a_log_is_counted_once_through_archiving_compression_and_resume(tmp_path, log):
    monitor = observe(tmp_path)
    archived = tmp_path / ".codex/archived_sessions" / log.path.name
    archived.parent.mkdir()
    log.spend("2", 20).path.rename(archived)
    assert again(monitor).tokens.total == 120

    plain, packed = archived.read_bytes(), archived.with_suffix(".jsonl.zst")
    packed.write_bytes(zstandard.compress(plain[:50]) + zstandard.compress(plain[50:]))
    assert again(monitor).tokens.total == rows(tmp_path)["t"].tokens.total == 120
    archived.unlink()
    assert again(monitor).tokens.total == rows(tmp_path)["t"].tokens.total == 120

    packed.unlink()
    log.raw(plain).spend("3", 3)
    assert again(monitor).tokens.total == 123


def test_a_rewritten_log_is_read_anew(tmp_path, log):
    monitor = observe(tmp_path)
    log.path.unlink()
    assert again(monitor).tokens.total == 100
    Rollout(tmp_path, "t").start().spend("1", 7).spend("2", 7)
    assert again(monitor).tokens.total == 14


def test_a_damaged_archive_is_reported_and_the_rest_is_read(tmp_path, log):
    log.path.with_name("rollout-bad.jsonl.zst").write_bytes(b"not zstd")
    view = observe(tmp_path).view(True)
    assert list(view.rows) == ["t"]
    assert "damaged compressed data" in view.overview.alerts[0].message


def test_sweeps_share_out_the_logs_and_find_one_that_no_watcher_reported(tmp_path, monkeypatch):
    monkeypatch.setattr(log_set, "_FILES_PER_SWEEP", 2)
    logs = [Rollout(tmp_path, name).start() for name in "abcde"]
    for each in logs:
        os.utime(each.path, (0, 0))
    reading = Reading(tmp_path).update()
    for each in logs:
        each.spend("1", 5)
    counts = []
    for _ in range(3):
        list(reading.log_set.sweep(reading.since))
        counts.append(len(reading.read().tokens()))
    assert counts == [2, 4, 5]


def test_old_swarms_are_left_unread_but_a_recent_one_is_read_whole(tmp_path):
    long_ago = time.time() - 7200
    for name, parent in (("old", None), ("root", None), ("early", "root")):
        os.utime(Rollout(tmp_path, name, long_ago, parent_thread_id=parent).start().finish().path, (long_ago, long_ago))
    Rollout(tmp_path, "late", parent_thread_id="root").start().finish()
    monitor = observe(tmp_path, history=False)
    assert (monitor.tree.threads.keys(), monitor.view(False).overview.older) == ({"root", "early", "late"}, 1)


@pytest.mark.parametrize("first", ["root", "lead", "deep", "deeper"])
def test_a_swarm_is_read_whole_in_whatever_order_its_logs_are_listed(tmp_path, first):
    parents = {"root": None, "lead": "root", "deep": "lead", "deeper": "deep"}
    for order in permutations(sorted(parents.keys() - {first})):
        home = tmp_path / "-".join(order)
        paths = [Rollout(home, first, parent_thread_id=parents[first]).start().spend("1", 100).path]
        monitor = observe(home, history=False)
        long_ago = time.time() - 7200
        for name in order:
            paths.append(Rollout(home, name, parent_thread_id=parents[name]).start().spend("1", 100).path)
            # So that only the swarm, not its own age, can have it read.
            os.utime(paths[-1], (long_ago, long_ago))
        monitor.runtimes["codex"].logs = paths.copy

        refresh(monitor, history=False)

        view = monitor.view(True)
        assert {id: (row.parent, row.runtime, row.tokens.total) for id, row in view.rows.items()} == {
            name: (parent, "codex", 100) for name, parent in parents.items()
        }, order
        assert view.overview.older == 0
