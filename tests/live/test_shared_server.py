"""These tests share limits through a real Valkey server. Their hosts have real gates, and coroutines for agents."""

import asyncio
import json

import msgspec
import pytest
from redis import Redis

from tests.support.home import until
from tests.support.valkey import SmallHost, Valkey, soon
from tower.core import events as ev
from tower.core.orders.scope import EVERYTHING
from tower.core.orders.types import Kill


@pytest.fixture
def server(home):
    return Valkey(home)


@pytest.fixture
async def join(server, home):
    hosts = []

    def new_host():
        hosts.append(SmallHost(server.url, f"host{len(hosts)}", home.top))
        return hosts[-1]

    yield new_host
    for host in hosts:
        await host.die()


async def under(order, *hosts):
    await hosts[0].order(order)
    await soon(lambda: all(host.orders == hosts[0].orders for host in hosts))


def ask_many(host, number):
    for name in map(str, range(number)):
        host.start(name)
    return [host.ask(name) for name in map(str, range(number))]


def granted(*tickets):
    return [sum(ticket.done() for ticket in own) for own in tickets]


async def test_one_busy_host_gets_every_slot_and_gives_a_share_to_the_next(join):
    ann, bob = join(), join()
    await under("throttle provider:ZAI 4 --shared", ann, bob)
    anns = ask_many(ann, 8)
    await soon(lambda: granted(anns) == [4])
    bobs = ask_many(bob, 8)
    await soon(lambda: ann.member._grants.slots[ann.driver.model.orders[0].key].slots == 2)
    assert granted(anns, bobs) == [4, 0]
    for name in "0123":
        ann.reply(name)
    await soon(lambda: granted(anns, bobs) == [6, 2])

    bob.start("other", provider="openai")
    assert bob.ask("other").done()
    await bob.order("throttle provider:zai off --shared")
    await soon(lambda: granted(anns, bobs) == [8, 8])


async def test_hosts_take_turns_at_a_single_slot(join):
    hosts = [join() for _ in range(3)]
    await under("throttle all 1 --shared", *hosts)
    in_flight, served = [], set()

    async def work(host, name):
        host.start(name)
        while len(served) < len(hosts):
            await host.ask(name)
            in_flight.append(name)
            served.add(host)
            await asyncio.sleep(0.02)
            assert in_flight == [name]
            in_flight.clear()
            host.reply(name)

    async with asyncio.timeout(30):
        await asyncio.gather(*(work(host, name) for host in hosts for name in "ab"))


async def test_the_slots_of_a_dead_host_come_back_and_its_requests_still_count_for_a_rate(join):
    ann, bob = join(), join()
    await under("throttle all 3 --shared", ann, bob)
    await under("rate all 5 --shared", ann, bob)
    anns = ask_many(ann, 3)
    await soon(lambda: granted(anns) == [3])
    await ann.die()
    bobs = ask_many(bob, 6)
    await soon(lambda: granted(bobs) == [2])
    before = bob.member.exchanges
    await soon(lambda: bob.member.exchanges > before)
    assert granted(bobs) == [2]


async def test_a_daily_budget_is_one_sum_and_an_empty_server_loses_neither_it_nor_an_order(join, server):
    ann, bob, cat = join(), join(), join()
    await under("throttle all 9 --shared", ann, bob, cat)
    await under("throttle all off --shared", ann, bob, cat)
    await under("budget all --tokens 100 --per day --shared", ann, bob, cat)

    def used(host):
        return [account.used["tokens"] for account in host.snapshot().gate.accounts.values()]

    for host, tokens in ((ann, 30), (bob, 40)):
        host.start("first")
        host.reply("first", tokens)
    await soon(lambda: used(ann) == used(bob) == used(cat) == [70])
    await bob.die()
    server.kill()
    # Of the 30 that are left, each of the three hosts may use 10.
    await soon(lambda: ann.trouble and used(ann) == [90])

    server.start()
    dan = join()
    await soon(lambda: used(dan) == used(ann) == [70] and not ann.trouble)
    assert dan.orders == ["shared budget of 100 tokens a day on all"]
    dan.start("first")
    dan.reply("first", 30)
    await soon(lambda: used(ann) == [100])
    assert not ann.ask("first").done()


async def test_an_automatic_limit_and_a_quota_hold_reach_every_host(join):
    ann, bob = join(), join()
    await under("throttle all auto --shared", ann, bob)

    def limits():
        return [status.limit for host in (ann, bob) for status in host.snapshot().gate.limits.values()]

    ann.start("a")
    await ann.ask("a")
    ann.tell(ev.RequestRetried, "a", error="429", trouble="rate_limit")
    await soon(lambda: limits() == [2, 2])
    cat = join()
    await soon(lambda: [status.limit for status in cat.snapshot().gate.limits.values()] == [2])

    ann.tell(ev.TurnEnded, "a", "failed", error="a secret of the provider's", trouble="quota")
    await soon(lambda: bob.snapshot().outages and cat.snapshot().outages)
    bob.start("b")
    held = bob.ask("b")
    assert "quota of provider:zai is spent" in bob.snapshot().status("b").reason
    await cat.order("resume provider:zai")
    await soon(lambda: held.done() and not ann.snapshot().outages)
    assert limits() == [2, 2]


async def test_a_record_that_is_no_limit_is_ignored(join, server):
    client = Redis(port=server.port, protocol=2)
    kill = msgspec.json.encode(Kill(EVERYTHING, "all", 0, victims=("0",))).decode()
    for name, value in (("order kill all", kill), ("order throttle all", "{")):
        client.hset("tower:1:0:records", name, json.dumps({"revision": 1, "value": value}))
    client.set("tower:1:0:edition", "1")
    client.close()
    ann, bob = join(), join()
    await under("rate all 50 --shared", ann, bob)
    assert bob.orders == ["shared rate 50/min on all"]


def test_daemons_share_an_order_across_restarts_and_never_show_the_password(home, homes):
    server = Valkey(home, password="open-sesame")
    other = homes()
    refused = home.tower("throttle", "all", "3", "--shared", check=False)
    assert (refused.returncode, "needs a server" in refused.stderr) == (1, True)
    home.write(".config/tower/config.toml", f'[shared]\nurl = "{server.url}"\n')
    other.env["TOWER_SHARED_URL"] = server.url

    def shared(machine):
        orders = json.loads(machine.tower("orders", "--json").stdout)["orders"]
        return [(order["limit"], order["hours"]) for order in orders if order.get("shared")]

    said = home.tower("throttle", "all", "3", "--hours", "9-17", "--shared").stdout
    assert (said.startswith("shared throttle 3 on all"), "other hosts" in said) == (True, False)
    other.daemon()
    until(lambda: shared(other) == [(3, "09:00-17:00")])

    home.tower("daemon", "stop")
    server.kill()
    assert (
        "only once the shared server answers"
        in other.tower("throttle", "all", "2", "--hours", "9-17", "--shared").stdout
    )
    (alert,) = other.alerts("unreachable")
    server.start()
    home.daemon()
    until(lambda: shared(home) == [(2, "09:00-17:00")] and not other.alerts("unreachable"))

    home.write(".config/tower/config.toml", f'[shared]\nurl = "{server.url}-not"\n')
    broken = home.tower("config", check=False).stderr
    home.write(".config/tower/config.toml", f'[shared]\nurl = "{server.url.replace("sesame", "sesame2")}"\n')
    (wrong,) = until(lambda: home.alerts("unreachable"))
    kept = [(machine.state / name).read_text() for machine in (home, other) for name in ("daemon.log", "shared.json")]
    assert "sesame" not in "".join([alert, broken, wrong, home.tower("config").stdout, *kept])
    assert ("must be like" in broken, "password" in wrong) == (True, True)
