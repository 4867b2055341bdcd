"""`ls --at`, `export`, `ls --from` and `report`, on swarms that no daemon watched."""

import asyncio
import json
import shutil
from datetime import UTC, datetime

import pytest
import zstandard

from tests.runtimes.test_captures import each_capture
from tests.support.logs import Rollout, Transcript, observe
from tests.support.paths import FORMATS
from tests.support.recorded import timeline_of
from tests.support.scene import in_waves, night
from tower.archive import Archive
from tower.config import Config
from tower.core.replay.postmortem import build_postmortem
from tower.core.replay.redaction import redact
from tower.core.replay.summaries import summarize
from tower.store import exports

MORNING = datetime(2026, 3, 1, 9, tzinfo=UTC).timestamp()


def facts(view):
    rows = {row.id: (row.parent, row.state, row.tokens, row.cost, row.files) for row in view.rows.values()}
    return rows, {(conflict.path, conflict.kind, frozenset(conflict.threads)) for conflict in view.overview.conflicts}


@each_capture
def test_a_replay_of_real_logs_ends_as_they_do_and_so_does_its_export(capture, tmp_path):
    shutil.copytree(capture / "home", tmp_path, dirs_exist_ok=True)
    archive = Archive({"HOME": str(tmp_path)}, Config())
    view = observe(tmp_path).view(True)

    async def recordings():
        return [(swarm, await archive.recording(swarm.id)) for swarm in summarize(view, view.rows)]

    rows, conflicts = {}, set()
    for swarm, events in asyncio.run(recordings()):
        (tmp_path / "copy").write_bytes(exports.dumps(redact(events)))
        timeline, copy = timeline_of(events), timeline_of(exports.load(tmp_path / "copy"))
        found = facts(timeline.view(timeline.last))
        assert facts(copy.view(copy.last)) == found
        assert (swarm.threads, swarm.figures.tokens) == (len(found[0]), build_postmortem(timeline).tokens)
        rows, conflicts = rows | found[0], conflicts | found[1]
    assert (rows, conflicts) == facts(view)


def test_at_includes_the_events_of_that_very_time(home):
    Rollout(home.path, "root", MORNING).start().spend("1", 1000).spend("2", 200).finish()

    def at(time, *flags):
        return [(thread["state"], thread["tokens"]["input"]) for thread in home.ls("--at", time, *flags)["threads"]]

    assert at("2026-03-01T09:00:00Z") == []
    assert at("2026-03-01T09:00:04.499Z") == [("running", 0)]
    assert at("2026-03-01T09:00:04.500Z") == at("2026-03-01T10:00:05+01:00") == [("running", 1000)]
    assert at("2026-03-01T09:30:00Z") == at("2026-03-02", "--all") == [("done", 1200)]
    assert at("2026-03-03") == []
    home.env["TZ"] = "EET-2"
    assert at("2026-03-01 11:00:05") == [("running", 1000)]


def test_an_export_holds_no_text_unless_asked(home):
    log = Transcript(home.path, "root").user("SECRET prompt")
    log.call("1", "Bash", command="echo SECRET").result("1", "SECRET output")
    log.call("2", "Write", file_path="/shop/a.py", content="SECRET content").result("2")
    log.call("3", "Agent", description="SECRET is what the child should look for", prompt="SECRET task").result("3")
    log.reply("4", 10, blocks=[{"type": "text", "text": "SECRET answer"}])
    before = home.ls("--all")["threads"]
    for flags in ([], ["--with-text"]):
        home.tower("export", "root", "-o", "copy.tower", *flags)
        lines = zstandard.decompress((home.project / "copy.tower").read_bytes().partition(b"\n")[2])
        assert (b"SECRET" in lines) == bool(flags)
    assert home.ls("--from", "copy.tower")["threads"] == before
    shutil.rmtree(home.path / ".claude")
    assert home.ls("--from", "copy.tower")["threads"] == before


def test_a_post_mortem_says_where_tokens_and_time_went(home):
    (home.project / "night.tower").write_bytes(exports.dumps(night().recording()))
    report = json.loads(home.tower("report", "night.tower", "--json").stdout)
    assert (report["tokens"], report["startup"]["tokens"], report["peak_concurrency"]) == (1_659_000, 660_000, 3)
    assert [(model["model"], model["share"]) for model in report["models"]] == [("gpt-5.5", 1)]
    subtrees = {subtree["id"]: subtree for subtree in report["subtrees"]}
    assert (subtrees["migrate"]["threads"], subtrees["child0"]["tokens"]) == (10, 142_000)
    assert report["verdicts"]["overwritten"] == 1
    assert "overwrite  src/routes.py  route-1, route-2" in home.tower("report", "night.tower").stdout
    assert "| 1.66M | 100% |" in home.tower("report", "night.tower", "--markdown").stdout


def test_a_post_mortem_counts_a_loop_once_and_the_time_in_a_queue():
    (loop,) = build_postmortem(in_waves().timeline()).loops
    assert (loop.thread, loop.tokens) == ("lockfile", 13 * 7000)
    held = build_postmortem(night().timeline()).held
    assert (int(held["child4"]), "child0" in held) == (72 + 40, False)


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda data: data.replace(b"recording 1", b"recording 99"), "newer tower"),
        (lambda data: data[: len(data) // 2], "damaged"),
        (lambda data: data[:200] + bytes([data[200] ^ 1]) + data[201:], "damaged"),
        (lambda data: b"tower-recording 1\n" + zstandard.compress(b'{"type": "Other"}\n'), "damaged"),
        (lambda data: b"", "not a recording"),
    ],
    ids=["newer", "cut", "flipped", "foreign", "empty"],
)
def test_a_file_that_cannot_be_read_is_named_and_left_alone(home, spoil, words):
    path = home.write("bad.tower", data := spoil((FORMATS / "export-1.tower").read_bytes()))
    for command in (["ls", "--from"], ["replay"]):
        failed = home.tower(*command, path, check=False)
        (line,) = failed.stderr.splitlines()
        assert (failed.returncode, words in line, str(path) in line, path.read_bytes()) == (1, True, True, data)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("ls --at yesterday", "'yesterday' is not a time"),
        ("report nothing", "no swarm matches 'nothing'"),
        ("report all", "not one swarm"),
        ("replay gone.tower", "cannot read gone.tower"),
        ("export root -o .", "cannot write ."),
    ],
)
def test_a_mistake_is_named(home, arguments, words):
    Rollout(home.path, "root").start().finish()
    failed = home.tower(*arguments.split(), check=False)
    assert (failed.returncode, words in failed.stderr, len(failed.stderr.splitlines())) == (1, True, 1)


@pytest.mark.parametrize("version", range(1, exports.VERSION + 1))
def test_each_released_format_opens_whole(version):
    found = build_postmortem(timeline_of(exports.load(FORMATS / f"export-{version}.tower")))
    assert (len(found.view.rows), found.tokens, int(found.held["child4"])) == (10, 1_659_000, 112)
    assert {mark.kind for mark in found.timeline.marks} == {"order", "conflict", "failure", "rate_limit"}
