"""Files that change while a command runs are credited to its thread, unless several ran."""

import pytest

from tests.support.home import until
from tower.runtimes.claude.tools import describe

COMMAND = describe("Bash", {"command": "make generate"})


@pytest.fixture(autouse=True)
def repository(shop):
    shop.sh("git init -q; echo build > .gitignore; mkdir src; touch src/old tidy; git add .; git commit -qm start")


def wait_for_file_clock(shop):
    """File times move in ticks of some milliseconds, which is longer than the steps of this test are apart."""
    probe = shop.folder.parent / "clock"
    probe.touch()
    for _ in range(2):
        was = probe.stat().st_ctime
        until(lambda was=was: probe.touch() or probe.stat().st_ctime > was)


async def run(shop, thread, script):
    async with shop.call(thread, COMMAND):
        wait_for_file_clock(shop)
        shop.sh(script)


async def found(shop):
    return {(write.thread, write.path.removeprefix(f"{shop.folder}/")) for write in await shop.programs.search()}


async def test_what_one_command_makes_changes_deletes_or_commits_is_inferred_to_be_its_own(shop):
    shop.save("mine", "by hand\n")
    await run(shop, "ann", "echo a > tidy; git commit -qm tidy tidy; touch new build; rm src/old")
    await run(shop, "bob", "touch later")
    assert await found(shop) == {("ann", "tidy"), ("ann", "new"), ("ann", "src/old"), ("bob", "later")}
    await run(shop, "bob", "touch src/next")
    assert await found(shop) == {("bob", "src/next")}


async def test_a_file_that_changed_while_two_threads_ran_commands_is_nobodys(shop):
    async with shop.call("ann", COMMAND):
        await run(shop, "bob", "touch both")
        wait_for_file_clock(shop)
        shop.sh("touch alone")
    assert await found(shop) == {("ann", "alone")}


async def test_another_threads_own_write_is_not_the_commands(shop):
    async with shop.call("ann", COMMAND), shop.call("bob", describe("Write", {"file_path": "f", "content": "b"})):
        wait_for_file_clock(shop)
        shop.save("f", "b")
    assert await found(shop) == set()
