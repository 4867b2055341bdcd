"""A hook waits only for the copies of its own files, and never for git or the store."""

import asyncio
import threading
from types import SimpleNamespace

import pytest

from tower.core.effects import WriteEnded, WriteStarted
from tower.review.file_copies import FileCopier
from tower.review.revision_keeper import RevisionKeeper
from tower.system import copies, git


@pytest.fixture
def stored():
    return []


@pytest.fixture
def copier(stored):
    async def keep(revisions):
        stored.extend((revision.thread, revision.before, revision.after) for revision in revisions)

    async def latest(paths):
        return {}

    return FileCopier(RevisionKeeper(SimpleNamespace(keep=keep, latest=latest), lambda: 1 << 20, pytest.fail))


def ended(thread, path):
    return WriteEnded(thread, str(path), 1.0, None, False)


async def write(copier, thread, path, content):
    copier.take_effects([WriteStarted(thread, str(path))])
    await copier.wait_for(thread)
    path.write_bytes(content)
    copier.take_effects([ended(thread, path)])
    await copier.wait_for(thread)


async def test_a_slow_file_holds_up_only_the_threads_that_write_it(copier, stored, tmp_path, monkeypatch):
    slow, can_read, take = tmp_path / "slow", threading.Event(), copies.take
    monkeypatch.setattr(copies, "take", lambda path: (path != str(slow) or can_read.wait(60)) and take(path))
    copier.take_effects([WriteStarted("first", str(slow))])
    copier.take_effects([WriteStarted("second", str(slow))])
    waiting = [asyncio.create_task(copier.wait_for(thread)) for thread in ("first", "second")]

    await write(copier, "bystander", tmp_path / "quick", b"new")
    assert not any(task.done() for task in waiting)
    can_read.set()
    await asyncio.gather(*waiting)
    await copier.flush()
    assert stored == [("bystander", None, b"new")]


async def test_git_is_asked_in_the_background_and_what_it_ignores_is_not_stored(copier, stored, tmp_path, monkeypatch):
    can_answer = threading.Event()
    monkeypatch.setattr(git, "ignored", lambda paths: can_answer.wait(60) and {str(tmp_path / ".env")})
    await write(copier, "a", tmp_path / ".env", b"secret")
    await write(copier, "a", tmp_path / "cart", b"one")
    await write(copier, "b", tmp_path / "cart", b"two")
    assert stored == []
    can_answer.set()
    await copier.flush()
    assert stored == [("a", None, b"one"), ("b", b"one", b"two")]


async def test_a_write_that_is_granted_during_a_repair_starts_from_the_repaired_file(copier, stored, tmp_path):
    path = tmp_path / "cart"
    async with copier.exclusive([str(path)]):
        writing = asyncio.create_task(write(copier, "a", path, b"agent"))
        await write(copier, "b", tmp_path / "other", b"other")
        assert (copier.being_written([str(path)]), writing.done()) == ({str(path)}, False)
        path.write_bytes(b"repaired")
    await writing
    await copier.flush()
    assert stored[-1] == ("a", b"repaired", b"agent")
