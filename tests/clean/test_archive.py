"""What goes into the archive is read as before, and comes back as it was."""

import asyncio
import json
import os
import shutil
import stat
import time

import pytest
import zstandard
from msgspec.structs import replace

from tests.support.archiving import ARCHIVE, agent_files, archives, candidates, clean, make_old, restore_all
from tests.support.logs import Rollout, Transcript, look, rows
from tests.support.paths import CAPTURE_FOLDER, FORMATS
from tower.archive import Archive
from tower.clean.restore import restore_with_origins
from tower.clean.swarm_archive import archives_of
from tower.config import Config
from tower.core import events as ev
from tower.core.errors import TowerError
from tower.runtimes import registry

CAPTURES = sorted(path.parent for path in CAPTURE_FOLDER.glob("*/expected.json") if "opencode" not in path.parent.name)


def figures(home):
    """Returns what `tower ls` makes of the index."""
    return {
        row.id: (row.parent, row.label, row.state, row.tokens, row.cost, row.files, row.skipped_lines)
        for row in look(home).rows.values()
    }


def replayed(home, root):
    events = asyncio.run(Archive({"HOME": str(home)}, Config()).recording(root))
    return [replace(event, path="", size=0) if isinstance(event, ev.LogRead) else event for event in events]


def obstacles(home, before=float("inf")):
    return {swarm.root: swarm.obstacle for swarm in candidates(home, before)}


@pytest.mark.parametrize("capture", CAPTURES, ids=lambda path: path.name)
def test_real_logs_are_read_the_same_from_the_archive_and_come_back_exactly(capture, tmp_path):
    shutil.copytree(capture / "home", tmp_path, dirs_exist_ok=True)
    roots = [swarm.root for swarm in candidates(tmp_path)]
    files, listed, events = agent_files(tmp_path), figures(tmp_path), [replayed(tmp_path, root) for root in roots]

    assert [move.failure for move in clean(tmp_path)] == [""] * len(roots)

    assert not [name for name in agent_files(tmp_path) if ".jsonl" in name or "/projects/" in name]
    assert figures(tmp_path) == listed
    shutil.rmtree(tmp_path / ".local/state", ignore_errors=True)
    assert figures(tmp_path) == listed
    assert [replayed(tmp_path, root) for root in roots] == events
    restore_all(tmp_path)
    assert agent_files(tmp_path) == files
    assert figures(tmp_path) == listed
    assert not [path for path in (tmp_path / ARCHIVE).rglob("*") if path.is_file()]


def test_side_files_and_folders_keep_their_modes_and_times_and_the_archive_is_private(tmp_path):
    Transcript(tmp_path, "s").user("go").reply("r", 5).path.chmod(0o640)
    Transcript(tmp_path, "s", "kid", description="scout").user("look").reply("k", 7)
    session = tmp_path / ".claude/projects/-shop/s"
    (session / "tool-results/empty").mkdir(parents=True)
    (session / "tool-results/한 글.txt").write_bytes(b"\xff\0 no text")
    (session / "tool-results/nothing.txt").touch(0o400)
    (session / "tool-results").chmod(0o750)
    (memory := session.with_name("memory")).mkdir()
    (memory / "MEMORY.md").write_text("The project's notes are no part of a session.")
    make_old(tmp_path)

    def folders():
        found = [session, *filter(os.path.isdir, session.rglob("*"))]
        return {path: (path.stat().st_mode, path.stat().st_mtime_ns) for path in found}

    files, before = agent_files(tmp_path), folders()
    clean(tmp_path)

    assert (list(agent_files(tmp_path)), session.exists()) == ([".claude/projects/-shop/memory/MEMORY.md"], False)
    stored = [tmp_path / ARCHIVE, *(tmp_path / ARCHIVE).rglob("*")]
    assert {stat.S_IMODE(path.stat().st_mode) for path in stored} == {0o600, 0o700}
    restore_all(tmp_path)
    assert (agent_files(tmp_path), folders()) == (files, before)


def test_a_teammate_keeps_its_lead_and_a_session_in_two_folders_its_spend(tmp_path):
    lead = Transcript(tmp_path, "lead").user("go").reply("a", 5)
    (copy := lead.path.parents[1] / "-moved/lead.jsonl").parent.mkdir()
    shutil.copy(lead.path, copy)
    lead.reply("b", 20).user("thanks")
    lead.path = copy
    lead.reply("c", 300)
    Transcript(tmp_path, "mate").user("help", teamName="crew", agentName="ann").reply("d", 7)
    (team := tmp_path / ".claude/teams/crew").mkdir(parents=True)
    (team / "config.json").write_text('{"leadSessionId": "lead"}')
    listed = figures(tmp_path)

    clean(tmp_path)
    followed = {row.id: (row.parent, row.tokens.total) for row in rows(tmp_path).values()}
    assert (followed, figures(tmp_path)) == ({"lead": (None, 325), "mate": ("lead", 7)}, listed)


def test_a_swarm_is_as_young_as_its_last_written_file(tmp_path):
    Rollout(tmp_path, "old").start().finish()
    Rollout(tmp_path, "parent").start().finish()
    child = Rollout(tmp_path, "child", parent_thread_id="parent").start()
    make_old(tmp_path)
    child.finish()
    assert obstacles(tmp_path, time.time() - 86_400) == {"old": ""}


def test_the_origin_of_a_fork_stays_with_it_and_comes_back_with_it(tmp_path):
    Rollout(tmp_path, "origin").start().finish()
    make_old(tmp_path)
    Rollout(tmp_path, "fork", forked_from_id="origin", history_base={"thread_id": "origin"}).start().finish()
    files = agent_files(tmp_path)

    assert obstacles(tmp_path, time.time() - 86_400) == {"origin": "its fork fork stays, and needs it"}
    clean(tmp_path)
    assert agent_files(tmp_path) == {}
    fork = next(archive for archive in archives(tmp_path) if archive.manifest.swarm == "fork")
    assert [done.archive.manifest.swarm for done in restore_with_origins(fork)] == ["origin", "fork"]
    assert agent_files(tmp_path) == files


def test_links_are_neither_followed_nor_broken(tmp_path):
    (outside := tmp_path / "documents").mkdir()
    (outside / "thesis.txt").write_text("mine")
    linked = Rollout(tmp_path, "linked").start().finish().path
    linked.symlink_to(linked.rename(outside / "elsewhere"))
    hard = Rollout(tmp_path, "hard").start().finish().path
    os.link(hard, outside / "backup")
    for session in ("s", "target"):
        Transcript(tmp_path, session).user("go").reply(session, 5)
    (session := tmp_path / ".claude/projects/-shop/s").mkdir()
    (session / "folder").symlink_to(outside)
    (session / "history").symlink_to("../target.jsonl")
    before = {path: path.read_bytes() for path in outside.iterdir()}

    assert obstacles(tmp_path) == {
        "linked": "one of its logs is a symbolic link",
        "target": "a symbolic link among the logs points to one of its files",
        "hard": "",
        "s": "",
    }
    clean(tmp_path)
    assert obstacles(tmp_path)["target"]
    assert {path: path.read_bytes() for path in outside.iterdir()} == before
    assert sorted(path.name for path in session.iterdir() if path.exists()) == ["folder", "history"]
    assert not hard.exists()


def test_the_runtimes_folder_and_the_archive_may_be_links_to_other_disks(tmp_path):
    Rollout(tmp_path, "t").start().spend("r", 100).finish()
    files, listed = agent_files(tmp_path), figures(tmp_path)
    clean(tmp_path)
    for name in (".codex", ARCHIVE):
        (tmp_path / name).symlink_to((tmp_path / name).rename(tmp_path / f"disk-{len(name)}"))
    assert figures(tmp_path) == listed
    restore_all(tmp_path)
    assert agent_files(tmp_path) == files


def test_each_profile_sees_only_its_own_archive(tmp_path):
    Rollout(tmp_path, "t").start().finish()
    clean(tmp_path)
    for profile, expected in ((".codex", 1), ("work", 0)):
        codex = registry.load({"HOME": str(tmp_path), "CODEX_HOME": str(tmp_path / profile)})["codex"]
        assert len(list(codex.logs())) == expected


def test_an_id_cannot_lead_out_of_the_archive(tmp_path):
    log = Rollout(tmp_path, "t").start().finish().path
    log.write_text(log.read_text().replace('"id": "t"', '"id": "../../escaped"'))
    clean(tmp_path)
    (archive,) = archives(tmp_path)
    assert (archive.manifest.swarm, archive.folder.parent) == ("../../escaped", tmp_path / ARCHIVE / "codex")


def test_a_log_that_its_runtime_is_compressing_is_left_alone(tmp_path):
    log = Rollout(tmp_path, "t").start().finish().path
    log.with_name(f"{log.name}.zst").write_bytes(zstandard.compress(log.read_bytes()))
    files = agent_files(tmp_path)
    (move,) = clean(tmp_path)
    assert ("two different files" in move.failure, agent_files(tmp_path)) == (True, files)


@pytest.mark.parametrize("make", [lambda path: path.write_text("other"), lambda path: path.symlink_to("nowhere")])
def test_a_restore_overwrites_nothing_and_keeps_the_archive_until_the_path_is_free(tmp_path, make):
    log = Transcript(tmp_path, "s").user("go").reply("r", 5).path
    Transcript(tmp_path, "s", "kid", description="scout").user("look")
    files = agent_files(tmp_path)
    clean(tmp_path)
    make(log)
    intruding = agent_files(tmp_path)

    with pytest.raises(TowerError, match=r"s\.jsonl exists again and differs"):
        restore_all(tmp_path)
    assert agent_files(tmp_path) == intruding
    log.unlink()
    restore_all(tmp_path)
    assert agent_files(tmp_path) == files


def test_a_new_log_at_the_path_of_an_archived_one_does_not_replace_its_copy(tmp_path):
    log = Transcript(tmp_path, "s").user("first").path
    first = log.read_bytes()
    clean(tmp_path)
    second = Transcript(tmp_path, "s").user("second").path.read_bytes()

    (move,) = clean(tmp_path)
    assert ("exists again" in move.failure, log.read_bytes()) == (True, second)
    log.unlink()
    restore_all(tmp_path)
    assert log.read_bytes() == first


def test_a_log_that_came_back_from_a_backup_and_grew_counts_once_and_is_kept(tmp_path):
    log = Rollout(tmp_path, "t").start().spend("a", 100)
    backup = log.path.read_bytes()
    clean(tmp_path)
    log.raw(backup).spend("b", 20)
    files = agent_files(tmp_path)

    assert rows(tmp_path)["t"].tokens.total == 120
    clean(tmp_path)
    assert (agent_files(tmp_path), rows(tmp_path)["t"].tokens.total) == ({}, 120)
    restore_all(tmp_path)
    assert agent_files(tmp_path) == files


def test_a_damaged_copy_is_named_and_the_other_files_come_back(tmp_path):
    parent = Rollout(tmp_path, "parent").start().finish().path
    child = Rollout(tmp_path, "child", parent_thread_id="parent").start().finish().path
    clean(tmp_path)
    (copy,) = (tmp_path / ARCHIVE).rglob("*child.jsonl.zst")
    copy.write_bytes(copy.read_bytes()[:-9])

    with pytest.raises(TowerError, match=r"child\.jsonl\.zst is damaged"):
        restore_all(tmp_path)
    assert (list(child.parent.iterdir()), copy.exists()) == ([parent], True)


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        (lambda text: text.replace('"version": 1', '"version": 2'), "from a newer tower"),
        (lambda text: text[:40], "is damaged"),
        (lambda text: text.replace('"sessions/', '"../sessions/'), "not in the runtime's folder"),
    ],
)
def test_a_manifest_that_cannot_be_used_is_named_and_its_logs_still_count(tmp_path, change, complaint):
    Rollout(tmp_path, "t").start().spend("r", 100).finish()
    clean(tmp_path)
    manifest = tmp_path / ARCHIVE / "codex/t/manifest.json"
    manifest.write_text(change(manifest.read_text()))
    warnings = []

    assert archives_of(registry.load({"HOME": str(tmp_path)})["codex"], warnings.append) == []
    assert (complaint in warnings[0], rows(tmp_path)["t"].tokens.total) == (True, 100)


def test_an_archive_of_format_1_is_read_and_restored(tmp_path):
    shutil.copytree(FORMATS / "archive-1", tmp_path / ARCHIVE)
    assert json.loads((tmp_path / ARCHIVE / "claude/s/manifest.json").read_text())["version"] == 1
    listed = {row.id: (row.parent, row.tokens.total) for row in rows(tmp_path).values()}
    assert listed == {"s": (None, 5), "kid": ("s", 7), "t": (None, 100)}

    restore_all(tmp_path)
    result = agent_files(tmp_path)[".claude/projects/-shop/s/tool-results/a.txt"]
    assert result == (b"3 passed\n", stat.S_IFREG | 0o640, 1_767_225_600 * 10**9)
    assert {row.id: (row.parent, row.tokens.total) for row in rows(tmp_path).values()} == listed


@pytest.mark.parametrize("target", ["elsewhere", ".claude/projects/-renamed"])
def test_a_session_in_a_linked_project_folder_is_archived_once_and_comes_back_through_the_link(tmp_path, target):
    log = Transcript(tmp_path, "s").user("go").reply("r", 5).path
    Transcript(tmp_path, "s", "kid", description="scout").user("look").reply("k", 7)
    log.parent.symlink_to(log.parent.rename(tmp_path / target))
    content, listed = log.read_bytes(), figures(tmp_path)

    assert [move.failure for move in clean(tmp_path)] == [""]
    assert (list((tmp_path / target).iterdir()), figures(tmp_path)) == ([], listed)
    restore_all(tmp_path)
    assert (log.parent.is_symlink(), log.read_bytes(), figures(tmp_path)) == (True, content, listed)
