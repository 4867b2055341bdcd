"""A listing from the index equals a plain reading of the logs, whatever was indexed before and in what order."""

import builtins
import json
import os
import random
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from math import inf

import pytest
from msgspec.structs import replace

from tests.benchmarks import history, runaway
from tests.ingest.test_skim_follower import FORMS, random_log
from tests.runtimes.claude.test_logs import session_file
from tests.runtimes.test_captures import CAPTURES, rewrite
from tests.support.home import until
from tests.support.logs import Rollout, Transcript, look, observe
from tests.support.seeds import seeds
from tower.cli.common import progress
from tower.config import Config, Price
from tower.core.events import Tokens
from tower.host import fresh_swarms, old_swarms
from tower.host import look as look_module
from tower.ingest import index as index_module
from tower.ingest import index_files, indexer, log_indexer, skim_follower, spend, tail
from tower.ingest.index_files import with_index
from tower.paths import Paths
from tower.runtimes import registry
from tower.runtimes.common import records


def facts(view):
    """Where a reply's count grows from line to line, a plain reading has only the last part of it in the context."""
    rows = [
        replace(
            row,
            cost=row.cost and round(row.cost, 9),
            burn=sum(row.burn),
            log_growth=0,
            context=row.context and row.context // 100,
        )
        for row in view.rows.values()
    ]
    overview = view.overview
    return rows, overview.conflicts, overview.alerts, overview.subscriptions, overview.older


def plain(folder):
    return facts(observe(folder).view(True))


def forget(folder):
    shutil.rmtree(folder / ".local/state/tower/index")


def tokens(folder, **options):
    return {name: row.tokens.total for name, row in look(folder, **options).rows.items()}


def spent(folder, since=-inf, until=inf):
    environ = {"HOME": str(folder)}

    def ask(index):
        return spend.between(index, indexer.update(index, since), since, until)

    return with_index(Paths(environ), registry.load(environ).values(), {}, ask)


@contextmanager
def bytes_read(monkeypatch):
    """Gives the number of bytes that are read from each log that is opened, by its name."""
    counts = {}

    class Counting:
        def __init__(self, path, *arguments, **options):
            self._file = builtins.open(path, *arguments, **options)  # noqa: SIM115
            self._name = path.name
            counts.setdefault(path.name, 0)
            self.seek = self._file.seek

        def read(self, size=-1):
            data = self._file.read(size)
            counts[self._name] += len(data)
            return data

        def __enter__(self):
            return self

        def __exit__(self, *_):
            self._file.close()

    with monkeypatch.context() as patched:
        patched.setattr(records, "open", Counting, raising=False)
        yield counts


@pytest.mark.parametrize("capture", CAPTURES, ids=lambda path: path.name)
def test_on_real_logs_as_they_grow(capture, tmp_path):
    shutil.copytree(capture / "home", tmp_path, dirs_exist_ok=True)
    whole = {path: path.read_bytes() for path in sorted(tmp_path.rglob("*.jsonl*"))}
    rng = random.Random(capture.name)
    for share in (0.3, 0.7, 1):
        for path, data in whole.items():
            path.write_bytes(data[: int(len(data) * min(1, share * rng.uniform(1, 1.2)))])
        view = look(tmp_path)
    expected = plain(tmp_path)
    assert facts(view) == expected
    assert facts(look(tmp_path)) == expected, "from finished rows"
    total = sum((each.tokens for each in spent(tmp_path)), Tokens())
    assert total == sum((row.tokens for row in view.rows.values()), Tokens())


@pytest.mark.parametrize("form", FORMS)
def test_on_a_generated_history_in_any_form(form, tmp_path):
    truth = history.write(tmp_path / "source/home", sessions=2, steps=6)
    home = rewrite(tmp_path / "source", tmp_path / "home", FORMS[form])
    assert facts(look(home)) == plain(home)
    assert form == "torn" or sum(tokens(home).values()) == truth.tokens


def random_session(folder, name, rng, origins):
    """Writes a session that may begin with an unmarked copy of another, whose counts it may have seen larger."""
    log = Transcript(folder, name, at=time.time() - rng.choice([9000, 9010, 90_000]))
    if origins and rng.random() < 0.5:
        lines = rng.choice(origins).path.read_bytes().splitlines()
        for line in lines[: rng.randint(1, len(lines))]:
            record = json.loads(line)
            if "usage" in record["message"] and rng.random() < 0.2:
                record["message"]["usage"]["output_tokens"] += 5
            log.raw(json.dumps(record | {"sessionId": name}).encode() + b"\n")
    random_turn(log, rng)
    return log


def random_turn(log, rng):
    log.user(f"prompt {rng.random()}")
    for _ in range(rng.randint(0, 6)):
        call = f"call {rng.random()}"
        path = f"/shop/{rng.choice('ab')}.py"
        tool, given = rng.choice(
            [
                ("Read", {"file_path": path}),
                ("Write", {"file_path": path, "content": f"v{rng.randint(0, 2)}"}),
                ("Edit", {"file_path": path, "old_string": "v1", "new_string": "v2"}),
                ("Bash", {"command": rng.choice(["pytest", "rm a.py", "ls"])}),
            ]
        )
        # A reply has a line for each block, and its count grows from one to the next.
        fields = {"counts": {"input_tokens": rng.choice([7, 300_000])}, "requestId": call, "uuid": f"said {call}"}
        if rng.random() < 0.7:
            log.reply(call, 1, rng.choice([None, "tool_use"]), **fields)
        use = {"type": "tool_use", "id": call, "name": tool, "input": given}
        log.reply(call, rng.choice([1, 9]), "tool_use", [use], **fields | {"uuid": f"used {call}"})
        log.result(call, "Exit code 1", failed=rng.random() < 0.2)
        log.raw(rng.choice([b""] * 9 + [b"junk\n"]) if log.path.name.startswith("agent-") else b"")
    if rng.random() < 0.8:
        log.reply(f"answer {rng.random()}", rng.randint(1, 99))


@pytest.mark.parametrize("seed", seeds(6))
def test_an_index_that_has_followed_any_changes_equals_a_new_one(seed, tmp_path, monkeypatch):
    rng = random.Random(seed)
    monkeypatch.setattr(tail, "CHUNK_BYTES", rng.choice([300, 1 << 20]))
    monkeypatch.setattr(log_indexer, "FLUSH_INTERVAL_BYTES", rng.choice([500, 1 << 24]))
    sessions = []
    for step in range(8):
        action = rng.choice(["new", "new", "grow", "child", "delete", "codex"]) if sessions else "new"
        if action == "new":
            sessions.append(random_session(tmp_path, f"s{step}", rng, sessions))
        elif action == "grow":
            random_turn(rng.choice(sessions), rng)
        elif action == "child":
            parent = rng.choice(sessions)
            random_turn(Transcript(tmp_path, parent.session, f"a{step}", parent.at, description="help"), rng)
        elif action == "delete":
            sessions.pop(rng.randrange(len(sessions))).path.unlink()
        else:
            random_log(tmp_path, f"c{step}", None, rng, age=9000)
        look(tmp_path, history=rng.random() < 0.7)
    followed = facts(look(tmp_path)), sorted(each.tokens.total for each in spent(tmp_path))
    forget(tmp_path)
    assert (facts(look(tmp_path)), sorted(each.tokens.total for each in spent(tmp_path))) == followed
    assert sum(followed[1]) == sum(row.tokens.total for row in observe(tmp_path).view(True).rows.values())


@pytest.mark.parametrize("seed", seeds(4))
def test_swarms_that_are_listed_one_after_another_have_the_conflicts_of_a_plain_reading(seed, tmp_path, monkeypatch):
    monkeypatch.setattr(look_module, "_MANY_SWARMS", seed % 2 or 100)
    monkeypatch.setattr(old_swarms, "_LOGS_PER_JOB", 1)
    rng = random.Random(seed)
    sessions = []
    for step in range(6):
        if sessions and rng.random() < 0.3:
            random_turn(rng.choice(sessions), rng)
        else:
            sessions.append(random_session(tmp_path, f"s{step}", rng, []))
        assert facts(look(tmp_path)) == plain(tmp_path)
    forget(tmp_path)
    assert facts(look(tmp_path)) == plain(tmp_path)


@pytest.mark.parametrize("seed", range(4))
def test_a_swarm_that_is_played_while_it_is_read_equals_a_plain_reading(seed, tmp_path, monkeypatch):
    monkeypatch.setattr(look_module, "_MANY_LOGS", 2)
    monkeypatch.setattr(fresh_swarms, "_LOGS_PER_CHANGE", 2)
    rng = random.Random(seed)
    random_log(tmp_path, "other", None, rng)
    for name in "abc":
        random_log(tmp_path, name, None if name == "a" else "a", rng)
    assert facts(look(tmp_path)) == plain(tmp_path)
    for name in "de":
        random_log(tmp_path, name, "b", rng)
    expected = plain(tmp_path)
    assert facts(look(tmp_path)) == expected, "with some logs from the index"
    assert facts(look(tmp_path)) == expected


def test_a_log_that_goes_while_its_swarm_is_played_leaves_no_row(tmp_path, monkeypatch):
    monkeypatch.setattr(look_module, "_MANY_LOGS", 2)
    Rollout(tmp_path, "root").start().spend("1", 1).finish()
    gone = Rollout(tmp_path, "gone", parent_thread_id="root").start().spend("2", 2).finish()
    Rollout(tmp_path, "last", parent_thread_id="root").start().spend("3", 4).finish()
    monkeypatch.setattr(look_module, "_running_swarms", lambda listing: gone.path.unlink() or set())
    assert tokens(tmp_path) == {"root": 1, "last": 4}


def test_to_read_an_unchanged_log_for_its_calls_settles_nothing_again(tmp_path, monkeypatch):
    Transcript(tmp_path, "live", at=time.time() - 10).user("Go.").reply("one", 1).user("More.").call("1", "Bash")
    settlings = []
    shared_requests = index_module.Index.shared_requests
    monkeypatch.setattr(
        index_module.Index, "shared_requests", lambda self: settlings.append(1) or shared_requests(self)
    )
    assert look(tmp_path).rows["live"].state == "running"
    assert len(settlings) == 1


def test_an_unchanged_log_is_not_opened_and_a_grown_one_is_read_from_its_offset(tmp_path, monkeypatch):
    grown = Transcript(tmp_path, "grown").user("Go.").user("x" * 500_000).reply("one", 1)
    Transcript(tmp_path, "same").user("Go.").reply("two", 2)
    Transcript(tmp_path, "unused").raw(b'{"type":"mode"}\n')
    os.utime(grown.path.with_name("unused.jsonl"), (0, 0))
    look(tmp_path)
    with bytes_read(monkeypatch) as counts:
        assert (tokens(tmp_path), counts) == ({"grown": 1, "same": 2}, {})
        grown.user("More.").reply("three", 4)
        assert tokens(tmp_path) == {"grown": 5, "same": 2}
    assert list(counts) == ["grown.jsonl"]
    assert counts["grown.jsonl"] < 100_000


def test_a_live_threads_calls_are_read_from_the_offset_too(tmp_path, monkeypatch):
    log = Transcript(tmp_path, "live", at=time.time() - 10).user("x" * 500_000).call("1", "Bash", command="make")
    assert look(tmp_path).rows["live"].reason == "make"
    log.result("1").call("2", "Bash", command="pytest")
    with bytes_read(monkeypatch) as counts:
        assert look(tmp_path).rows["live"].reason == "pytest"
    assert counts["live.jsonl"] < 100_000


@pytest.mark.parametrize("filler", [0, 50])
def test_a_log_that_is_replaced_is_read_anew(tmp_path, filler):
    log = Transcript(tmp_path, "s", at=1e9).user("Go.").reply("one", 1)
    look(tmp_path)
    log.path.write_bytes(b"")
    Transcript(tmp_path, "s", at=1e9).user("Go." + "x" * filler).reply("two", 7)
    os.utime(log.path, (1e9, 1e9))
    assert tokens(tmp_path) == {"s": 7}


def test_a_meta_file_that_comes_late_names_the_child(tmp_path):
    Transcript(tmp_path, "s").user("Go.").reply("one", 1)
    child = Transcript(tmp_path, "s", "a").user("Help.").reply("two", 1)
    look(tmp_path)
    child.path.with_suffix(".meta.json").write_text('{"description": "helper"}')
    assert look(tmp_path).rows["a"].label == "helper"


def test_the_rows_of_a_recent_swarm_follow_the_disk(home):
    home.run("git", "init", "-q")
    file = home.project / "a.py"
    file.write_text("a = 1\n")
    log = Transcript(home.path, "s").user("Go.").call("1", "Write", file_path=str(file), content="a = 1").result("1")
    log.reply("end", 1).path.write_text(log.path.read_text().replace('"/shop"', f'"{home.project}"'))
    assert "uncommitted" in look(home.path).rows["s"].verdicts
    home.run("git", "add", "a.py")
    home.run("git", "-c", "user.name=a", "-c", "user.email=a@example.com", "commit", "-qm", "Add a")
    assert "uncommitted" not in look(home.path).rows["s"].verdicts


def test_a_lost_thread_comes_back_when_a_process_runs_it(home):
    log = Transcript(home.path, "s", at=time.time() - 9000).user("Go.").call("1", "Bash", command="make")
    os.utime(log.path, (log.at, log.at))
    assert look(home.path).rows["s"].state == "lost"
    session_file(home, home.start("sleep", "300"))
    assert look(home.path, history=False).rows["s"].reason == "make"


def test_threads_whose_parents_form_a_cycle_are_all_listed(tmp_path):
    for name, parent in {"a": "b", "b": "a", "c": "b"}.items():
        Rollout(tmp_path, name, parent_thread_id=parent).start().spend("1", 1).finish()
    assert tokens(tmp_path) == tokens(tmp_path) == {"a": 1, "b": 1, "c": 1}


def test_a_recent_copy_of_an_old_session_is_not_charged_for_it(tmp_path):
    origin = Transcript(tmp_path, "origin", at=time.time() - 90_000).user("Go.").reply("one", 100)
    os.utime(origin.path, (origin.at, origin.at))
    Transcript(tmp_path, "copy").raw(origin.path.read_bytes().replace(b"origin", b"copy")).user("On.").reply("two", 5)
    assert tokens(tmp_path, history=False) == {"copy": 5}
    assert observe(tmp_path, history=False).tree.threads["copy"].tokens.total == 5


def test_a_copy_that_keeps_its_origins_session_id_loses_to_the_origin_that_went_on(tmp_path):
    origin = Transcript(tmp_path, "origin").user("Go.").reply("one", 100)
    Transcript(tmp_path, "copy").raw(origin.path.read_bytes()).user("On.").reply("two", 5)
    origin.user("More.").reply("three", 10).user("Again.").reply("four", 10)
    assert tokens(tmp_path) == tokens(tmp_path) == {"origin": 120, "copy": 5}


def test_a_session_that_went_on_in_two_project_folders_has_the_requests_of_both(tmp_path):
    moved = Transcript(tmp_path, "s").user("Go.").reply("one", 100)
    other = moved.path.parents[1] / "-elsewhere" / moved.path.name
    other.parent.mkdir()
    shared = moved.path.read_bytes()
    moved.user("Here.").reply("two", 5).path.rename(other)
    Transcript(tmp_path, "s").raw(shared).user("And now over there.").reply("three", 20)
    assert tokens(tmp_path) == {"s": 125}
    assert facts(look(tmp_path)) == plain(tmp_path)


def test_a_daemon_reads_in_full_the_indexed_logs_that_a_conflict_turns_on(tmp_path, monkeypatch):
    for name, (old, new) in {"first": ("a = 1", "a = 2"), "second": ("a = 2", "a = 3")}.items():
        log = Transcript(tmp_path, name, at=1e9 + (name == "second")).user("Go.")
        use = {"type": "tool_use", "id": "e", "name": "Edit"}
        use["input"] = {"file_path": "/shop/a.py", "old_string": old, "new_string": new}
        log.reply(name, 1, "tool_use", [use], {"input_tokens": 5}, requestId=name).result("e").reply(f"{name}!", 1)
        os.utime(log.path, (log.at, log.at))
    monkeypatch.setattr(skim_follower, "SKIM_THRESHOLD_BYTES", 0)
    assert [conflict.kind for conflict in observe(tmp_path).view(True).overview.conflicts] == ["overwrite"]
    assert [conflict.kind for conflict in look(tmp_path).overview.conflicts] == ["overwrite"]


def test_spend_is_cut_exactly_at_both_ends_and_unpriced_tokens_are_apart(tmp_path):
    log = Rollout(tmp_path, "a", at=1e9 + 900 * 3).start()
    times = [log.spend(str(tokens), tokens).at for tokens in (1, 10, 100)]
    log.spend("unpriced", 1000, model="unlisted")
    assert [(each.tokens.total, each.unpriced, each.cost > 0, each.folder) for each in spent(tmp_path)] == [
        (111, 0, True, "/shop"),
        (1000, 1000, False, "/shop"),
    ]
    assert [each.tokens.total for each in spent(tmp_path, times[1], times[2])] == [10]


def test_other_prices_or_other_readers_get_a_new_index(tmp_path, monkeypatch):
    truth = runaway.write(tmp_path, children=2, steps=3)
    folder = tmp_path / ".local/state/tower/index"
    look(tmp_path)
    rows = look(tmp_path, Config(prices={"gpt-5.5": Price(1e6, 1e6, 1e6, 1e6, 1e6)})).rows
    assert sum(row.cost for row in rows.values()) == truth.tokens
    look(tmp_path)
    (before,) = folder.iterdir()
    monkeypatch.setattr(index_files, "_SOURCE_PACKAGES", ("runtimes",))
    look(tmp_path)
    (after,) = folder.iterdir()
    assert after != before


@pytest.mark.parametrize("seed", range(6))
def test_a_damaged_index_is_made_anew(tmp_path, seed):
    runaway.write(tmp_path, children=3, steps=12)
    expected = tokens(tmp_path)
    (file,) = (tmp_path / ".local/state/tower/index").iterdir()
    rng, data = random.Random(seed), bytearray(file.read_bytes())
    if seed % 3 == 0:
        del data[rng.randrange(len(data)) :]
    for _ in range(rng.choice([3, 300]) if seed % 3 else 0):
        data[rng.randrange(len(data))] = rng.randrange(256)
    file.write_bytes(data)
    assert tokens(tmp_path) == tokens(tmp_path) == expected
    assert sum(each.tokens.total for each in spent(tmp_path)) == sum(expected.values())


def test_an_index_that_cannot_be_written_costs_only_time(tmp_path, monkeypatch):
    log = Transcript(tmp_path, "s").user("Go.").reply("one", 1)
    look(tmp_path)
    log.reply("two", 2)
    monkeypatch.setattr(index_module.Index.__init__, "__defaults__", (0,))
    (file,) = (tmp_path / ".local/state/tower/index").iterdir()
    with closing(sqlite3.connect(file, isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        assert tokens(tmp_path) == {"s": 3}


def test_commands_that_run_at_once_or_are_killed_leave_an_index_that_is_right(home):
    truth = history.write(home.path, sessions=12, steps=4)
    index = home.state / "index"
    killed = home.start(home.program, "ls", "--all", "--json", stdout=subprocess.DEVNULL)
    until(lambda: killed.poll() is not None or any(index.glob("*-wal")))
    killed.kill()
    commands = [home.start(home.program, "ls", "--all", "--json", stdout=subprocess.PIPE) for _ in range(3)]
    for threads in [*(json.loads(each.communicate()[0])["threads"] for each in commands), home.ls("--all")["threads"]]:
        assert (len(threads), sum(sum(each["tokens"].values()) for each in threads)) == (truth.threads, truth.tokens)


def test_a_short_old_log_that_grows_is_read_again_once_and_then_from_its_offset(tmp_path, monkeypatch):
    log = Transcript(tmp_path, "s", at=1e9).user("Go.").user("x" * 200_000).reply("one", 1)
    os.utime(log.path, (log.at, log.at))
    look(tmp_path)
    log.user("More.").reply("two", 2)
    assert tokens(tmp_path) == {"s": 3}
    log.user("More.").reply("three", 4)
    with bytes_read(monkeypatch) as counts:
        assert (tokens(tmp_path), counts["s.jsonl"] < 10_000) == ({"s": 7}, True)


def test_a_finished_child_has_no_checkpoint_until_it_goes_on(tmp_path):
    def with_checkpoint():
        environ = {"HOME": str(tmp_path)}
        headers = with_index(Paths(environ), registry.load(environ).values(), {}, index_module.Index.headers)
        return {header.thread for header in headers.values() if header.has_checkpoint}

    Rollout(tmp_path, "root").start().spend("one", 1).finish()
    child = Rollout(tmp_path, "child", parent_thread_id="root").start().spend("two", 2).finish()
    assert (tokens(tmp_path), with_checkpoint()) == ({"root": 1, "child": 2}, {"root"})
    child.start().spend("three", 4).finish()
    assert (tokens(tmp_path), with_checkpoint()) == ({"root": 1, "child": 6}, {"root", "child"})


def test_a_first_reading_shows_a_bar_on_a_terminal_only(monkeypatch, capsys):
    monkeypatch.setattr(progress, "_DELAY_S", 0)
    monkeypatch.setenv("TERM", "xterm")
    for is_terminal in (False, True):
        monkeypatch.setattr(sys.stderr, "isatty", lambda answer=is_terminal: answer)
        with progress.reading() as show:
            show(250, 1000)
        assert ("25%" in capsys.readouterr().err) == is_terminal


def test_the_one_file_of_an_earlier_release_is_replaced(tmp_path):
    Transcript(tmp_path, "s").user("Go.").reply("one", 1)
    old = tmp_path / ".local/state/tower/index"
    old.parent.mkdir(parents=True)
    old.write_bytes(b"tower index 1 0\n")
    assert (tokens(tmp_path), old.is_dir()) == ({"s": 1}, True)
