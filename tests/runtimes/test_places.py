"""Every folder that a runtime has written logs to is read, through links too."""

import shutil

import pytest

from tests.runtimes.dsh.test_logs import Session
from tests.support.archiving import clean, make_old, restore_all
from tests.support.home import until
from tests.support.logs import Rollout, Transcript, look, rows

WRITERS = {
    "claude": lambda home: Transcript(home, "s").user("Go.").reply("1", 7),
    "codex": lambda home: Rollout(home, "s").start().spend("1", 7).finish(),
    "dsh": lambda home: Session(home).spend(7),
}


def tokens(home):
    found = {id: row.tokens.total for id, row in rows(home).items()}
    assert {id: row.tokens.total for id, row in look(home).rows.items()} == found
    return found


def move_behind_link(folder, target):
    shutil.move(folder, target)
    folder.symlink_to(target)


@pytest.mark.parametrize("level", range(3))
@pytest.mark.parametrize("runtime", WRITERS)
def test_any_folder_above_a_log_may_be_a_link(tmp_path, runtime, level):
    move_behind_link(WRITERS[runtime](tmp_path).path.parents[level], tmp_path / "elsewhere")
    assert tokens(tmp_path) == {"s": 7}

    make_old(tmp_path)
    clean(tmp_path)
    assert tokens(tmp_path) == {"s": 7}
    restore_all(tmp_path)
    assert tokens(tmp_path) == {"s": 7}
    assert any(path.is_file() for path in (tmp_path / "elsewhere").rglob("*"))


def test_links_that_repeat_loop_dangle_or_lead_upwards_add_nothing(tmp_path):
    project = WRITERS["claude"](tmp_path).path.parent
    Transcript(tmp_path / "backup", "t", "child").user("Go.").reply("2", 1)
    links = {"again": project, "loop": "loop", "gone": "nowhere", "up": project.parent, "home": tmp_path}
    for name, target in links.items():
        project.with_name(name).symlink_to(target)
    assert tokens(tmp_path) == {"s": 7}


def test_claude_codes_former_folder_is_read_too(tmp_path):
    WRITERS["claude"](tmp_path)
    (tmp_path / ".config").mkdir()
    shutil.move(tmp_path / ".claude", tmp_path / ".config/claude")
    Transcript(tmp_path, "t").user("Go.").reply("2", 1)
    assert tokens(tmp_path) == {"s": 7, "t": 1}

    make_old(tmp_path)
    assert [move.swarm.root for move in clean(tmp_path)] == ["t"]


def test_a_daemon_follows_a_log_behind_a_link(home):
    log = WRITERS["claude"](home.path)
    move_behind_link(log.path.parent, home.path / "elsewhere")
    home.tower("attach", "claude", "--yes")
    log.user("More.").reply("2", 3)
    until(lambda: [thread["tokens"]["output"] for thread in home.ls()["threads"]] == [10], home.ls)
