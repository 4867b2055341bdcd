"""No repair loses a line of the user's, and each can be undone."""

import os
import random
import re
import stat

import pytest

from tests.support.checkout import opened_checkout
from tests.support.seeds import batches
from tower.core.errors import TowerError
from tower.review import repair, rewrites
from tower.runtimes.claude.tools import describe
from tower.system import copies


@pytest.mark.parametrize(
    "commands",
    [
        ["mv draft-*.md final.md"],
        ["mv notes.local notes.md"],
        ["mv draft-1.md hidden.local"],
        ['to=final.md; mv draft-1.md "$to"'],
        ["mv notes.local tmp && mv tmp notes.md"],
        ["mv draft-1.md hidden.local", "mv hidden.local final.md"],
        ["cp notes.local notes.md", "rm notes.local"],
        ["cat notes.local > notes.md && rm notes.local"],
    ],
)
async def test_a_move_or_copy_with_an_end_that_has_no_copy_is_left_whole(shop, commands):
    shop.sh("git init -q; echo '*.local' > .gitignore; echo draft > draft-1.md; echo notes > notes.local")
    for command in commands:
        await shop.run("ann", command)
    moved = shop.files()
    await shop.run("ann", "echo other > other")
    planned = await shop.plan_revert("ann")
    await shop.carry_out(planned)
    assert (shop.files(), "other end of their move or copy" in planned.notes[-1]) == (moved, True)


@pytest.mark.parametrize(
    "command",
    ["mv a b", "mv a tmp && mv tmp b", "cp a b", "cp a b; rm a", 't=$(mktemp); sort a > "$t"; mv "$t" a', "mv a c"],
)
async def test_any_other_is_reverted_whole_and_undone_whole(shop, command):
    shop.sh("printf '2\\n1\\n' > a; echo old > c")
    before = shop.files()
    await shop.run("ann", command)
    after = shop.files()
    repair_id = await shop.revert("ann")
    assert shop.files() == before
    await shop.undo(repair_id)
    assert shop.files() == after


async def test_a_move_is_not_taken_back_onto_a_file_that_is_there_again(shop):
    shop.save("a", "moved\n")
    await shop.run("ann", "mv a b")
    shop.save("a", "new\n")
    with pytest.raises(TowerError, match="would damage"):
        await shop.revert("ann")
    assert shop.files() == {"a": "new\n", "b": "moved\n"}


async def test_a_revert_of_one_file_takes_the_other_end_of_its_move_along_and_nothing_else(shop):
    shop.save("a", "moved\n")
    await shop.run("ann", "mv a b; echo kept > c")
    await shop.revert("ann", only="b")
    assert shop.files() == {"a": "moved\n", "c": "kept\n"}
    assert {name: file.ruling for name, file in (await shop.review("ann")).items()} == {"b": "revert", "c": None}


def entries(shop):
    return {
        path.name: (path.lstat().st_mode, os.readlink(path) if path.is_symlink() else path.read_bytes())
        for path in shop.folder.iterdir()
    }


@pytest.mark.parametrize(
    "command",
    ["rm link", "mv link moved", "mv plain link", "echo more >> link", "mv plain script", "rm script", "mv script new"],
)
async def test_modes_links_and_line_ends_come_back_as_they_were(shop, command):
    shop.sh(r"printf 'a\r\nb' > script; chmod 751 script; ln -s script link; echo plain > plain; chmod 600 plain")
    before = entries(shop)
    await shop.run("ann", command)
    after = entries(shop)
    repair_id = await shop.revert("ann")
    assert (before != after, entries(shop)) == (True, before)
    await shop.undo(repair_id)
    assert entries(shop) == after


async def test_a_mode_that_the_user_has_set_since_stays(shop):
    shop.save("f", "a\n")
    await shop.run("ann", "echo b >> f")
    (shop.folder / "f").chmod(0o700)
    await shop.revert("ann")
    assert entries(shop) == {"f": (stat.S_IFREG | 0o700, b"a\n")}


@pytest.mark.parametrize("files_done", [0, 1, 3])
@pytest.mark.parametrize("finish", [True, False])
async def test_a_repair_that_was_cut_off_can_be_finished_or_undone(shop, files_done, finish):
    shop.sh("echo a > a; echo c > c")
    before = shop.files()
    await shop.run("ann", "mv a b; echo more >> c")
    after = shop.files()
    planned = await shop.plan_revert("ann")
    repair_id = await repair.store(planned, shop.store)
    rewrites.write_all(planned.rewrites[:files_done])
    assert (await shop.store.unfinished_repairs(), await shop.store.rulings()) == ({repair_id: "ann"}, {})

    if finish:
        assert (await shop.revert("ann"), shop.files()) == (repair_id, before)
    await shop.undo(repair_id)
    assert (shop.files(), await shop.store.unfinished_repairs()) == (after, {})


async def test_a_file_that_cannot_be_written_stops_the_whole_repair(shop, monkeypatch):
    await shop.run("ann", "echo a > a; echo b > b")
    restore = copies.restore
    monkeypatch.setattr(
        copies, "restore", lambda path, copy: os.rmdir(path) if "/b" in path[-2:] else restore(path, copy)
    )
    with pytest.raises(TowerError, match=r"cannot write .*/b .* so nothing was changed"):
        await shop.revert("ann")
    assert shop.files() == {"a": "a\n", "b": "b\n"}


async def test_a_full_store_drops_a_repair_last(tmp_path):
    async with opened_checkout(tmp_path, cap=250_000) as shop:
        await shop.run("ann", "head -c 100000 /dev/urandom > a")
        written = entries(shop)["a"]
        repair_id = await shop.revert("ann")
        for name in "bcd":
            await shop.run("bob", f"head -c 100000 /dev/urandom > {name}")
        await shop.undo(repair_id)
        assert entries(shop)["a"] == written


NAMES = ["a", "b", "c", "d", "e", "f", "g.local"]


class Story:
    """A Story is a seeded mix of the agents' calls, the user's edits and the operator's repairs."""

    def __init__(self, shop, seed):
        self.shop, self.dice = shop, random.Random(seed)
        self.numbers = iter(range(10**6))
        self.repairs = []
        self.made = 0
        self.read = {}
        self.typed = set()
        self.rewritten = set()
        """One agent destroyed these lines, and another wrote them again. To revert that one takes them out."""

    def users_lines(self):
        return set(re.findall(r"user\d+", "".join(self.shop.files().values())))

    def with_line(self, text, who):
        lines = text.splitlines(keepends=True)
        lines.insert(self.dice.randint(0, len(lines)), f"{who}{next(self.numbers)}\n")
        return "".join(lines)

    def user_edits(self, name):
        self.shop.save(name, self.with_line(self.shop.files().get(name, ""), "user"))
        self.typed |= self.users_lines()

    async def agent_calls(self):
        shop, dice = self.shop, self.dice
        thread, (name, other) = dice.choice(["ann", "bob", "cy", "di", "ed"]), dice.sample(NAMES, 2)
        kind = dice.choice(["read", "append", "write", "edit", "edit", "mv", "mv", "cp", "rm"])
        text = shop.files().get(name, "")
        if kind == "read":
            self.read[thread, name] = text
            await shop.run(thread, f"cat {name}")
        elif kind == "write":
            content = self.with_line(self.read.get((thread, name), text), thread)
            await self.file_tool(thread, name, "Write", lambda _: content, content=content)
        elif kind == "edit" and text:
            old = dice.choice(text.splitlines(keepends=True))
            new = self.with_line(dice.choice([old, ""]), thread)
            await self.file_tool(
                thread, name, "Edit", lambda now: now.replace(old, new, 1), old_string=old, new_string=new
            )
        else:
            source = dice.choice([name, name, f"[{name[0]}]{name[1:]}"])
            commands = {"mv": f"mv {source} {other}", "cp": f"cp {source} {other}", "rm": f"rm {name}"}
            await shop.run(thread, commands.get(kind, f"echo {thread}{next(self.numbers)} >> {name}"))

    async def file_tool(self, thread, name, tool, change, **arguments):
        """The user may save the file just before or after the tool writes, and may reject the call."""
        is_rejected = self.dice.random() < 0.25
        async with self.shop.call(thread, describe(tool, {"file_path": name, **arguments}), ends=not is_rejected):
            if self.dice.random() < 0.3:
                self.user_edits(name)
            if not is_rejected:
                self.shop.save(name, change(self.shop.files().get(name, "")))
            if self.dice.random() < 0.3:
                self.user_edits(name)

    async def operator_repairs(self):
        shop, dice = self.shop, self.dice
        before, kept = shop.files(), self.users_lines()
        kind = dice.choice(["revert", "revert", "revert", "recover", "undo"])
        try:
            if kind == "undo" and self.repairs:
                repair_id, brought_back = self.repairs[-1]
                await shop.undo(repair_id)
                self.repairs.pop()
                kept -= brought_back
            elif kind == "recover" or not shop.threads:
                self.repairs.append((await shop.recover(dice.choice(NAMES)), self.users_lines() - kept))
            else:
                self.repairs.append((await shop.revert(dice.choice(sorted(shop.threads))), self.users_lines() - kept))
        except TowerError:
            assert shop.files() == before
            return
        self.made += 1
        assert kept - self.rewritten <= self.users_lines(), (kind, before, shop.files())
        if kind != "undo" and dice.random() < 0.3:
            await shop.undo(self.repairs.pop()[0])
            assert shop.files() == before

    async def play(self, steps):
        self.shop.sh("git init -q; echo '*.local' > .gitignore")
        for name in NAMES[:5] * 12 + NAMES[-1:]:
            self.user_edits(name)
        for _ in range(steps):
            luck = self.dice.random()
            if luck < 0.5:
                missing = self.typed - self.users_lines()
                await self.agent_calls()
                self.rewritten |= missing & self.users_lines()
            elif luck < 0.6:
                self.user_edits(self.dice.choice(NAMES))
            else:
                await self.operator_repairs()


async def play(top, seed):
    top.mkdir()
    async with opened_checkout(top) as shop:
        story = Story(shop, seed)
        await story.play(30)
        return story.made


@pytest.mark.parametrize("seeds", batches(10))
async def test_no_line_of_the_users_is_ever_lost_to_a_revert_a_recovery_or_an_undo(tmp_path, seeds):
    made = [await play(tmp_path / str(seed), seed) for seed in seeds]
    assert sum(made) > 15
