"""This benchmark runs many hosts under one shared throttle, with a real server behind a slow link.

Each host is a real gate and a real member of the server. Its agents are coroutines, and all run in one process.
"""

import asyncio
import random
import time
from collections import Counter
from contextlib import suppress

from tests.benchmarks.measures import scratch_home
from tests.support.home import TOWER
from tests.support.valkey import SmallHost, Valkey, soon

ROUND_TRIP_S = 0.05
# Each case has its hosts, the threads of each, the requests of each thread, and the limit.
CASES = ((3, 25, 4, 8), (3, 25, 2, 4), (100, 3, 2, 20))
REQUEST_S = (0.5, 1.5)
TOOL_S = (0.0, 0.3)


async def _slow_link(port):
    async def carry(reader, writer):
        with suppress(OSError):
            while data := await reader.read(1 << 16):
                asyncio.get_running_loop().call_later(ROUND_TRIP_S / 2, writer.write, data)

    async def relay(near_reader, near_writer):
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
        with suppress(asyncio.CancelledError):
            await asyncio.gather(carry(near_reader, far_writer), carry(far_reader, near_writer))

    return await asyncio.start_server(relay, "127.0.0.1", 0, backlog=1024)


async def _ideal(scripts, limit):
    """One semaphore in one process is a scheduler with no delay at all."""
    slots = asyncio.Semaphore(limit)

    async def agent(script):
        for request_s, tool_s in script:
            async with slots:
                await asyncio.sleep(request_s)
            await asyncio.sleep(tool_s)

    began = time.monotonic()
    await asyncio.gather(*map(agent, scripts))
    return time.monotonic() - began


async def _shared(url, folder, host_count, scripts, limit):
    hosts = [SmallHost(url, f"host{number}", folder) for number in range(host_count)]
    await hosts[0].order(f"throttle all {limit} --shared")
    await soon(lambda: all(host.orders == hosts[0].orders for host in hosts))
    figures = Counter()
    first_served = {}

    async def agent(number, script):
        host, name = hosts[number % host_count], f"thread{number}"
        host.start(name)
        for request_s, tool_s in script:
            await host.ask(name)
            first_served.setdefault(host, time.monotonic() - began)
            figures["in flight"] += 1
            figures["peak"] = max(figures["peak"], figures["in flight"])
            await asyncio.sleep(request_s)
            figures["in flight"] -= 1
            host.reply(name)
            await asyncio.sleep(tool_s)

    began = time.monotonic()
    before = sum(host.member.exchanges for host in hosts)
    await asyncio.gather(*(agent(number, script) for number, script in enumerate(scripts)))
    seconds = time.monotonic() - began
    exchanges = sum(host.member.exchanges for host in hosts) - before
    assert not any(host.trouble for host in hosts)
    for host in hosts:
        await host.die()
    return seconds, figures["peak"], exchanges / seconds, max(first_served.values())


async def _measure(home, host_count, threads, requests, limit):
    server = Valkey(home)
    link = await _slow_link(server.port)
    chance = random.Random(0)
    scripts = [
        [(chance.uniform(*REQUEST_S), chance.uniform(*TOOL_S)) for _ in range(requests)]
        for _ in range(host_count * threads)
    ]
    url = f"redis://127.0.0.1:{link.sockets[0].getsockname()[1]}/0"
    ideal, (seconds, peak, rate, wait) = await asyncio.gather(
        _ideal(scripts, limit), _shared(url, home.top, host_count, scripts, limit)
    )
    assert peak <= limit
    print(
        f"shared limits: {host_count} hosts, {len(scripts)} threads, cap {limit}: peak {peak}, {seconds:.1f} s, "
        f"{seconds / ideal:.2f}x one semaphore; {rate:.0f} exchanges a second; the last host began after {wait:.1f} s",
        flush=True,
    )


def report():
    for case in CASES:
        with scratch_home(TOWER) as home:
            asyncio.run(_measure(home, *case))
