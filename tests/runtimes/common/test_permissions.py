import pytest

from tower.core.answers import picked_options
from tower.core.events import Prompt
from tower.runtimes.claude import tools as claude
from tower.runtimes.codex import tools as codex
from tower.runtimes.common import permissions

PATCH = "*** Begin Patch\n*** Add File: a.py\n+new\n*** End Patch"


def test_a_write_over_a_file_shows_what_would_be_lost(tmp_path):
    (tmp_path / "a.py").write_text("kept\nlost\n")
    call = claude.describe("Write", {"file_path": "a.py", "content": "kept\nnew\n"})
    shown = permissions.describe(call, str(tmp_path))
    assert (shown.is_diff, shown.text.splitlines()[-3:]) == (True, [" kept", "-lost", "+new"])


def test_a_plain_patch_is_shown_as_a_diff():
    shown = permissions.describe(codex.describe("apply_patch", {"command": PATCH}), "/shop")
    assert (shown.is_diff, shown.text.splitlines()[-1]) == (True, "+new")


@pytest.mark.parametrize(
    ("tool", "text"),
    [
        ("Bash", f"apply_patch <<EOF\n{PATCH}\nEOF\nrm -r /srv"),
        ("apply_patch", PATCH.replace("+new", "+*** End Patch\n*** Delete File: b.py")),
    ],
)
def test_a_patch_that_a_diff_would_cut_short_is_shown_as_it_was_typed(tool, text):
    assert permissions.describe(codex.describe(tool, {"command": text}), "/shop").text == text


def test_any_other_tool_is_shown_with_all_its_arguments():
    shown = permissions.describe(claude.describe("mcp__db__query", {"sql": "DROP TABLE a", "wait": True}), "/shop")
    assert (shown.heading, shown.text) == ("Call mcp__db__query", '{\n  "sql": "DROP TABLE a",\n  "wait": true\n}')


def test_a_command_keeps_its_identity_when_reworded_but_not_when_it_leaves_the_sandbox():
    def identity(**more):
        return permissions.identity(claude.describe("Bash", {"command": "make", **more}))

    assert identity(description="Build") == identity(description="Compile") != identity(dangerouslyDisableSandbox=True)


@pytest.mark.parametrize(
    ("answer", "picked"),
    [("Red", ["Red"]), ("Salt, fine, Red", ["Red", "Salt, fine"]), ("Red, or else green", []), ("green", [])],
)
def test_an_answer_names_options_only_if_it_holds_nothing_else(answer, picked):
    assert picked_options(Prompt("Which?", ("Red", "Salt, fine"), True, multiple=True), answer) == picked
