"""These tests check two conventions of the source that ruff cannot."""

import ast
from collections import defaultdict
from pathlib import Path

import pytest

SOURCE = Path(__file__).parents[1] / "tower"


@pytest.fixture(scope="module")
def classes():
    """Returns each class definition in the package, private and nested ones too, with the path of its file."""
    found = []
    for path in sorted(SOURCE.rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.ClassDef):
                found.append((path.relative_to(SOURCE), node))
    assert found
    return found


def test_every_class_has_a_docstring(classes):
    assert [f"{path}: {node.name}" for path, node in classes if not ast.get_docstring(node)] == []


def test_no_two_public_classes_share_a_name(classes):
    paths_by_name = defaultdict(list)
    for path, node in classes:
        # A runtime's records take the names that its own log format gives them.
        is_log_record = path.match("runtimes/*/records.py") and path.parent.name != "common"
        # Programs spell the SDK's classes as `sdk.Thread`, and nothing else in tower uses them.
        is_in_sdk = path.parts[0] == "sdk"
        if not (node.name.startswith("_") or is_log_record or is_in_sdk):
            paths_by_name[node.name].append(str(path))

    assert {name: paths for name, paths in paths_by_name.items() if len(paths) > 1} == {}
