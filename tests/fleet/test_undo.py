"""A fleet undoes the changes that it made itself, on real daemons in two scratch homes."""

import asyncio
import time

import pytest

from tests.support.hooks import hook, orders, passes_in_silence
from tests.support.logs import Rollout
from tower.config import Config
from tower.core.errors import TowerError
from tower.core.orders.parse import parse
from tower.fleet.local import LocalHost
from tower.fleet.router import Fleet
from tower.link import messages as msg
from tower.link.client import Unreachable

PAUSE = ("pause", "all", None)


class SecondHost(LocalHost):
    name = "box2"
    is_down = False

    def replies(self, request):
        if self.is_down:
            raise Unreachable("the link was lost")
        return super().replies(request)


@pytest.fixture
def box2(homes):
    return homes()


@pytest.fixture
def fleet(home, box2):
    return Fleet(LocalHost(home.env, print), [SecondHost(box2.env, print)], Config().alerts)


@pytest.fixture
def alone(home):
    return Fleet(LocalHost(home.env, print), [], Config().alerts)


async def give(fleet, words):
    return await fleet.ask(msg.Give(parse(words)), msg.TextReply)


async def undo(fleet):
    return " ".join((await fleet.ask(msg.Undo(), msg.TextReply)).lines)


async def test_requests_that_changed_nothing_are_not_undone(home, box2, fleet):
    box2.tower("pause", "all")
    await give(fleet, "throttle local/all 4")
    await give(fleet, "serialize box2/all off")
    for words in ("waves box2/all next", "resume box2/provider:zai"):
        await asyncio.gather(give(fleet, words), return_exceptions=True)
    await undo(fleet)
    assert (orders(home), orders(box2)) == ([], [PAUSE])


async def test_a_host_that_was_down_is_left_out_and_a_failed_undo_can_be_tried_again(home, box2, fleet):
    box2.tower("pause", "all")
    await give(fleet, "throttle all 4")
    fleet.hosts["box2"].is_down = True
    with pytest.raises(TowerError, match="NOT box2"):
        await give(fleet, "rate all 9")
    assert "box2" not in await undo(fleet)
    with pytest.raises(TowerError, match="NOT box2"):
        await undo(fleet)
    fleet.hosts["box2"].is_down = False
    assert "local" not in await undo(fleet)
    assert (orders(home), orders(box2)) == ([], [PAUSE])


async def test_another_clients_later_change_is_left_alone_even_after_a_restart(home, alone):
    await give(alone, "throttle all 4")
    home.tower("daemon", "stop")
    home.tower("pause", "all")
    await undo(alone)
    assert orders(home) == [PAUSE]


async def test_a_change_that_another_client_has_replaced_or_undone_is_not_undone(home, alone):
    home.tower("pause", "all")
    await give(alone, "throttle all 4")
    home.tower("throttle", "all", "2")
    with pytest.raises(TowerError, match="throttle 2 on all"):
        await undo(alone)
    home.tower("undo")
    home.tower("undo")
    assert "already undone" in await undo(alone)
    assert orders(home) == [PAUSE]


async def test_keys_pressed_in_a_hurry_take_effect_in_their_order(home, alone):
    home.tower("pause", "all")
    await asyncio.gather(give(alone, "throttle all 4"), undo(alone), give(alone, "throttle all 2"), undo(alone))
    assert orders(home) == [PAUSE]


@pytest.mark.parametrize("action", ["kill", "accept"])
async def test_a_kill_and_an_accept_are_undone_by_their_id_too(home, alone, action):
    log = Rollout(home.path, "t", time.time() - 5).start()
    home.tower("attach", "codex", "--yes")
    assert passes_in_silence(hook(home, "t"))
    if action == "accept":
        log.finish()
    await alone.ask(msg.Perform(action, "t"), msg.TextReply)
    home.tower("pause", "all")
    assert action in await undo(alone)
    assert orders(home) == [PAUSE]
