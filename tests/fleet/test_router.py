"""A request goes where its class declares, and one that declares nothing gets the safe answers."""

import asyncio

import pytest

from tower.config import Config
from tower.core.errors import TowerError
from tower.core.orders.parse import parse
from tower.fleet.host import Host
from tower.fleet.local import LocalHost
from tower.fleet.router import Fleet
from tower.link import client
from tower.link import messages as msg


class Undeclared(msg.Request, frozen=True):
    target: str = "all"


class FakeHost(Host):
    def __init__(self, name):
        self.name = name
        self.received = []
        self.may_answer = asyncio.Event()
        self.may_answer.set()

    async def replies(self, request):
        self.received.append(request)
        await self.may_answer.wait()
        yield msg.TextReply(["done"], change_id=f"{self.name}-{len(self.received)}")

    async def recording(self, target):
        return []


@pytest.fixture
def here():
    return FakeHost("local")


@pytest.fixture
def there():
    return FakeHost("box2")


def fleet(*hosts, **options):
    return Fleet(hosts[0], hosts[1:], Config().alerts, **options)


@pytest.mark.parametrize(
    ("options", "takes_prompts"),
    [({}, True), ({"is_for_screen": False}, False), ({"read_only": True}, False), ({"holds_prompts": False}, False)],
)
async def test_only_a_screen_that_can_answer_makes_prompts_wait_for_it(here, options, takes_prompts):
    async for _ in fleet(here, **{"is_for_screen": True} | options).views(False):
        pass
    assert here.received == [msg.Watch(False, takes_prompts)]


async def test_an_undeclared_request_is_refused_when_read_only(here):
    with pytest.raises(TowerError, match="read-only"):
        await fleet(here, read_only=True).ask(Undeclared(), msg.TextReply)
    assert here.received == []


@pytest.mark.parametrize(
    "control", [msg.Give(parse("pause all")), msg.Answer("t", []), msg.Undo(), msg.Perform("end", "t")], ids=repr
)
async def test_read_only_refuses_each_control_and_still_lets_one_look(here, control):
    read_only = fleet(here, read_only=True)
    with pytest.raises(TowerError, match="read-only"):
        await read_only.ask(control, msg.TextReply)
    await read_only.ask(msg.Examine("t"), msg.TextReply)
    assert here.received == [msg.Examine("t")]


async def test_an_undeclared_request_is_never_broadcast(here, there):
    with pytest.raises(TowerError, match="one host only"):
        await fleet(here, there).ask(Undeclared(), msg.TextReply)
    assert (here.received, there.received) == ([], [])
    await fleet(here, there, selected=[there]).ask(Undeclared(), msg.TextReply)
    assert (here.received, there.received) == ([], [Undeclared()])


async def test_an_undeclared_request_is_not_remembered_for_undo(here):
    alone = fleet(here)
    await alone.ask(msg.Give(parse("pause all")), msg.TextReply)
    await alone.ask(Undeclared(), msg.TextReply)
    await alone.ask(msg.Undo(), msg.TextReply)
    assert here.received[-1] == msg.Undo("local-1")


async def test_an_undeclared_request_starts_no_daemon(home):
    with pytest.raises(client.Unreachable):
        await LocalHost(home.env, print).ask(Undeclared(), msg.TextReply)
    assert not home.state.exists()


async def test_an_undeclared_request_times_out_and_one_that_may_take_long_does_not(here, monkeypatch):
    monkeypatch.setattr(client, "_REPLY_TIMEOUT_S", 0.01)
    here.may_answer.clear()
    flush = asyncio.create_task(here.ask(msg.Flush(), msg.TextReply))
    for _ in range(2):
        with pytest.raises(TowerError, match="did not answer"):
            await here.ask(Undeclared(), msg.TextReply)
    here.may_answer.set()
    assert (await flush).lines == ["done"]


async def test_a_request_follows_its_target_field_and_loses_the_host_name(here, there):
    both = fleet(here, there)
    await both.ask(msg.Give(parse("pause box2/all")), msg.TextReply)
    await both.ask(msg.Answer("local/t", ["once"]), msg.TextReply)
    assert (here.received, there.received) == ([msg.Answer("t", ["once"])], [msg.Give(parse("pause all"))])


async def test_an_undo_that_hangs_on_one_host_does_not_hold_up_a_pause_on_another(here, there):
    both = fleet(here, there)
    await both.ask(msg.Give(parse("throttle box2/all 4")), msg.TextReply)
    there.may_answer.clear()
    undo, pause = (
        asyncio.create_task(both.ask(request, msg.TextReply))
        for request in (msg.Undo(), msg.Give(parse("pause local/all")))
    )
    await pause
    assert not undo.done()
    there.may_answer.set()
    await undo
    assert there.received[-1] == msg.Undo("box2-1")


async def test_a_screen_says_so_when_it_undoes_a_change_that_it_did_not_make(here):
    screen = fleet(here, is_for_screen=True)
    await screen.ask(msg.Give(parse("pause all")), msg.TextReply)
    assert (await screen.ask(msg.Undo(), msg.TextReply)).lines == ["done"]
    assert "not made on this screen" in (await screen.ask(msg.Undo(), msg.TextReply)).lines[0]


async def test_a_change_on_a_removed_host_does_not_block_the_undo_of_an_earlier_one(here, there):
    hosts = fleet(here, there, is_for_screen=True)
    await hosts.ask(msg.Give(parse("pause local/all")), msg.TextReply)
    await hosts.ask(msg.Give(parse("pause box2/all")), msg.TextReply)
    await hosts.set_remotes([])
    await hosts.ask(msg.Undo(), msg.TextReply)
    assert (here.received[1:], len(there.received)) == ([msg.Undo("local-1")], 1)


async def test_a_target_from_before_the_last_host_was_removed_still_names_its_thread(here, there):
    hosts = fleet(here, there)
    await hosts.set_remotes([])
    await hosts.ask(msg.Give(parse("pause local/t")), msg.TextReply)
    assert here.received == [msg.Give(parse("pause t"))]
