"""A thread is credited with what its call did, and not with what the user saved meanwhile."""

import pytest

from tower.core import events as ev
from tower.core.errors import TowerError
from tower.review import attribution, file_copies
from tower.runtimes.claude import tools as claude
from tower.runtimes.codex import tools as codex
from tower.runtimes.dsh import tools as dsh
from tower.runtimes.opencode import tools as opencode

START = "".join(f"line{number}\n" for number in range(1, 9))
WRITTEN = START.replace("line2", "AGENT")
PATCH = "*** Begin Patch\n*** Update File: f\n@@ line1\n-line2\n+AGENT\n line3\n*** End Patch"
CALLS = {
    "claude edit": claude.describe("Edit", {"file_path": "f", "old_string": "line2", "new_string": "AGENT"}),
    "claude write": claude.describe("Write", {"file_path": "f", "content": WRITTEN}),
    "claude edits": claude.describe(
        "MultiEdit", {"file_path": "f", "edits": [{"old_string": "line2", "new_string": "AGENT"}]}
    ),
    "codex patch": codex.describe("apply_patch", {"command": PATCH}),
    "codex patch in a shell": codex.describe("Bash", {"command": f"apply_patch <<'EOF'\n{PATCH}\nEOF"}),
    "opencode edit": opencode.describe("edit", {"filePath": "f", "oldString": "line2", "newString": "AGENT"}),
    "opencode patch": opencode.describe("apply_patch", {"patchText": PATCH}),
    "dsh edit": dsh.describe("edit", {"file_path": "f", "old_string": "line2", "new_string": "AGENT"}),
    "dsh write": dsh.describe("write", {"file_path": "f", "content": WRITTEN}),
    "heredoc": codex.describe("Bash", {"command": f"mkdir -p d && cat > f <<'EOF'\n{WRITTEN}EOF"}),
    "printf": codex.describe("Bash", {"command": f"printf {WRITTEN!r} > f"}),
}
each_call = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS.keys())
OPAQUE = claude.describe("Bash", {"command": "sed -i s/line2/AGENT/ f"})


def mine(text):
    return text.replace("line7", "MINE")


@each_call
@pytest.mark.parametrize("ends", [True, False])
async def test_a_call_that_never_ran_has_no_change(shop, call, ends):
    shop.save("f", START)
    async with shop.call("ann", call, ends):
        shop.save("f", mine(START))
    assert await shop.review("ann") == {}


@each_call
async def test_what_differs_from_the_calls_own_words_is_someone_elses(shop, call):
    shop.save("f", START)
    async with shop.call("ann", call):
        shop.save("f", mine(WRITTEN))
    assert "MINE" not in (await shop.review("ann"))["f"].diff
    await shop.revert("ann")
    assert shop.text("f") == mine(START)


@pytest.mark.parametrize("name", ["claude edit", "codex patch"])
async def test_an_edit_is_found_in_a_file_with_crlf(shop, name):
    shop.save("f", START.replace("\n", "\r\n"))
    async with shop.call("ann", CALLS[name]):
        shop.save("f", mine(WRITTEN).replace("\n", "\r\n"))
    await shop.revert("ann")
    assert shop.text("f") == mine(START).replace("\n", "\r\n")


async def test_what_a_runtime_formats_as_it_writes_belongs_to_the_call(shop):
    async with shop.call("ann", claude.describe("Write", {"file_path": "f", "content": "a='x'\n"})):
        shop.save("f", 'a = (\n    "x"\n)\n')
    await shop.revert("ann")
    assert shop.files() == {}


async def test_a_command_that_was_refused_or_rejected_at_its_prompt_has_no_change(shop):
    shop.save("f", START)
    async with shop.call("ann", OPAQUE, result="refused"):
        shop.save("f", mine(START))
    async with shop.call("bob", OPAQUE, ends=False):
        shop.tell(ev.QuestionAsked, "bob", "approve?")
        shop.save("f", START)
    assert [await shop.review("ann"), await shop.review("bob")] == [{}, {}]


@pytest.mark.parametrize(("brief_s", "is_unsure"), [(3600, False), (0, True)])
async def test_a_long_command_that_does_not_say_what_it_writes_is_in_doubt(shop, monkeypatch, brief_s, is_unsure):
    monkeypatch.setattr(attribution, "BRIEF_CALL_S", brief_s)
    shop.save("f", START)
    async with shop.call("ann", OPAQUE):
        shop.save("f", WRITTEN)
    assert (await shop.review("ann"))["f"].is_unsure == is_unsure
    assert bool((await shop.plan_revert("ann")).doubt) == is_unsure


async def test_a_loop_is_not_taken_at_its_word(shop):
    await shop.run("ann", "for n in 1 2; do echo a >> f; done")
    await shop.revert("ann")
    assert shop.files() == {}


async def test_the_users_edit_between_a_read_and_a_write_is_reported_and_recovered(shop):
    shop.save("f", START)
    await shop.run("ann", "cat f")
    shop.save("f", mine(START))
    async with shop.call("ann", CALLS["claude write"]):
        shop.save("f", WRITTEN)
    assert shop.keeper.overwrites.get_nowait().write.thread == "ann"
    await shop.recover("f")
    assert shop.text("f") == mine(WRITTEN)


async def test_so_is_one_that_was_saved_while_the_write_waited_for_permission(shop, monkeypatch):
    monkeypatch.setattr(file_copies, "_SETTLED_AFTER_S", -1)
    shop.save("f", START)
    async with shop.call("ann", CALLS["claude write"]):
        shop.save("f", mine(START))
        await shop.copier.look_at_open_writes()
        shop.save("f", WRITTEN)
    assert shop.keeper.overwrites.qsize() == 1
    await shop.revert("ann")
    assert shop.text("f") == mine(START)


async def test_a_thread_that_read_the_users_edit_may_take_it_out(shop):
    await shop.run("ann", f"printf {START!r} > f")
    shop.save("f", mine(START))
    await shop.run("ann", "cat f")
    async with shop.call("ann", CALLS["claude write"]):
        shop.save("f", WRITTEN)
    assert shop.keeper.overwrites.empty()
    with pytest.raises(TowerError, match="no thread's change is missing"):
        await shop.recover("f")
