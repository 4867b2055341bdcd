import asyncio
import random
import sqlite3
import threading
from contextlib import closing

import aiosqlite

from tower.review import copy_store
from tower.review.copy_store import open_copy_store
from tower.review.revisions import Revision


def test_many_revisions_take_no_more_steps_on_the_event_loop_than_one(tmp_path, monkeypatch):
    statements, hashing_threads = [], set()
    execute, sha256 = aiosqlite.Connection._execute, copy_store.sha256

    def count_statement(*arguments, **options):
        statements.append(arguments)
        return execute(*arguments, **options)

    def note_thread(content):
        hashing_threads.add(threading.current_thread())
        return sha256(content)

    monkeypatch.setattr(aiosqlite.Connection, "_execute", count_statement)
    monkeypatch.setattr(copy_store, "sha256", note_thread)

    async def steps_to_keep(count):
        revisions = [Revision("ann", f"/shop/{n}", 1.0, None if n % 2 else b"", b"%d" % n) for n in range(count)]
        async with open_copy_store(tmp_path / f"{count}.db", 1 << 30) as store:
            statements.clear()
            await store.keep(revisions)
            steps = len(statements)
            assert len(await store.paths("ann")) == count
            assert await store.history(revisions[-1].path) == revisions[-1:]
        return steps

    assert asyncio.run(steps_to_keep(1500)) == asyncio.run(steps_to_keep(1)) > 0
    assert hashing_threads
    assert threading.current_thread() not in hashing_threads


def test_the_cap_holds_and_a_content_that_is_kept_again_counts_once(tmp_path):
    rng = random.Random(0)
    same = rng.randbytes(20_000)

    async def fill():
        async with open_copy_store(tmp_path / "copies.db", 50_000) as store:
            for _ in range(10):
                await store.keep([Revision("ann", "/shop/a", 1.0, None, same)])
            assert await store.is_whole("ann")
            for _ in range(10):
                await store.keep([Revision("bob", "/shop/b", 2.0, None, rng.randbytes(20_000))])
            assert not await store.is_whole("ann")

    asyncio.run(fill())
    with closing(sqlite3.connect(tmp_path / "copies.db")) as database:
        assert 0 < database.execute("SELECT sum(length(data)) FROM contents").fetchone()[0] <= 50_000
