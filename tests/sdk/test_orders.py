"""A program obeys each kind of order. What it did is judged by its own count of what was in flight."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext

import pytest

from tests.support.home import until
from tower import sdk
from tower.link import messages as msg


class Gauge:
    """A Gauge counts what is inside it at once."""

    def __init__(self):
        self._lock = threading.Lock()
        self.now = self.peak = self.total = 0

    @contextmanager
    def inside(self):
        with self._lock:
            self.now += 1
            self.total += 1
            self.peak = max(self.peak, self.now)
        try:
            yield
        finally:
            with self._lock:
                self.now -= 1


async def call(gauge, release=None, **about):
    async with sdk.request(**about) as request:
        with gauge.inside():
            await (release.wait() if release else asyncio.sleep(0.005))
        request.usage(input=100, output=10)
        return request.message


async def call_in(thread, gauge, release=None):
    async with thread:
        return await call(gauge, release)


async def reaches(gauge, number):
    await asyncio.to_thread(until, lambda: gauge.now == number, lambda: f"{number} in flight, but {gauge.now} are")


@pytest.mark.parametrize("own_threads", [True, False], ids=["a thread each", "one thread"])
@pytest.mark.parametrize(("order", "peak"), [("throttle {} 3", 3), ("serialize {}", 1), ("", 12)])
async def test_tasks_keep_to_a_limit_and_their_tokens_add_up(tower, own_threads, order, peak):
    gauge, release = Gauge(), asyncio.Event()
    async with sdk.thread("root") as root:
        if order:
            tower.order(order.format(root.id))
        threads = [sdk.thread("child") if own_threads else nullcontext() for _ in range(12)]
        work = asyncio.gather(*(call_in(thread, gauge, release) for thread in threads))
        await reaches(gauge, peak)
        release.set()
        await work
    assert gauge.peak == peak
    assert sum(row.tokens.total for row in tower.rows().values() if root.id in (row.id, row.parent)) == 12 * 110


def test_a_pool_of_threads_joins_the_tree_and_keeps_to_a_throttle(tower):
    gauge, both_in = Gauge(), threading.Barrier(2, timeout=60)

    def work(name):
        with sdk.thread(name) as thread, sdk.request(), gauge.inside():
            both_in.wait()
        return thread

    with sdk.thread("root") as root, ThreadPoolExecutor(6) as pool:
        tower.order(f"throttle {root.id} 2")
        children = list(pool.map(work, "abcdef"))
    rows = tower.rows()
    assert (gauge.peak, {rows[child.id].parent for child in children}) == (2, {root.id})


async def test_each_request_of_a_thread_counts_under_its_own_provider(tower):
    limited, free, release = Gauge(), Gauge(), asyncio.Event()
    tower.order("throttle provider:limited 1")
    async with sdk.thread("mixed"):
        pairs = ((call(limited, release, provider="limited"), call(free, release, provider="free")) for _ in range(4))
        work = asyncio.gather(*(each for pair in pairs for each in pair))
        await reaches(free, 4)
        release.set()
        await work
    assert (limited.peak, limited.total) == (1, 4)


async def test_a_held_task_blocks_no_other_and_gets_a_message_once(tower):
    gauge = Gauge()
    async with sdk.thread("root") as root, sdk.thread("paused") as paused:
        tower.order(f"pause {paused.id}")
        held = asyncio.create_task(call(gauge))
        await tower.sees(paused, "paused")
        assert await call_in(sdk.thread("sibling", parent=root), gauge) == ""
        assert (gauge.total, tower.state(root)) == (1, "waiting")
        tower.ask(msg.Tell(paused.id, "use tabs"))
        tower.order(f"resume {paused.id}")
        assert (await held).endswith("use tabs")
        assert await call(gauge) == ""


@pytest.mark.parametrize("turns", range(4))
async def test_cancelled_tasks_leave_no_slot_taken(tower, turns):
    gauge, never = Gauge(), asyncio.Event()
    async with sdk.thread("root") as root:
        tower.order(f"throttle {root.id} 1")
        children = [sdk.thread("child") for _ in range(3)]
        tasks = [asyncio.create_task(call_in(child, gauge, never)) for child in children]
        tasks += [asyncio.create_task(call(gauge, never)) for _ in range(3)]
        await reaches(gauge, 1)
        # The slot that each cancellation frees is on its way to the next task when that is cancelled too.
        for task in tasks:
            task.cancel()
            for _ in range(turns):
                await asyncio.sleep(0)
        await asyncio.wait(tasks)
        await asyncio.wait_for(call(gauge), 60)
    assert (gauge.peak, {tower.row(child).reason for child in children}) == (1, {"cancelled"})


async def test_requests_that_outlive_their_thread_stay_under_the_limit(tower):
    gauge, release = Gauge(), asyncio.Event()
    async with sdk.thread("root") as root:
        tower.order(f"throttle {root.id} 1")
        first = asyncio.create_task(call(gauge, release))
        await reaches(gauge, 1)
        async with sdk.thread("brief") as brief:
            left_behind = asyncio.gather(*(call(gauge) for _ in range(3)))
            await tower.sees(brief, "queued")
        await tower.sees(brief, "done")
        release.set()
        await asyncio.gather(first, left_behind)
    assert (gauge.peak, tower.row(root).tokens.total) == (1, 4 * 110)


@pytest.mark.parametrize("order", ["serialize {}", "throttle {} 1", "tools {} shared 1"])
async def test_nested_steps_and_children_never_wait_for_their_own_caller(tower, order):
    async def agent(depth):
        async with sdk.thread(f"level {depth}"), sdk.request():
            await call(Gauge())
            async with sdk.tool("delegate"), sdk.tool("inner"):
                await asyncio.gather(*(agent(depth - 1) for _ in range(2 if depth else 0)))

    async with sdk.thread("root") as root:
        tower.order(order.format(root.id))
        await asyncio.wait_for(agent(2), 60)


async def test_children_start_in_waves(tower):
    gauge, started, both_in = Gauge(), [], asyncio.Barrier(2)

    async def child(number):
        async with sdk.thread(str(number)):
            started.append((number // 2, gauge.total - gauge.now))
            with gauge.inside():
                await both_in.wait()
                for _ in range(1 + number % 2):
                    await call(Gauge())

    async with sdk.thread("root") as root:
        tower.order(f"waves {root.id} 2")
        await asyncio.gather(*map(child, range(6)))
    assert gauge.peak == 2
    assert [wave for wave, _ in started] == [0, 0, 1, 1, 2, 2]
    assert all(ended >= 2 * wave for wave, ended in started)


async def test_a_budget_refuses_a_child_and_then_pauses_the_swarm(tower):
    gauge = Gauge()

    async def spend():
        for _ in range(5):
            await call(gauge)

    async with sdk.thread("root") as root:
        tower.order(f"budget {root.id} --spawns 1 --tokens 300")
        await call_in(sdk.thread("first"), gauge)
        with pytest.raises(sdk.Refused, match="refused by tower"):
            await (second := sdk.thread("second")).aopen()
        spending = asyncio.create_task(spend())
        await asyncio.to_thread(until, lambda: gauge.total == 3)
        await tower.sees(root, "paused")
        assert (gauge.total, tower.state(second)) == (3, "skipped")
        tower.order(f"budget {root.id} off")
        await spending


class TooManyRequests(Exception):
    status_code = 429


@pytest.mark.parametrize("is_raised", [False, True])
def test_a_rate_limit_lowers_an_automatic_throttle(tower, is_raised):
    with sdk.thread("root") as root:
        tower.order(f"throttle {root.id} 10")
        tower.order(f"throttle {root.id} auto")
        request = sdk.request().open()
        if not is_raised:
            request.rate_limited()
        request.close(TooManyRequests("slow down") if is_raised else None)
        tower.until_state(root, "retrying")
        orders = tower.ask(msg.Look(), msg.Update).overview.orders
    assert [status.limit for status in orders if status.order.scope.name == root.id] == [7]


async def test_a_spent_quota_holds_the_provider(tower):
    async with sdk.thread("root") as root:
        async with sdk.request(provider="spent") as request:
            request.rate_limited("You exceeded your current quota")
        held = asyncio.create_task(call(Gauge(), provider="spent"))
        await tower.sees(root, "queued")
        await call(Gauge(), provider="other")
        assert held.cancel()


def test_protect_refuses_a_write_that_would_lose_a_siblings_work(tower):
    def write(thread, **files):
        with sdk.tool("write", writes=["shared.txt"], thread=thread, **files):
            (tower.home.project / "shared.txt").write_text(thread.name)

    with sdk.thread("root") as root:
        tower.order(f"guard {root.id} protect")
        first, second = sdk.thread("first").open(), sdk.thread("second").open()
        write(first)
        with pytest.raises(sdk.Refused, match="first changed"):
            write(second)
        write(second, reads="shared.txt")
        first.close()
        second.close()
    assert (tower.home.project / "shared.txt").read_text() == "second"


async def test_a_call_waits_for_approval_and_a_child_is_offered_a_model(tower):
    async with sdk.thread("root") as root:
        tower.order(f"tools {root.id} external ask")
        tower.order(f"model {root.id} small-1")
        pushing = asyncio.create_task(sdk.tool("bash", command="git push").aopen())
        await tower.sees(root, "asking")
        async with sdk.thread("child") as child:
            assert child.model == "small-1"
        tower.ask(msg.Answer(root.id, ["reject"], reason="not today"))
        with pytest.raises(sdk.Refused, match="not today"):
            await pushing
