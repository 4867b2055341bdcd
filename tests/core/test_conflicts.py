import pytest

from tests.support.world import World
from tower.core import events as ev
from tower.core.conflicts import checksums
from tower.core.view.totals import Outline, Sums
from tower.host.changes import Logged
from tower.ingest.enrich import enrich
from tower.ingest.prices import Prices


@pytest.fixture
def world():
    world = World()
    world.family("root", "a", "b")
    return world


def edit(world, thread, add="", remove="", path="/f", **fields):
    world.tell(ev.FileWritten, thread, path, added=checksums([add]), removed=checksums([remove]), **fields)


def found(world):
    return [(conflict.kind, *conflict.threads) for conflict in world.tree.writes.conflicts()]


def test_edits_to_different_lines_overlap(world):
    edit(world, "a", add="one")
    edit(world, "b", add="two", remove="}")
    assert found(world) == [("overlap", "a", "b")]


def test_removing_anothers_line_overwrites(world):
    edit(world, "a", add="one")
    edit(world, "b", remove="one")
    assert found(world) == [("overwrite", "a", "b")]


@pytest.mark.parametrize(
    ("read", "content", "kind"),
    [
        ("never", "one", "overwrite"),
        ("before", "one", "overwrite"),
        ("after", "one", "overlap"),
        ("after", "x", "overwrite"),
    ],
)
def test_replacing_the_file_overwrites_unless_the_change_was_read_and_kept(world, read, content, kind):
    if read == "before":
        world.tell(ev.FileRead, "b", "/f")
    edit(world, "a", add="one")
    if read == "after":
        world.tell(ev.FileRead, "b", "/f")
    world.tell(ev.FileWritten, "b", "/f", whole=True, kept=checksums([content]))
    assert found(world) == [(kind, "a", "b")]


def test_a_writer_that_began_after_the_earlier_write_has_no_conflict(world):
    edit(world, "a")
    world.start("later", "root")
    edit(world, "later", whole=True)
    assert found(world) == []


@pytest.mark.parametrize(("ended", "expected"), [(True, []), (False, [("overlap", "a", "root")])])
def test_a_parent_that_writes_after_its_child_ended_takes_over(world, ended, expected):
    edit(world, "a")
    if ended:
        world.tell(ev.TurnEnded, "a", "done")
    edit(world, "root")
    assert found(world) == expected


def test_a_sibling_conflicts_even_with_one_that_has_ended(world):
    edit(world, "a")
    world.tell(ev.TurnEnded, "a", "done")
    edit(world, "b")
    assert found(world) == [("overlap", "a", "b")]


def test_a_write_between_two_lives_is_no_conflict(world):
    world.tell(ev.TurnEnded, "b", "done")
    edit(world, "a")
    world.tell(ev.TurnStarted, "b")
    edit(world, "b")
    assert found(world) == []


@pytest.mark.parametrize(
    ("seen", "expected"),
    [("read before", ["overwrite"]), ("wrote before", ["overwrite"]), ("read again", []), ("never", [])],
)
def test_a_replacement_from_an_older_read_overwrites_across_turns_and_sessions(world, seen, expected):
    world.start("session", runtime="other")
    world.tell(ev.TurnEnded, "a", "done")
    if seen == "wrote before":
        edit(world, "session", whole=True)
    elif seen != "never":
        world.tell(ev.FileRead, "session", "/f")
    world.tell(ev.TurnEnded, "session", "done")
    world.tell(ev.TurnStarted, "a")
    edit(world, "a", add="one")
    world.tell(ev.TurnEnded, "a", "done")
    world.tell(ev.TurnStarted, "session")
    if seen == "read again":
        world.tell(ev.FileRead, "session", "/f")
    edit(world, "session", whole=True)
    assert [kind for kind, *_ in found(world)] == expected


def test_a_conflict_between_two_swarms_counts_once(world):
    world.start("session")
    edit(world, "a")
    edit(world, "session")
    assert len(Sums(Outline(world.view()).roots).conflicts_below) == 1


def test_a_write_that_is_only_inferred_from_its_time_collides_with_nothing(world):
    edit(world, "a", by_program=True)
    edit(world, "b")
    edit(world, "root", by_program=True)
    assert found(world) == []


def test_the_order_in_which_logs_are_read_does_not_matter(world):
    edit(world, "b", remove="one", at=world.now + 2)
    assert found(world) == []
    edit(world, "a", add="one", at=world.now + 1)
    assert found(world) == [("overwrite", "a", "b")]


def write_on_disk(world, thread, path):
    world.now += 1
    (event,) = enrich([ev.FileWritten(thread, world.now, str(path))], Prices({}))
    world.apply(Logged([event]))


def test_paths_are_compared_through_links(world, tmp_path):
    (tmp_path / "link").symlink_to(tmp_path)
    write_on_disk(world, "a", tmp_path / "f")
    write_on_disk(world, "b", tmp_path / "link/f")
    assert [conflict.path for conflict in world.tree.writes.conflicts()] == [str(tmp_path.resolve() / "f")]


def test_one_file_in_two_worktrees(world, home):
    home.git("init", "-q")
    home.git("commit", "-q", "--allow-empty", "-m", "start")
    home.git("worktree", "add", "-q", "../side")
    write_on_disk(world, "a", home.project / "src/f")
    write_on_disk(world, "b", home.path / "side/src/f")
    write_on_disk(world, "root", home.path / "elsewhere/src/f")
    assert found(world) == [("worktree", "a", "b")]
