"""A search finds what the logs hold now, whatever has happened to them or to the index."""

import json
import os
import random
import shutil
import signal
import sqlite3
import stat
import subprocess
from contextlib import closing

import pytest

from tests.history.captures import each_format
from tests.runtimes.opencode.test_logs import Writer
from tests.support.archiving import clean, make_old, restore_all
from tests.support.home import TOWER
from tests.support.logs import Rollout, Transcript
from tests.support.transcripts import forwards, transcripts
from tower.config import Config
from tower.core.search import Query
from tower.history import text_index, text_indexer
from tower.history.search import search
from tower.paths import Paths

MORNING = 1_772_355_600


def find(folder, text, limit=10_000, warn=pytest.fail, progress=lambda done, total: None, **settings):
    return search({"HOME": str(folder)}, Config(**settings), text, limit, progress, warn)


def places(folder, text, **options):
    return [(hit.thread, hit.kind) for hit in find(folder, text, **options)[0]]


def index_file(folder):
    (path,) = Paths({"HOME": str(folder)}).text_indexes.glob("*.db")
    return path


def say(log, text):
    return log.reply(f"reply {log.at}", 1, blocks=[{"type": "text", "text": text}])


def test_prompts_words_commands_paths_and_titles_are_found_and_output_is_not(tmp_path):
    root = Transcript(tmp_path, "root", at=MORNING).user("Fix the 결제 apple")
    root.line("custom-title", customTitle="Elder flowers")
    child = Transcript(tmp_path, "root", "child", MORNING + 10, description="helper")
    say(child, "I found a banana.")
    child.call("1", "Bash", command="cd src &&\n grep -r cherry").result("1", "fig")
    child.call("2", "Edit", file_path="/shop/src/damson.py", old_string="grape", new_string="guava")
    assert places(tmp_path, "APP 결제") == [("root", "prompt")]
    assert places(tmp_path, "cherry") == places(tmp_path, "src/damson.py") == [("child", "call")]
    assert places(tmp_path, "elder") == [("root", "title")]
    assert places(tmp_path, "fig") == places(tmp_path, "guava") == places(tmp_path, "apple banana") == []
    (hit,), more = find(tmp_path, "banana")
    assert (hit.swarm, hit.at, hit.excerpt, more) == ("root", MORNING + 11.5, "I found a banana.", 0)
    assert hit.title == "shop: Elder flowers"
    assert stat.S_IMODE(index_file(tmp_path).stat().st_mode) == 0o600


@each_format
def test_on_real_logs_a_search_finds_what_the_transcripts_hold_even_once_they_are_archived(capture, tmp_path):
    shutil.copytree(capture / "home", tmp_path, dirs_exist_ok=True)
    entries = [
        (thread, entry)
        for thread, transcript in transcripts(tmp_path).items()
        for entry in forwards(transcript)
        if text_indexer.is_searched(entry)
    ]
    words = {word for _, entry in entries for word in Query(entry.text[:200]).words}
    chosen = random.Random(1).sample(sorted(words), min(3, len(words)))
    assert chosen

    def found():
        return [{(hit.thread, hit.at) for hit in find(tmp_path, word)[0] if hit.kind != "title"} for word in chosen]

    expected = [{(thread, entry.at) for thread, entry in entries if Query(word).matches(entry.text)} for word in chosen]
    assert found() == expected
    make_old(tmp_path)
    clean(tmp_path)
    assert found() == expected


@pytest.mark.parametrize("seed", range(2))
def test_an_index_that_follows_any_changes_answers_as_a_fresh_reading_does(tmp_path, monkeypatch, seed):
    monkeypatch.setattr("tower.runtimes.common.transcript.PAGE_BYTES", 500)
    monkeypatch.setattr(text_indexer, "_MAX_JOB_CHARS", 20)
    chance = random.Random(seed)
    fruits = ["apple", "melon", "lemon", "mango"]
    logs = [Transcript(tmp_path, f"s{number}", at=MORNING + 1000 * number).user("Begin") for number in range(5)]
    for step in range(16):
        log = chance.choice(logs)
        data = log.path.read_bytes() if log.path.exists() else b""
        change = chance.choice(["grow", "grow", "grow", "delete", "cut", "replace", "edit", "archive"])
        if change == "delete":
            log.path.unlink(missing_ok=True)
        elif change == "cut":
            log.path.write_bytes(data[: len(data) // 2])
        elif change == "edit":
            log.path.write_bytes(data.replace(*(fruit.encode() for fruit in chance.sample(fruits, 2)), 1))
        elif change == "archive":
            make_old(log.path.parent)
            clean(tmp_path)
        else:
            log.path.write_bytes(data if change == "grow" else b"")
            for _ in range(chance.randrange(1, 8)):
                say(log, " ".join(chance.sample(fruits, 2)))
        if log.path.exists():
            os.utime(log.path, (MORNING + step, MORNING + step))
        word = chance.choice(fruits)
        fresh = {
            (thread, entry.at)
            for thread, transcript in transcripts(tmp_path).items()
            for entry in forwards(transcript)
            if word in entry.text
        }
        assert sorted((hit.thread, hit.at) for hit in find(tmp_path, word)[0]) == sorted(fresh), (step, change)
        restore_all(tmp_path)


def test_only_what_is_new_is_read(tmp_path):
    Transcript(tmp_path, "old").user("apple " * 5000)
    grown = Transcript(tmp_path, "grown").user("apple " * 5000)
    find(tmp_path, "apple")
    totals = []
    find(tmp_path, "apple", progress=lambda done, total: totals.append(total))
    assert totals == []
    before = grown.path.stat().st_size
    grown.user("melon")
    assert places(tmp_path, "melon", progress=lambda done, total: totals.append(total)) == [("grown", "prompt")]
    assert set(totals) == {grown.path.stat().st_size - before}


def test_a_reply_in_a_database_is_found_once_while_it_grows_and_afterwards(tmp_path):
    writer = Writer(tmp_path)

    def part(id, text):
        data = {"type": "text", "text": text, "time": {"start": 1000, "end": 2000}}
        writer.put("part", "s", id, "m", "s", now := next(writer.clock), now, json.dumps(data))

    with closing(writer.connection):
        writer.session("s")
        writer.message("s", "m", created := next(writer.clock))
        part("p1", "apple")
        assert places(tmp_path, "apple") == [("s", "said")]
        part("p2", "melon")
        writer.message("s", "m", created, finish="stop")
        assert places(tmp_path, "apple") == places(tmp_path, "melon") == [("s", "said")]


def test_a_child_whose_lines_are_in_its_sessions_log_is_found_under_its_own_id(tmp_path):
    log = Transcript(tmp_path, "root").user("Begin")
    child = {"isSidechain": True, "agentId": "child"}
    log.user("apple", **child).reply("r1", 1, blocks=[{"type": "text", "text": "melon"}], **child)
    assert [(hit.thread, hit.swarm) for hit in find(tmp_path, "melon")[0]] == [("child", "root")]


def test_a_log_that_cannot_be_read_is_named(tmp_path):
    log = Transcript(tmp_path, "s").user("apple")
    os.mkfifo(log.path.with_name("pipe.jsonl"))
    warnings = []
    assert places(tmp_path, "apple", warn=warnings.append) == [("s", "prompt")]
    assert [warning.rpartition("/")[2] for warning in warnings] == ["pipe.jsonl: not a regular file"]


def test_under_a_limit_each_log_gets_a_hit_before_any_gets_two(tmp_path):
    Transcript(tmp_path, "quiet", at=MORNING).user("apple")
    wordy = Transcript(tmp_path, "wordy", at=MORNING + 100)
    for _ in range(9):
        say(wordy, "apple")
    hits, more = find(tmp_path, "apple", limit=3)
    assert ([hit.thread for hit in hits], more) == (["wordy", "wordy", "quiet"], 7)


def overwrite_the_middle(path):
    data = path.read_bytes()
    path.write_bytes(data[:8192] + b"\xff" * (len(data) - 8192))


def set_a_newer_version(path):
    with closing(sqlite3.connect(path)) as sql:
        sql.execute(f"PRAGMA user_version = {text_index.VERSION + 1}")


DAMAGE = {
    "garbage": lambda path: path.write_bytes(b"not a database" * 100),
    "cut": lambda path: os.truncate(path, path.stat().st_size // 2),
    "empty": lambda path: os.truncate(path, 0),
    "word": lambda path: path.write_bytes(path.read_bytes().replace(b"apple", b"ample")),
    "pages": overwrite_the_middle,
    "newer": set_a_newer_version,
}


@pytest.mark.parametrize("kind", DAMAGE)
def test_a_damaged_index_is_made_anew(tmp_path, kind):
    Transcript(tmp_path, "s").user("apple")
    find(tmp_path, "apple")
    DAMAGE[kind](index_file(tmp_path))
    if kind != "word":
        # These must be noticed even after a kill, which leaves no checksum.
        index_file(tmp_path).with_suffix(".lock").write_bytes(b"")
    assert places(tmp_path, "apple") == [("s", "prompt")]
    assert b"apple" in index_file(tmp_path).read_bytes()


def test_an_index_that_cannot_be_stored_costs_only_time(tmp_path):
    Transcript(tmp_path, "s").user("apple")
    find(tmp_path, "apple")
    (path := index_file(tmp_path)).unlink()
    path.mkdir()
    warnings = []
    assert places(tmp_path, "apple", warn=warnings.append) == [("s", "prompt")]
    assert "so every log is read" in warnings[0]


def test_the_words_of_deleted_logs_leave_the_index_and_the_switch_removes_it(tmp_path):
    Transcript(tmp_path, "kept").user("Begin").user("apple")
    secret = Transcript(tmp_path, "gone").user("zucchini")
    assert places(tmp_path, "zucchini")
    secret.path.unlink()
    assert places(tmp_path, "zucchini") == []
    assert b"zucchini" not in index_file(tmp_path).read_bytes()
    assert places(tmp_path, "apple", text_index=False) == [("kept", "prompt")]
    assert not Paths({"HOME": str(tmp_path)}).text_indexes.exists()


def test_a_search_that_is_killed_at_its_work_harms_none_of_those_that_follow_together(home):
    for number in range(6):
        Transcript(home.path, f"s{number}").user(f"apple {number}")
    # It is killed with a part committed and a part not, while it holds the lock.
    program = """if True:
        import os, sys
        from tower.cli.main import main
        from tower.history import text_indexer
        text_indexer._COMMIT_CHARS = 20
        read, calls = text_indexer._read, []
        def read_or_die(job):
            calls.append(job)
            return read(job) if len(calls) < 6 else os.kill(os.getpid(), 9)
        text_indexer._read = read_or_die
        main()
    """
    assert (
        home.run(TOWER.with_name("python"), "-c", program, "search", "apple", check=False).returncode == -signal.SIGKILL
    )
    searches = [home.start(TOWER, "search", "apple", "--json", stdout=subprocess.PIPE) for _ in range(3)]
    for process in searches:
        hits = json.loads(process.communicate()[0])["hits"]
        assert sorted(hit["thread"] for hit in hits) == [f"s{number}" for number in range(6)]


def test_the_command_prints_hits_by_swarm_and_takes_any_text(home):
    Rollout(home.path, "t", MORNING).start().event("user_message", message="Never push --force \x1b[2Jhere").finish()
    hit = {"host": "local", "thread": "t", "swarm": "t", "at": "2026-03-01T09:00:04+00:00", "kind": "prompt"}
    expected = {"version": 1, "hits": [hit | {"excerpt": "Never push --force here"}], "more": 0}
    with_dashes = ["search", "push", "--force", "--limit", "5"]
    for words in (["search", "PUSH"], with_dashes, ["--read-only", *with_dashes]):
        assert json.loads(home.tower(*words, "--json").stdout) == expected
    lines = home.tower("search", "never").stdout.splitlines()
    assert (lines[0], lines[1][-31:], lines[3]) == ("t  shop", "prompt  Never push --force here", "1 hit in 1 swarm.")
    assert "Nothing matches" in home.tower("search", "*").stdout
    assert home.tower("search", " ", check=False).stderr.startswith("tower: say what to search for")
    assert not home.processes()
