"""`tower --help` and docs/commands.md list the commands that exist, and the manual uses only real options."""

import re
import shlex

import typer.main
from typer.testing import CliRunner

from tests.support import manual
from tower.cli.parser.commands import app
from tower.cli.parser.sections import SECTIONS

TOWER = typer.main.get_command(app)
REFERENCE = (manual.TOP / "docs/commands.md").read_text()


def test_the_help_lists_each_command_once_with_a_whole_summary():
    printed = CliRunner().invoke(app, ["--help"]).stdout.partition("Examples:")[0]
    visible = [name for name, command in TOWER.commands.items() if not command.hidden]
    assert sorted(re.findall(r"^  ([a-z]+)  ", printed, re.MULTILINE)) == sorted(visible)
    assert "...\n" not in printed.partition("Options:")[2]


def test_the_reference_has_the_same_sections_as_the_help():
    parts = re.findall(r"^## ([^\n]*)(.*?)(?=^## |\Z)", REFERENCE, re.MULTILINE | re.DOTALL)
    listed = {heading: set(re.findall(r"^\| `tower (\w+)", text, re.MULTILINE)) for heading, text in parts}
    assert listed == {heading: set(names) for heading, names in SECTIONS.items()}


def test_each_example_that_is_not_run_still_parses():
    lines = [line for block in manual.blocks("console") for line in block.splitlines() if line.startswith("$ tower ")]
    assert lines
    for line in lines:
        _, _, name, *arguments = shlex.split(line.partition(" | ")[0], comments=True)
        if "--help" not in arguments:
            TOWER.commands[name].make_context(name, arguments)
