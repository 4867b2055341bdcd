"""What the manual and --help say can be typed, is typed."""

import re
import shlex
import time
import tomllib
from urllib.parse import unquote

import pytest
from typer.testing import CliRunner

from tests.support import manual
from tests.support.hooks import hook, passes_in_silence
from tests.support.logs import Rollout
from tests.support.tmux import Pane
from tower import config
from tower.cli.parser.commands import app
from tower.cli.parser.examples import EXAMPLES
from tower.config import starter
from tower.config.schema import validate
from tower.plans import file
from tower.ui.theme import theme_files

THREAD = "4f2a91c0"
SCREENS = {(): "LIVE", ("demo",): "DEMO", ("replay",): "PAST SWARMS", ("replay", "night.tower"): "REPLAY"}
SCREENS["--read-only",] = "READ-ONLY"


def commands(page):
    lines = (line.removeprefix("uv run ") for block in manual.blocks("sh", page) for line in block.splitlines())
    typed = [tuple(shlex.split(line, comments=True)[1:]) for line in lines if re.match(r"tower\b", line)]
    return [words for words in typed if not {"host", "--host"}.intersection(words)]


@pytest.fixture
def swarm(home):
    Rollout(home.path, THREAD, time.time() - 5).start().spend("r", 100)
    home.tower("attach", "codex", "--yes")
    assert passes_in_silence(hook(home, THREAD))
    return home


def run(home, name, words):
    if words in SCREENS:
        pane = Pane(home, name, ["tower", *words])
        pane.shows(SCREENS[words])
        pane.press("q")
        pane.shows("exited 0")
    else:
        # Under a shell, which --install-completion looks for.
        assert home.run("bash", "-c", f"tower {shlex.join(words)} && true", input="y\n").stdout


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in manual.PAGES if commands(page)], ids=lambda page: page.name)
def test_the_commands_of_each_page_work_in_their_order(swarm, page):
    for number, words in enumerate(commands(page)):
        run(swarm, f"pane{number}", words)


@pytest.mark.slow
def test_the_examples_of_orders_are_accepted(swarm):
    for name in (
        "pause",
        "resume",
        "throttle",
        "rate",
        "serialize",
        "waves",
        "budget",
        "tools",
        "guard",
        "ls",
        "report",
    ):
        for words in EXAMPLES[name]:
            assert swarm.tower(*words.split(), input="y\n").stdout


@pytest.mark.parametrize("name", EXAMPLES)
def test_every_example_is_in_its_help(name):
    command = ["host", "add"] if name == "add" else name.split()
    result = CliRunner().invoke(app, [*command, "--help"], prog_name="tower")
    assert result.exit_code == 0
    assert all(f"  tower {words}\n" in result.stdout for words in EXAMPLES[name])


def test_the_installed_command_prints_its_help(home):
    assert "  tower demo\n" in home.tower("--help").stdout


@pytest.mark.parametrize("block", manual.blocks("toml"), ids=lambda block: block.split()[0])
def test_each_file_in_the_manual_loads(tmp_path, block):
    (path := tmp_path / "example.toml").write_text(block)
    if "[[task]]" in block:
        assert file.load(path).task
    elif "[colors]" in block:
        assert "example" in theme_files.find(tmp_path)[0]
    else:
        assert config.load(path) != config.Config()


def test_each_link_leads_somewhere_and_the_readme_lists_each_page():
    def anchors(page):
        titles = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}

    for page in manual.PAGES:
        assert page.name == "README.md" or f"(docs/{page.name})" in manual.PAGES[0].read_text()
        for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / (unquote(name) or page.name)
            assert target.exists(), (page.name, name)
            assert not anchor or anchor in anchors(target), (page.name, name, anchor)


def test_the_starter_file_holds_the_real_defaults_and_every_setting(tmp_path):
    uncommented = tomllib.loads(re.sub(r"^# (?=\w+ = )", "", starter.text(), flags=re.MULTILINE))
    found, default = validate(uncommented, "", tmp_path), config.Config()
    assert uncommented == starter.in_force({})
    assert {name for name, value in vars(found).items() if value != getattr(default, name)} == {"keys", "tools"}
    assert (found.keys["pause"], any(found.tools.values())) == (("p",), False)


def test_config_shows_the_users_settings_over_the_defaults_and_overwrites_nothing(home):
    path = home.write(".config/tower/config.toml", '[alerts]\nloop = 3\n[keys]\nkill = "X"\n')
    shown = tomllib.loads(home.tower("config").stdout)
    assert (shown["alerts"]["loop"], shown["alerts"]["silence"], shown["keys"]["kill"]) == (3, "10m", "X")
    refused = home.tower("config", "--init", check=False)
    assert (refused.returncode, "exists" in refused.stderr, "loop = 3" in path.read_text()) == (1, True, True)


def test_the_shell_completes_commands_and_options(home):
    script = home.run("bash", "-c", "tower --show-completion && true").stdout
    for typed, expected in (("tower thr", "throttle"), ("tower budget --tok", "--tokens")):
        asked = f"COMP_WORDS=({typed}); COMP_CWORD={typed.count(' ')}; _tower_completion tower; echo $COMPREPLY"
        assert home.run("bash", "-c", f"{script}\n{asked}").stdout.strip() == expected
