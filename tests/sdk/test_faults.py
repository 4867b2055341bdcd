"""Whatever is wrong with tower, a program runs on, and tower shows as much of it as it can."""

import asyncio
import json
import socket
import sys

import psutil
import pytest

from tests.support.home import until
from tests.support.manual import TOP
from tower import hook_client, sdk


def spend(name="agent"):
    with sdk.thread(name) as thread, sdk.request(model="glm-5") as request:
        request.usage(input=100, output=10, cache_read=5, cache_write=1)
    return thread


def test_the_import_needs_only_the_standard_library_and_no_asyncio(home):
    program = "import sys; from tower import sdk\nwith sdk.request(): print('asyncio' in sys.modules)"
    done = home.run(sys.executable, "-S", "-c", program, env=home.env | {"PYTHONPATH": str(TOP)})
    assert (done.stdout, done.stderr) == ("False\n", "")
    (thread,) = home.ls()["threads"]
    assert (thread["runtime"], thread["label"], thread["state"]) == ("sdk", "python", "done")


def test_odd_names_huge_texts_and_bad_counts_stay_in_their_place(alone):
    class Unprintable:
        def __str__(self):
            raise ValueError

    name = "../\x1b[31m\udc80\n" + "名" * 5000
    with pytest.raises(ValueError, match="broken"), sdk.thread(name, task="x" * 5_000_000) as thread:  # noqa: PT012
        with sdk.request(model=None) as request:
            request.usage(input=float("nan"), output=-3, cache_read=None, cache_write="7")
        with sdk.tool("", writes=["a\0b", b"\xff"], arguments={"it": Unprintable()}) as tool:
            tool.result(Unprintable())
        thread.log("zebra " + "y" * 5_000_000)
        raise ValueError("broken")
    (row,) = alone.home.ls()["threads"]
    assert (row["state"], row["reason"], row["skipped_lines"]) == ("failed", "ValueError: broken", 0)
    assert (row["label"][:6], sum(row["tokens"].values())) == ("../\ufffd 名", 7)
    entries = map(json.loads, alone.home.tower("log", thread.id, "--json").stdout.splitlines())
    assert [entry["kind"] for entry in entries] == ["prompt", "call", "result", "said", "note"]
    assert json.loads(alone.home.tower("search", "zebra", "--json").stdout)["hits"][0]["thread"] == thread.id


@pytest.mark.parametrize("home_variable", ["", "/dev/null"])
def test_a_program_runs_with_no_usable_home(monkeypatch, home_variable):
    monkeypatch.setenv("HOME", home_variable)
    assert not spend().killed


def test_a_thread_whose_journal_cannot_be_written_is_counted_all_the_same(alone):
    alone.home.daemon()
    (alone.home.state / "sdk").touch()
    thread = spend()
    alone.until_state(thread, "done")
    assert (alone.row(thread).label, alone.row(thread).tokens.total) == ("agent", 116)


async def test_a_daemon_that_starts_late_or_crashes_counts_what_is_in_flight(alone):
    async with sdk.thread("root") as root:
        first, second = await sdk.request().aopen(), await sdk.request().aopen()
        daemon = alone.home.daemon()
        alone.order("throttle all 2")
        third = asyncio.create_task(sdk.request().aopen())
        await asyncio.to_thread(until, lambda: alone.row(root).control == "hooked")

        daemon.kill()
        await asyncio.to_thread(until, lambda: hook_client.is_listening(str(alone.home.state / "daemon.sock")))
        await asyncio.to_thread(until, lambda: not daemon.is_running() or daemon.status() == psutil.STATUS_ZOMBIE)
        await asyncio.to_thread(alone.home.until_state, root.id, "running")
        await asyncio.to_thread(until, lambda: alone.home.thread(root.id)["controllable"])
        assert not third.done()
        first.close()
        await asyncio.wait_for(third, 60)

        fourth = asyncio.create_task(sdk.request().aopen())
        await asyncio.to_thread(alone.home.tower, "daemon", "stop")
        await asyncio.wait_for(fourth, 60)
        second.close()


def test_a_daemon_that_stays_silent_is_given_up_on(alone, monkeypatch):
    monkeypatch.setattr(hook_client, "WAIT_S", 0.01)
    alone.home.state.mkdir(parents=True)
    with socket.socket(socket.AF_UNIX) as silent:
        silent.bind(str(alone.home.state / "daemon.sock"))
        silent.listen()
        spend()
    assert (alone.home.state / "unresponsive").exists()
