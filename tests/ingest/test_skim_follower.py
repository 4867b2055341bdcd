"""A skim, the index and a second reading give the same threads as a plain reading."""

import asyncio
import json
import random
import shutil
import time

import pytest
from msgspec.structs import replace

from tests.benchmarks import runaway
from tests.runtimes.test_captures import CAPTURES, rewrite
from tests.support.home import until
from tests.support.logs import Rollout, observe, refresh, usage
from tests.support.seeds import seeds
from tower.config import Config
from tower.host.change_signal import ChangeSignal
from tower.host.driver import ModelDriver
from tower.host.monitor import Monitor
from tower.host.troubles import Troubles
from tower.ingest import log_indexer, price_list, skim_follower, tail
from tower.ingest.index import Index
from tower.ingest.read_queue import Priority
from tower.runtimes.codex import Codex

FORMS = {
    "as-written": lambda lines: b"\n".join(lines) + b"\n",
    "bom-crlf-blanks": lambda lines: b"\xef\xbb\xbf" + b"\r\n\r\n".join(lines),
    "each-line-twice": lambda lines: b"".join(line + b"\n" + line + b"\n" for line in lines),
    "other-key-order": lambda lines: "".join(json.dumps(json.loads(x), sort_keys=True) + "\n" for x in lines).encode(),
    "run-together": lambda lines: lines[0] + b"\n" + b"".join(x + b"\n" * (n % 2) for n, x in enumerate(lines[1:])),
    "torn": lambda lines: b"".join((x[:-9] if n % 7 == 6 else x) + b"\n" for n, x in enumerate(lines)),
}


def facts(monitor):
    view, threads = monitor.view(True), monitor.tree.threads.values()
    rows = {
        name: replace(row, cost=row.cost and round(row.cost, 9), burn=sum(row.burn)) for name, row in view.rows.items()
    }
    own = {t.id: (t.startup and t.startup.tokens, t.replies, t.lives, t.check, t.edited_at, t.task) for t in threads}
    return rows, own, view.overview.conflicts, view.overview.alerts, view.overview.subscriptions


def assert_alike(folder, monkeypatch):
    plain = facts(observe(folder))
    with monkeypatch.context() as patched:
        patched.setattr(skim_follower, "SKIM_THRESHOLD_BYTES", 0)
        assert facts(observe(folder)) == plain
        patched.setattr(Codex, "skimmer", None)
        patched.setattr(Codex, "identify", None)
        assert facts(observe(folder)) == plain, "from the index"


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("capture", [path for path in CAPTURES if "codex" in path.name], ids=lambda path: path.name)
def test_on_real_logs(capture, form, tmp_path, monkeypatch):
    assert_alike(rewrite(capture, tmp_path, FORMS[form]), monkeypatch)


def random_log(folder, name, parent, rng, age=None):
    log = Rollout(folder, name, time.time() - (age or rng.choice([290, 9000])), parent_thread_id=parent)
    total = 0
    for turn in range(rng.randint(1, 3)):
        log.start(f"{turn}").line("turn_context", model=rng.choice(["gpt-5.5", "unlisted"]))
        has_records = rng.random() < 0.8
        for step in range(rng.randint(0, 12)):
            call, tokens = f"{turn}-{step}", rng.choice([5, 40_000, 41_000, 300_000])
            log.line("response_item", type="function_call", call_id=call, name="shell", arguments="{}")
            if rng.random() < 0.2:
                log.event("thread_settings_applied", thread_settings={"service_tier": rng.choice([None, "flex", "x"])})
                log.event("thread_name_updated", thread_name=call)
            if rng.random() < 0.2:
                hosted = rng.choice(["web_search_call", "web_search_call", "image_generation_call"])
                log.line("response_item", type=hosted, action={"type": rng.choice(["search", "open_page"])})
            if has_records:
                log.line("token_usage_record", response_id=rng.choice([call, call, "again"]), usage=usage(tokens))
            script = rng.choice(["rg x", "rg x > out", "cat a.py", "pytest", "rm a.py"])
            command = {"type": "CommandExecution", "command": ["bash", "-lc", script], "exit_code": rng.randint(0, 1)}
            change = {"type": "update", "unified_diff": f"-v{rng.randint(0, 3)}\n+v{rng.randint(0, 3)}"}
            log.event("item_completed", item=rng.choice([command, {"type": "FileChange", "changes": {"a.py": change}}]))
            log.line("response_item", type="function_call_output", call_id=call, output="")
            log.count(total := total + rng.choice([0, tokens]), tokens)
            log.raw(rng.choice([b""] * 9 + [b"\0" * 99, b"junk\n", b'{"type":"of_the_future"}\n']))
        if rng.random() < 0.7:
            log.finish()


@pytest.mark.parametrize("seed", seeds(12))
def test_on_random_logs_in_random_chunks(seed, tmp_path, monkeypatch):
    rng = random.Random(seed)
    for name in "abc":
        random_log(tmp_path, name, None if name == "a" else "a", rng)
    monkeypatch.setattr(tail, "CHUNK_BYTES", rng.choice([61, 900, 1 << 20]))
    monkeypatch.setattr(log_indexer, "FLUSH_INTERVAL_BYTES", rng.choice([500, 1 << 24]))
    assert_alike(tmp_path, monkeypatch)


@pytest.fixture
def small(tmp_path, monkeypatch):
    monkeypatch.setattr(skim_follower, "SKIM_THRESHOLD_BYTES", 0)
    return runaway.write(tmp_path, children=2, steps=12)


def test_logs_that_the_index_has_are_taken_without_the_price_list(small, tmp_path, monkeypatch):
    expected = facts(observe(tmp_path))
    monkeypatch.setattr(price_list, "load", None)
    assert facts(observe(tmp_path)) == expected


def tokens(monitor):
    return sum(row.tokens.total for row in monitor.view(True).rows.values())


def preloaded_reading(folder, meanwhile=lambda: None):
    changed = ChangeSignal()
    monitor = Monitor({"HOME": str(folder)}, Config(), ModelDriver(changed), Troubles(changed))
    with monitor.logs.index.preloading():
        meanwhile()
        refresh(monitor, find_running=True)
    return monitor


def test_preloaded_entries_need_no_query_and_no_log(small, tmp_path, monkeypatch):
    expected = facts(observe(tmp_path))
    for owner, name in ((Index, "header"), (Index, "part"), (Codex, "skimmer"), (Codex, "identify")):
        monkeypatch.setattr(owner, name, None)
    assert facts(preloaded_reading(tmp_path)) == expected


def test_a_log_that_grows_after_its_entry_was_preloaded_is_counted_whole(small, tmp_path):
    observe(tmp_path)
    spent, lines = runaway.step(time.time(), small.root, 99, random.Random(1))

    def grow():
        with runaway.path_of(tmp_path, small.root).open("a") as log:
            log.writelines(lines)

    assert tokens(preloaded_reading(tmp_path, grow)) == small.tokens + spent


@pytest.mark.parametrize("is_recorded", [False, True])
def test_a_skimmed_log_that_goes_on_is_counted_once_and_has_its_calls(tmp_path, small, is_recorded):
    monitor = observe(tmp_path)
    assert (tokens(monitor), monitor.tree.threads[small.root].calls) == (small.tokens, {})
    if is_recorded:
        monitor.logs.log_set.reread([small.root], Priority.RECORDING)
        asyncio.run(monitor.logs.read(Priority.RECORDING))
    spent, lines = runaway.step(time.time(), small.root, 99, random.Random(1))
    with runaway.path_of(tmp_path, small.root).open("a") as log:
        log.writelines([*runaway.step(time.time(), small.root, 3, random.Random(1))[1], *lines])
    refresh(monitor)
    assert (tokens(monitor), len(monitor.tree.threads[small.root].calls)) == (small.tokens + spent, 13)


def test_a_skimmed_log_that_is_replaced_is_read_anew(tmp_path, small):
    monitor = observe(tmp_path)
    before = monitor.tree.threads[small.root].tokens.total
    runaway.path_of(tmp_path, small.root).unlink()
    Rollout(tmp_path, small.root).start().spend("1", 7).line("compacted", message="x" * 200_000)
    refresh(monitor)
    assert tokens(monitor) == small.tokens - before + 7


def test_a_large_swarm_is_listed_by_workers_and_still_recorded_in_full(home):
    truth = runaway.write(home.path, children=60)
    assert truth.log_bytes > skim_follower.SKIM_THRESHOLD_BYTES
    first = home.ls("--all")
    assert sum(sum(thread["tokens"].values()) for thread in first["threads"]) == truth.tokens
    assert ([file.stat().st_mode & 0o777 for file in (home.state / "index").iterdir()], home.processes()) == (
        [0o600],
        [],
    )
    home.daemon()
    assert home.ls("--all")["threads"] == first["threads"]

    def recorded():
        elsewhere = home.env | {"CODEX_HOME": str(home.top / "nothing")}
        threads = json.loads(home.tower("ls", "--all", "--json", env=elsewhere).stdout)["threads"]
        return sum(sum(thread["tokens"].values()) for thread in threads)

    until(lambda: recorded() == truth.tokens, "the recording")
    home.tower("daemon", "stop")
    shutil.rmtree(home.path / ".codex")
    assert recorded() == truth.tokens
