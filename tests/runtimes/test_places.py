"""Every folder that a runtime has written logs to is read, through links too."""

import json
import shutil

import pytest

from tests.runtimes.dsh.test_logs import Session
from tests.runtimes.opencode.test_logs import Writer
from tests.support.archiving import clean, make_old, restore_all
from tests.support.home import until
from tests.support.logs import Rollout, Transcript, look, rows

WRITERS = {
    "claude": lambda home, id="s": Transcript(home, id).user("Go.").reply("1", 7),
    "codex": lambda home, id="s": Rollout(home, id).start().spend("1", 7).finish(),
    "dsh": lambda home, id="s": Session(home, id).spend(7),
}


def tokens(home):
    found = {id: row.tokens.total for id, row in rows(home).items()}
    assert {id: row.tokens.total for id, row in look(home).rows.items()} == found
    return found


def move_behind_link(folder, target):
    shutil.move(folder, target)
    folder.symlink_to(target)


@pytest.mark.parametrize("level", range(3))
def test_any_folder_above_a_log_may_be_a_link(tmp_path, level):
    logs = {runtime: write(tmp_path, runtime).path for runtime, write in WRITERS.items()}
    for runtime, log in logs.items():
        move_behind_link(log.parents[level], tmp_path / f"{runtime} elsewhere")
    assert tokens(tmp_path) == dict.fromkeys(WRITERS, 7)

    make_old(tmp_path)
    clean(tmp_path)
    assert tokens(tmp_path) == dict.fromkeys(WRITERS, 7)
    restore_all(tmp_path)
    assert all(log.is_file() and log.parents[level].is_symlink() for log in logs.values())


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


def test_opencodes_former_files_are_read_unless_a_database_has_their_session(home):
    def store(name, **fields):
        home.write(f".local/share/opencode/storage/{name}.json", json.dumps(fields, indent=2))

    database = Writer(home.path)
    database.session("migrated")
    database.message("migrated", "m", tokens={"input": 1}, finish="stop")
    database.connection.close()
    at = 1_700_000_000_000
    for id, parent in (("old", None), ("child", "old"), ("migrated", None)):
        store(f"session/shop/{id}", parentID=parent, directory="/shop", title="Cart", time={"created": at})
        store(f"message/{id}/{id}1", role="user", time={"created": at})
        store(f"part/{id}1/1", type="text", text="Add the tax.")
        store(
            f"message/{id}/{id}2", role="assistant", time={"created": at + 1, "completed": at + 9}, tokens={"input": 7}
        )
        write = {"status": "completed", "input": {"filePath": f"{id}.py"}}
        store(f"part/{id}2/1", type="tool", tool="write", callID="c", state=write)
        store(f"part/{id}2/2", type="text", text="Added.")
    home.write(".local/share/opencode/storage/message/child/torn.json", '{"role": "assi')

    assert tokens(home.path) == {"old": 7, "child": 7, "migrated": 1}
    found = rows(home.path)
    assert (found["old"].label, found["old"].state, found["old"].files[0].path) == (
        "shop: Cart",
        "done",
        "/shop/old.py",
    )
    assert (found["child"].parent, found["child"].skipped_lines) == ("old", 1)
    assert "Added." in home.tower("log", "old").stdout
    assert {swarm["id"] for swarm in json.loads(home.tower("du", "--json").stdout)["swarms"]} == {"old", "migrated"}


def test_a_daemon_follows_a_log_behind_a_link(home):
    log = WRITERS["claude"](home.path)
    move_behind_link(log.path.parent, home.path / "elsewhere")
    home.tower("attach", "claude", "--yes")
    log.user("More.").reply("2", 3)
    until(lambda: [thread["tokens"]["output"] for thread in home.ls()["threads"]] == [10], home.ls)
