"""What every runtime must do. A newly registered one is held to all of it with no change here.

The same goes for test_captures.py, and for the live tests that are marked `@on(*ALL)`.
"""

import asyncio
from contextlib import suppress

import pytest

from tests.live import agents
from tests.live.scripts import ALL
from tests.runtimes.test_captures import CAPTURES
from tests.support.paths import CHECKOUT
from tower.actions.attach import Attachments
from tower.core.tree import Tree
from tower.daemon.spawn import clean_environment
from tower.paths import Paths
from tower.runtimes.base import BrokenRecord
from tower.runtimes.registry import RUNTIMES
from tower.system.processes import LocalMachine


@pytest.fixture(params=RUNTIMES, ids=lambda kind: kind.name)
def runtime(request, home):
    return request.param(home.env)


def test_it_has_captures_a_live_agent_and_a_place_in_the_manual(runtime):
    manual = CHECKOUT.joinpath("docs/runtimes.md").read_text()
    assert any(capture.name.startswith(runtime.name) for capture in CAPTURES)
    assert runtime.name in {getattr(agents, name).name for name in ALL}
    assert all(words in manual for words in (runtime.title, *runtime.tested, *runtime.variables))


def test_where_it_is_not_installed_it_finds_nothing_and_makes_nothing(runtime, home):
    assert (list(runtime.logs()), runtime.databases(), runtime.scan_processes(LocalMachine()).evidence) == ([], [], {})
    assert not runtime.is_attached()
    assert all(limit.source == "default" and limit.meaning for limit in runtime.limits(home.project))
    assert list(home.path.rglob("*")) == [home.project]


def test_its_variables_move_its_logs(runtime, home):
    moved = type(runtime)(home.env | dict.fromkeys(runtime.variables, str(home.top / "elsewhere")))
    assert all(folder.is_relative_to(home.top / "elsewhere") for folder in moved.folders())


def test_a_daemon_finds_the_same_logs_as_the_shell_that_started_it(runtime, home, monkeypatch):
    environ = home.env | dict.fromkeys(runtime.variables, "relative")
    monkeypatch.chdir(home.project)
    expected, inherited = type(runtime)(environ).folders(), clean_environment(environ)
    monkeypatch.chdir("/")
    assert type(runtime)(inherited).folders() == expected


def test_attach_is_repeatable_and_detach_leaves_no_trace(runtime, home):
    attachments = Attachments(Paths(home.env), {runtime.name: runtime})

    def change(attach):
        (change,) = attachments.prepare([runtime.name], attach)
        asyncio.run(attachments.carry_out(change))
        return bool(change.edits), runtime.is_attached()

    assert [change(attach) for attach in (True, True, False, False)] == [
        (True, True),
        (False, True),
        (True, False),
        (False, False),
    ]
    assert {path.name for path in home.path.iterdir()} == {"shop", ".local"}


@pytest.mark.parametrize(
    "payload", [b"", b"[]", b"{}", b"\xff", b'{"event":"?","hook_event_name":"?","session_id":"s","thread":"s"}']
)
def test_a_payload_that_makes_no_sense_asks_for_nothing(runtime, payload):
    call = None
    with suppress(BrokenRecord):
        call = runtime.translate(payload, Tree(), None, 0)
    assert call is None
