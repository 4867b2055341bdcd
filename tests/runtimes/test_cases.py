"""Logs in the shapes that public bug reports describe, against their right values."""

import json
import shutil

import pytest

from tests.support.logs import look, rows
from tests.support.paths import CASE_FOLDER
from tower.core.events import Tokens
from tower.link import documents

CASES = sorted(path.parent for path in CASE_FOLDER.glob("*/expected.json"))


def check_thread(found, expected):
    for field in ("parent", "state", "skipped_lines"):
        assert found[field] == expected.get(field, found[field])
    assert expected.get("label_has", "") in found["label"]
    if "cost_usd" in expected:
        assert found["cost_usd"] == pytest.approx(expected["cost_usd"], rel=0.11)
    if "tokens" in expected:
        assert found["tokens"] == Tokens(**expected["tokens"])
    if "files_written" in expected:
        assert sorted(found["files_written"]) == sorted(expected["files_written"])


@pytest.mark.parametrize("case", CASES, ids=lambda path: path.name)
def test_a_case_gives_its_right_values_when_read_plainly_and_through_the_index(case, tmp_path):
    expected = json.loads((case / "expected.json").read_text())
    home = shutil.copytree(case / "home", tmp_path / "home")
    for name, target in expected.get("links", {}).items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).symlink_to(target)

    for read in (rows(home), look(home).rows, look(home).rows):
        found = {row.id: documents.of_thread(row) for row in read.values()}

        if "thread_count" in expected:
            assert len(found) == expected["thread_count"]
        if total := expected.get("total_tokens"):
            least, most = total if isinstance(total, list) else (total, total)
            assert least <= sum(thread["tokens"].total for thread in found.values()) <= most
        if "threads" in expected:
            assert found.keys() == {thread["id"] for thread in expected["threads"]}
            for thread in expected["threads"]:
                check_thread(found[thread["id"]], thread)
