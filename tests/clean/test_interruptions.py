"""Nothing is lost or miscounted, whatever happens while a swarm moves."""

import errno
import os
import shutil
from itertools import count
from random import Random

import pytest

from tests.support.archiving import ARCHIVE, agent_files, archives, clean, restore_all
from tests.support.logs import Rollout, Transcript, rows
from tower.clean import mover, swarm_archive

STEPS = ("rename", "replace", "link", "unlink", "utime")


def write_claude(home):
    Transcript(home, "s", at=1000).user("go").reply("r", 5)
    Transcript(home, "s", "kid", at=1001, description="scout").user("look").reply("k", 7)


def write_codex(home):
    Rollout(home, "t", 1000).start().spend("a", 100).finish()
    Rollout(home, "u", 1001, parent_thread_id="t").start().spend("b", 20).finish()


def totals(home):
    return {row.id: (row.parent, row.label, row.tokens.total) for row in rows(home).values()}


def before_each_step(monkeypatch, act):
    """Calls a function just before each change of a file's name or times, other than those that it makes itself."""
    is_acting = False

    def wrap(step):
        def wrapped(*arguments, **options):
            nonlocal is_acting
            if not is_acting:
                is_acting = True
                act()
                is_acting = False
            return step(*arguments, **options)

        return wrapped

    for name in STEPS:
        monkeypatch.setattr(os, name, wrap(getattr(os, name)))


@pytest.mark.parametrize("write", [write_claude, write_codex])
def test_a_kill_at_any_step_of_a_clean_or_a_restore_loses_nothing(tmp_path, monkeypatch, write):
    write(home := tmp_path / "home")
    files, listed = agent_files(home), totals(home)
    shutil.rmtree(home / ".local", ignore_errors=True)
    killed = []
    with monkeypatch.context() as patched:
        # A copy of the home is what a kill at that moment would have left.
        before_each_step(patched, lambda: killed.append(shutil.copytree(home, tmp_path / str(len(killed)))))
        clean(home)
        restore_all(home)

    assert len(killed) > 20
    for state in killed:
        again = shutil.copytree(state, state.with_name(f"{state.name}-again"))
        assert totals(state) == listed, state
        restore_all(state)
        assert agent_files(state) == files, state
        assert not any(move.failure for move in clean(again))
        assert agent_files(again) == {}, state
        restore_all(again)
        assert agent_files(again) == files, state


def test_a_session_that_is_written_to_at_any_step_keeps_every_line(tmp_path, monkeypatch):
    for step in count():
        write_claude(home := tmp_path / str(step))
        log = home / ".claude/projects/-shop/s.jsonl"
        expected = {name: content for name, (content, *_) in agent_files(home).items()}
        steps = count()
        resumed = []

        def resume(log=log, step=step, steps=steps, resumed=resumed):
            # A runtime can resume only a session that it finds.
            if next(steps) == step and log.exists():
                with log.open("ab") as file:
                    resumed.append(file.write(b'{"type":"user"}\n'))

        with monkeypatch.context() as patched:
            before_each_step(patched, resume)
            (move,) = clean(home)
        if not resumed:
            break
        expected[str(log.relative_to(home))] += b'{"type":"user"}\n'
        assert (move.was_resumed, move.failure, archives(home)) == (True, "", [])
        assert {name: content for name, (content, *_) in agent_files(home).items()} == expected
    assert step > 5


def test_a_process_that_opened_a_log_just_before_it_was_set_aside_goes_on_writing_to_it(tmp_path, monkeypatch):
    write_codex(tmp_path)
    (log,) = tmp_path.rglob("*-t.jsonl")
    answers = iter([False, False, True])
    monkeypatch.setattr(mover.Usage, "includes", lambda usage, swarm: next(answers))
    with log.open("ab") as held:
        (move,) = clean(tmp_path)
        held.write(b"later\n")
    assert (move.was_resumed, log.read_bytes().endswith(b"later\n"), archives(tmp_path)) == (True, True, [])


def test_a_side_file_that_is_rewritten_meanwhile_keeps_its_new_content(tmp_path):
    write_claude(tmp_path)
    (meta,) = tmp_path.rglob("*.meta.json")
    (move,) = clean(tmp_path, advance=lambda amount: meta.write_text("{}"))
    assert (move.was_resumed, move.failure, meta.read_text(), archives(tmp_path)) == (True, "", "{}", [])


def test_an_original_stays_if_its_copy_does_not_verify(tmp_path, monkeypatch):
    write_codex(tmp_path)
    files = agent_files(tmp_path)

    def corrupt(descriptor):
        for incoming in tmp_path.rglob(swarm_archive._INCOMING):
            incoming.write_bytes(incoming.read_bytes()[:-1] + b"?!")

    monkeypatch.setattr(os, "fsync", corrupt)
    (move,) = clean(tmp_path)
    assert ("did not match" in move.failure, agent_files(tmp_path), archives(tmp_path)) == (True, files, [])


def limit_disk(monkeypatch, home, room):
    """Makes a sync fail as on a full disk, if the home has grown by more than `room` bytes."""

    def used():
        return sum(path.stat().st_size for path in home.rglob("*") if path.is_file())

    def sync(descriptor):
        if used() > capacity:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    capacity = used() + room
    monkeypatch.setattr(os, "fsync", sync)


@pytest.fixture
def runaway(tmp_path):
    """Writes a swarm of ten logs of 20 kB, which compress to about half."""
    random = Random(1)
    for number in range(10):
        log = Rollout(tmp_path, f"t{number}", parent_thread_id="t0" if number else None)
        log.start().event("agent_message", message=random.randbytes(10_000).hex()).spend(f"r{number}", 10).finish()
    return agent_files(tmp_path)


def test_room_for_one_log_is_enough_to_archive_a_large_swarm(tmp_path, monkeypatch, runaway):
    with monkeypatch.context() as patched:
        limit_disk(patched, tmp_path, 16_000)
        (move,) = clean(tmp_path)
    assert (move.failure, agent_files(tmp_path)) == ("", {})
    restore_all(tmp_path)
    assert agent_files(tmp_path) == runaway


@pytest.mark.parametrize("room", [0, 6000])
def test_a_disk_with_no_room_is_left_as_it_was(tmp_path, monkeypatch, runaway, room):
    limit_disk(monkeypatch, tmp_path, room)
    (move,) = clean(tmp_path)
    assert (move.failure, agent_files(tmp_path)) == ("the disk is full", runaway)
    assert not [path for path in (tmp_path / ARCHIVE).rglob("*") if path.is_file()]


def test_a_restore_onto_a_full_disk_keeps_the_archive_and_can_be_repeated(tmp_path, monkeypatch, runaway):
    listed = totals(tmp_path)
    clean(tmp_path)
    with monkeypatch.context() as patched:
        limit_disk(patched, tmp_path, 50_000)
        with pytest.raises(OSError, match="No space"):
            restore_all(tmp_path)
    assert agent_files(tmp_path).items() < runaway.items()
    assert totals(tmp_path) == listed
    restore_all(tmp_path)
    assert agent_files(tmp_path) == runaway
