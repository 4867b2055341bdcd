"""A kill reaches one thread and its descendants, whatever they are doing, and nothing else."""

import asyncio
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import pytest

from tests.support.home import until
from tower import sdk

PLACES = {"request": sdk.request, "tool": lambda: sdk.tool("wait"), "between steps": nullcontext, "held": sdk.request}


@pytest.mark.parametrize("place", PLACES)
async def test_a_task_is_interrupted_and_its_sibling_and_parent_go_on(tower, place):
    arrived, release = asyncio.Semaphore(0), asyncio.Event()
    cleaned_up = []

    async def work(thread, is_held):
        async with thread:
            if is_held:
                tower.order(f"pause {thread.id}")
                arrived.release()
            try:
                async with PLACES[place]():
                    arrived.release()
                    await release.wait()
            finally:
                # The daemon repeats the kill in the meantime.
                await asyncio.sleep(0.25)
                cleaned_up.append(thread.name)

    async with sdk.thread("root") as root:
        victim, sibling = sdk.thread("victim"), sdk.thread("sibling")
        killed, spared = asyncio.create_task(work(victim, place == "held")), asyncio.create_task(work(sibling, False))
        for _ in range(2):
            await arrived.acquire()
        await asyncio.to_thread(tower.kill, victim.id, "wrong file")
        with pytest.raises(sdk.Killed, match=r"stopped by the operator.*wrong file"):
            await killed
        release.set()
        await spared
        async with sdk.request() as request:
            assert "victim was stopped" in request.message
    assert cleaned_up == ["victim", "sibling"]
    assert [tower.state(each) for each in (root, victim, sibling)] == ["done", "killed", "done"]


async def test_a_kill_reaches_the_reader_of_a_generator_that_is_written_as_the_manual_says(tower):
    thread = sdk.thread("writer")

    async def words():
        await thread.aopen()
        try:
            while True:
                with thread.use():
                    await asyncio.sleep(0)
                yield "word"
        finally:
            thread.close()

    async def read():
        async for _ in words():
            await asyncio.to_thread(tower.kill, thread.id)
            await asyncio.to_thread(until, lambda: thread.killed, "the kill")

    with pytest.raises(sdk.Killed):
        await asyncio.create_task(read())
    assert tower.state(thread) == "killed"


async def test_a_parent_that_runs_its_child_in_its_own_task_is_not_cancelled(tower):
    async def parent():
        async with sdk.thread("root"):
            with pytest.raises(sdk.Killed):
                async with sdk.thread("child") as child:
                    await asyncio.gather(asyncio.to_thread(tower.kill, child.id), asyncio.Event().wait())
            async with sdk.request():
                return asyncio.current_task().cancelling()

    assert await asyncio.create_task(parent()) == 0


async def test_every_thread_of_a_subtree_gets_killed_and_takes_no_further_step(tower):
    arrived, errors = asyncio.Barrier(4), []

    async def child():
        try:
            async with sdk.thread("child"), sdk.request():
                await arrived.wait()
                await asyncio.Event().wait()
        except BaseException as error:
            errors.append(type(error))

    async def parent():
        async with root, asyncio.TaskGroup() as group:
            for _ in range(3):
                group.create_task(child())

    root = sdk.thread("root")
    running = asyncio.create_task(parent())
    await arrived.wait()
    await asyncio.to_thread(tower.kill, root.id)
    with pytest.raises(sdk.Killed):
        await running
    assert errors == [sdk.Killed] * 3
    with pytest.raises(sdk.Killed):
        sdk.request(thread=root).open()


def test_a_blocked_thread_has_its_own_command_ended(tower):
    def work(thread, seconds):
        with thread, sdk.tool("bash", command=f"sleep {seconds}"):
            subprocess.run(["sleep", seconds], check=False)

    with sdk.thread("root"), ThreadPoolExecutor() as pool:
        victim, sibling = sdk.thread("victim"), sdk.thread("sibling")
        killed, spared = pool.submit(work, victim, "601"), pool.submit(work, sibling, "602")
        try:
            until(lambda: tower.home.processes("sleep", "601") and tower.home.processes("sleep", "602"))
            tower.kill(victim.id)
            assert isinstance(killed.exception(60), sdk.Killed)
            assert not spared.done()
        finally:
            for process in (*tower.home.processes("sleep", "601"), *tower.home.processes("sleep", "602")):
                process.kill()
    assert spared.exception() is None
