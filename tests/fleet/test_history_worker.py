"""The screen's questions about the history are answered by a child process."""

import asyncio
import fcntl
import sys

from tests.support.home import until
from tests.support.logs import Transcript
from tower.config import Config
from tower.core.replay.summaries import Figures
from tower.fleet.local import LocalHost
from tower.fleet.router import Fleet


def fleet(home):
    return Fleet(LocalHost(home.env, print), [], Config().alerts)


async def test_a_swarm_is_listed_with_its_title_prompts_branch_verdict_and_answer(home):
    root = Transcript(home.path, "root", at=1_772_355_600).user("Port the cart", gitBranch="v2").reply("r1", 10)
    root.user("Now test it", gitBranch="v2").line("custom-title", customTitle="Cart")
    child = Transcript(home.path, "root", "child", root.at, description="tester").user("Test it")
    child.call("1", "Write", file_path="/shop/cart.py", content="").result("1")
    child.call("2", "Bash", command="pytest").result("2", "Exit code 1", failed=True).reply("r2", 5)
    root.at = child.at
    root.reply("r3", 10)
    *_, listed = [reply async for reply in fleet(home).swarms()]
    (swarm,) = listed.swarms
    assert (swarm.title, swarm.branch, swarm.answer, swarm.files) == ("Cart", "v2", "Done.", ("cart.py",))
    assert (swarm.first_prompt, swarm.last_prompt, swarm.descendants) == ("Port the cart", "Now test it", ("child",))
    assert swarm.figures == Figures(27, swarm.figures.cost, False, 0, "done", "tests_failed", 1)
    assert (listed.progress, swarm.logs_gone, swarm.figures.cost > 0) == (None, False, True)


async def test_a_question_that_is_given_up_leaves_no_process(home):
    Transcript(home.path, "root").user("Port the cart")

    def workers():
        return home.processes(sys.executable, "-P", "-m", "tower.fleet.history_worker")

    async def search():
        return [reply async for reply in fleet(home).search("cart", 10)]

    assert [hit.excerpt for hit in (await search())[-1].hits] == ["Port the cart"]
    with next(home.state.glob("search/*.lock")).open("w") as lock:
        fcntl.lockf(lock, fcntl.LOCK_EX)
        asking = asyncio.create_task(search())
        await asyncio.to_thread(until, workers)
        asking.cancel()
        await asyncio.wait([asking])
        assert workers() == []
