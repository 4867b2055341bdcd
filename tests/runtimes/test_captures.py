"""Logs of the real runtimes, against the answers of the server that scripted them."""

import json
import random
import shutil
import sqlite3
from contextlib import closing

import msgspec
import pytest

from tests.support.logs import observe
from tests.support.paths import CAPTURE_FOLDER
from tests.support.seeds import seeds
from tower.ingest import frame_tail, tail
from tower.runtimes.common.records import lines
from tower.runtimes.opencode.connection import tables

CAPTURES = sorted(path.parent for path in CAPTURE_FOLDER.glob("*/expected.json"))
each_capture = pytest.mark.parametrize("capture", CAPTURES, ids=lambda path: path.name)


def facts(folder):
    view = observe(folder).view(True)
    return {
        row.id: (row.parent, row.state, row.tokens, row.files) for row in view.rows.values()
    }, view.overview.conflicts


def rewrite(capture, folder, change):
    """Compressed logs become plain ones, and each JSON value in a database is treated as a file of one line."""
    shutil.copytree(capture / "home", folder, dirs_exist_ok=True)
    for path in folder.rglob("*.zstd"):
        path.with_suffix("").write_bytes(b"".join(lines(path)))
        path.unlink()
    for path in folder.rglob("*.jsonl"):
        path.write_bytes(change(path.read_bytes().splitlines()))
    for path in folder.rglob("*.db"):
        with closing(sqlite3.connect(path, isolation_level=None)) as database:
            database.create_function("change", 1, lambda data: change([data.encode()]).splitlines()[0].decode())
            for table in {"message", "part", "session_message"} & tables(database):
                database.execute(f"UPDATE {table} SET data = change(data)")
    return folder


@each_capture
def test_threads_and_conflicts_are_as_the_server_saw_them(capture):
    expected, files = json.loads((capture / "expected.json").read_text()), set(capture.rglob("*"))
    view = observe(capture / "home").view(True)

    assert set(capture.rglob("*")) == files
    assert view.rows.keys() == {thread["id"] for thread in expected["threads"]}
    for thread in expected["threads"]:
        row = view.rows[thread["id"]]
        assert (row.parent, row.state, row.skipped_lines) == (thread["parent"], thread["state"], 0)
        for name, count in msgspec.structs.asdict(row.tokens).items():
            assert thread["tokens"][name] <= count <= thread.get("tokens_served", thread["tokens"])[name]
        assert {file.path for file in row.files if not file.inferred} == set(thread["files_written"])
        assert {file.path for file in row.files if file.inferred} == set(thread.get("files_inferred", ()))

    conflicts = {conflict.path: conflict for conflict in view.overview.conflicts}
    optional = {conflict["path"] for conflict in expected["conflicts"] if conflict.get("optional")}
    assert conflicts.keys() | optional == {conflict["path"] for conflict in expected["conflicts"]}
    for conflict in expected["conflicts"]:
        if found := conflicts.get(conflict["path"]):
            assert set(found.threads) == {*conflict["threads"], *conflict.get("threads_inferred", ())}
            assert conflict["kind"] in (None, found.kind)


@each_capture
@pytest.mark.parametrize(
    "change",
    [
        pytest.param(lambda lines: b"\xef\xbb\xbf" + b"\r\n\r\n".join(lines), id="bom-crlf-blanks-no-end"),
        pytest.param(lambda lines: b"".join(line + b"\n" + line + b"\n" for line in lines), id="each-line-twice"),
        pytest.param(
            lambda lines: "".join(json.dumps(json.loads(line), sort_keys=True) + "\n" for line in lines).encode(),
            id="other-key-order",
        ),
    ],
)
def test_the_form_of_the_lines_changes_nothing(capture, change, tmp_path):
    assert facts(rewrite(capture, tmp_path, change)) == facts(capture / "home")


@each_capture
def test_any_chunking_gives_the_same(capture, monkeypatch):
    whole = facts(capture / "home")
    monkeypatch.setattr(tail, "CHUNK_BYTES", 97)
    monkeypatch.setattr(frame_tail, "_FEED_BYTES", 31)
    assert facts(capture / "home") == whole


@each_capture
def test_mutated_records_never_raise(capture, tmp_path, caplog):
    caplog.set_level("DEBUG", "tower")
    rng = random.Random(capture.name)

    def mutate(value):
        if rng.random() < 0.04:
            return rng.choice([None, [], {}, "", "\0", "\ud83d", -1, 1e400, 10**30, True, [[None]], {"type": []}])
        if isinstance(value, dict):
            return {key: mutate(inner) for key, inner in value.items()}
        return [mutate(inner) for inner in value] if isinstance(value, list) else value

    def change(lines):
        return "".join(json.dumps(mutate(json.loads(line))) + "\n" for line in lines).encode()

    views = [observe(rewrite(capture, tmp_path / str(attempt), change)).view(True) for attempt in seeds(2)]
    assert sum(row.skipped_lines for view in views for row in view.rows.values()) > 0
    assert msgspec.json.encode(views)
    assert caplog.text == ""
