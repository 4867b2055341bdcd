"""These tests read a real log on the screen: beside the tree, in full, and in a replay."""

from contextlib import asynccontextmanager, nullcontext

import pytest

from tests.support.logs import Transcript
from tests.support.scene import NOON, Scene, busy
from tests.support.screen import lines, select, shows
from tests.support.transcripts import transcripts
from tower.archive.transcript_chain import TranscriptChain
from tower.core import events as ev
from tower.core.errors import TowerError
from tower.core.messages import AgentMessage, MessageChanged
from tower.link import messages as msg
from tower.runtimes.common import transcript as paging
from tower.ui.app import TowerApp
from tower.ui.preferences import Preferences
from tower.ui.screens.replay import ReplayScreen
from tower.ui.transcript import feed
from tower.ui.transcript.widget import TranscriptView

pytestmark = pytest.mark.usefixtures("in_utc")


class Logged(Scene):
    """A Logged scene has one thread, whose log has 300 prompts, one every 1.5 s. A page holds about 20."""

    def __init__(self, folder):
        super().__init__()
        self.agent("solo", None, [1], task="The recorded task.")
        self.log = Transcript(folder, "solo", at=NOON)
        for number in range(300):
            self.log.user(f"step {number}.")
        self.now = self.log.at
        self.tell(ev.RequestStarted, "solo")
        self.chain = TranscriptChain([transcripts(folder)["solo"]])
        self.requests = []
        self.failure = None

    async def read(self, request):
        self.requests.append(request)
        if self.failure:
            raise self.failure
        return msg.Transcribed("solo", self.chain.excerpt(request))

    def grow(self):
        self.tell(ev.LogRead, "solo", "solo", str(self.log.path), self.log.path.stat().st_size)


@pytest.fixture
def scene(tmp_path, monkeypatch):
    monkeypatch.setattr(paging, "PAGE_BYTES", 2800)
    monkeypatch.setattr(paging, "_CONTEXT_BYTES", 300)
    return Logged(tmp_path)


@asynccontextmanager
async def reading(scene):
    async with scene.app().run_test(size=(80, 24)) as pilot:
        await shows(pilot, "step 299.")
        await pilot.press("enter")
        await shows(pilot, "TRANSCRIPT")
        await shows(pilot, "step 299.")
        yield pilot


def drawn(pilot):
    return "\n".join(lines(pilot))


def test_picture_beside_the_tree(snap_compare):
    async def arrive(pilot):
        await select(pilot, "cart")
        await shows(pilot, "1 failed")

    assert snap_compare(busy().app(), terminal_size=(200, 50), run_before=arrive)


async def test_the_pane_follows_the_selection_and_can_be_hidden():
    async with busy().app().run_test(size=(160, 30)) as pilot:
        await select(pilot, "cart")
        await shows(pilot, "│", "Port the cart")
        await pilot.press("L")
        await shows(pilot, "CPU", "MEM")
        await pilot.press("L", "j")
        await shows(pilot, "│─ shop/search")
        await shows(pilot, "│", "wait for children")
        assert "Port the cart" not in drawn(pilot)


async def test_it_opens_with_the_last_pages_only_and_follows_until_it_is_scrolled(scene):
    async with reading(scene) as pilot:
        assert all(request.position is None or request.position > 30_000 for request in scene.requests)
        scene.log.user("more news")
        scene.grow()
        await shows(pilot, "more news")
        await pilot.press("k")
        await shows(pilot, ">", "step 299.")
        for number in range(100):
            scene.log.user(f"burst {number}.")
        scene.grow()
        await pilot.press("k")
        await shows(pilot, ">", "step 298.")
        await pilot.press("G")
        await shows(pilot, "burst 99.")
        await shows(pilot, "following")


async def test_paging_back_fetches_on_demand_and_forgets_only_what_is_far_away(scene, monkeypatch):
    monkeypatch.setattr(feed, "_MAX_ENTRIES", 1)
    async with reading(scene) as pilot:
        view = pilot.app.screen.query_one(TranscriptView)
        for page in range(1, 9):
            await pilot.press("pageup")
            await shows(pilot, ">", f"step {299 - page * view.page_length}.")
        assert len(view.feed.items()) <= 100
        assert len([request for request in scene.requests if not request.forward]) < 15
        await pilot.press("pagedown")
        await shows(pilot, ">", f"step {299 - 7 * view.page_length}.")
        await pilot.press("g")
        await shows(pilot, ">", "step 0.")


async def test_a_page_that_reaches_beyond_what_is_fetched_still_goes_all_the_way(scene):
    async with reading(scene) as pilot:
        view = pilot.app.screen.query_one(TranscriptView)
        assert len(view.feed.items()) < 8 * view.page_length
        for _ in range(8):
            pilot.app.screen.action_page_up()
        await shows(pilot, ">", f"step {299 - 8 * view.page_length}.")


async def test_a_search_covers_the_whole_log_and_goes_around(scene):
    scene.log.call("c", "Bash", command="make").result("c", "noise\n" * 20 + "STEP 7. failed\n" + "noise\n" * 20)
    async with reading(scene) as pilot:
        await pilot.press("slash", *"step 7.", "enter")
        await shows(pilot, ">", "STEP 7. failed")
        await pilot.press("N")
        await shows(pilot, ">", "prompt", "step 7.")
        await pilot.press("N")
        await shows(pilot, "the search went on from the end")
        await shows(pilot, ">", "STEP 7. failed")
        await pilot.press("escape", "slash", *"zz", "enter")
        await shows(pilot, "no match for 'zz'")


async def test_long_output_is_folded_and_is_copied_and_paged_whole(scene, tmp_path, monkeypatch):
    output = "".join(f"line {number}\n" for number in range(10))
    scene.log.call("c", "Bash", command="make").result("c", output)
    monkeypatch.setenv("PAGER", f"cat > {tmp_path}/paged; exit 3")
    monkeypatch.delenv("TMUX", raising=False)
    monkeypatch.setattr(TowerApp, "suspend", nullcontext)
    async with reading(scene) as pilot:
        await shows(pilot, "… 6 more lines")
        await pilot.press("c")
        await shows(pilot, "copied 11 lines")
        assert pilot.app.clipboard == f"make\n{output}".strip()
        await pilot.press("E")
        await shows(pilot, "line 4")
        await pilot.press("space")
        await shows(pilot, "… 6 more lines")
        await pilot.press("v")
        await shows(pilot, "the pager")
    paged = (tmp_path / "paged").read_text().splitlines()
    assert (paged[0], len(paged), paged[-1].strip()) == ("12:00:01 prompt  step 0.", 311, "line 9")


async def test_a_message_from_the_full_screen_goes_to_its_thread_whatever_is_marked():
    scene = busy()
    told = []
    answer = scene.answer

    async def noting(request, expected):
        if not isinstance(request, msg.Tell):
            return await answer(request, expected)
        told.append((request.target, request.text))
        scene.tell(MessageChanged, request.target, AgentMessage("1", request.target, request.text, scene.now))
        return msg.TextReply(["sent"])

    scene.answer = noting
    async with scene.app().run_test() as pilot:
        await shows(pilot, ">", "shop")
        await pilot.press("j", "space", "enter")
        await shows(pilot, "1 failed")
        await pilot.press("m", *"stop", "enter")
        await shows(pilot, "you", "stop", "waiting")
        assert told == [("cart", "stop")]


async def test_a_host_that_fails_is_named_and_the_text_stays(scene):
    async with reading(scene) as pilot:
        scene.failure = TowerError("box2: the link is down")
        scene.log.user("later")
        scene.grow()
        await shows(pilot, "box2: the link is down")
        await shows(pilot, "step 299.")
        scene.failure = None
        await shows(pilot, "later")


async def test_a_replay_shows_nothing_after_its_moment(scene):
    screen = ReplayScreen(scene.timeline(), read=scene.read)
    async with TowerApp(lambda: screen, Preferences()).run_test(size=(80, 24)) as pilot:
        await shows(pilot, "step 299.")
        for number in (100, 250, 3):
            screen._playhead.seek(NOON + 1.5 * (number + 1))
            screen._show_moment()
            await shows(pilot, f"step {number}.")
            assert f"step {number + 1}." not in drawn(pilot)
        await pilot.press("enter", "slash", *"step 4.", "enter")
        await shows(pilot, "no match")


async def test_the_replay_of_a_file_shows_what_the_recording_has(scene):
    async with TowerApp(lambda: ReplayScreen(scene.timeline()), Preferences()).run_test(size=(80, 24)) as pilot:
        await shows(pilot, "This is what the recording has")
        await shows(pilot, "prompt", "The recorded task.")


@pytest.mark.parametrize("read_only", [False, True], ids=["control", "read-only"])
async def test_the_full_screen_answers_its_thread_unless_it_is_read_only(read_only):
    scene = busy(answerable=True)
    async with scene.app(read_only=read_only).run_test() as pilot:
        await select(pilot, "reindex")
        await pilot.press("enter")
        footer = await shows(pilot, "enter details")
        await pilot.press("y")
        await pilot.pause()
        assert ("y answer" in footer, "always" in drawn(pilot)) == (not read_only, not read_only)
