"""Tower installed as a user would, and run far from the checkout. `NEWEST_PYTHON` names a second Python to try."""

import os
import shutil
import sys
import time
from pathlib import Path

import pytest

from tests.support.home import TOWER, Home, missing
from tests.support.hooks import held, hook, passes_in_silence
from tests.support.logs import Rollout
from tests.support.manual import TOP
from tests.support.tmux import Pane

pytestmark = pytest.mark.install

# Only the installers get the contributor's own settings, for the sake of their package index and cache.
INSTALLERS = dict(os.environ)
OLDEST = str(Path(sys.executable).resolve())
NEWEST = os.environ.get("NEWEST_PYTHON", OLDEST)
UV = shutil.which("uv")


def installer(home, *command):
    places = {"UV_TOOL_DIR": str(home.path / "tools"), "UV_TOOL_BIN_DIR": str(home.path / "bin")}
    home.run(*command, env=INSTALLERS | places, timeout=900)


@pytest.fixture(scope="module")
def sources():
    """The files as they are now, whether or not they are committed."""
    if not UV:
        missing("uv is not installed")
    home = Home()
    try:
        for name in ("tower", "themes"):
            shutil.copytree(TOP / name, home.project / name, ignore=shutil.ignore_patterns("__pycache__"))
        for name in ("pyproject.toml", "README.md"):
            shutil.copy(TOP / name, home.project)
        for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "tower"]):
            home.git(*words)
        installer(home, UV, "build", "--python", OLDEST, "--out-dir", home.top / "dist")
        yield {"wheel": next(home.top.glob("dist/*.whl")), "git": f"git+file://{home.project}"}
    finally:
        home.close()


class Installed:
    def __init__(self, home):
        self.home, self.tower = home, home.path / "bin/tower"
        home.env["PATH"] = home.env["PATH"].replace(str(TOWER.parent), str(self.tower.parent))
        home.tower = lambda *words, **options: home.run(self.tower, *words, **options)

    def uv(self, source, python):
        installer(self.home, UV, "tool", "install", "--reinstall", "--python", python, source)

    def pip(self, source, python):
        installer(self.home, python, "-m", "venv", self.home.path)
        installer(self.home, self.tower.with_name("pip"), "install", "--quiet", "--no-compile", source)


@pytest.mark.parametrize(
    ("how", "source", "python"),
    [("uv", "wheel", NEWEST), ("uv", "git", OLDEST), ("pip", "wheel", OLDEST), ("pip", "git", NEWEST)],
    ids=["uv-wheel", "uv-git", "pip-wheel", "pip-git"],
)
def test_an_install_has_its_themes_hook_client_and_plugins(home, sources, how, source, python):
    getattr(Installed(home), how)(sources[source], python)
    assert home.run("swarm-tower", "--version").stdout == home.tower("--version").stdout != ""

    Rollout(home.path, "t", time.time() - 5).start()
    home.tower("attach", "codex", "claude", "opencode", "dsh", "--yes")
    hooks = {f"{path.parent.name}/{path.name}": path.read_text() for path in (home.state / "hooks").rglob("*.*")}
    assert {"hooks/hook_client.py", "dsh/link.mjs", "dsh/plugin.mjs", "opencode/plugin.mjs"} <= hooks.keys()
    assert str(TOP) not in "".join(hooks.values())
    call = held(home)
    assert home.tower("status").stdout == "tower: 1 paused\n"
    home.tower("resume", "t")
    assert passes_in_silence(call)

    pane = Pane(home, "demo", ["tower", "demo"])
    pane.shows("ASK", "reindex")
    pane.press("C-p")
    pane.shows("an action or a theme")
    pane.press("theme: ")
    for name in ("dark", "light", "high-contrast", "colorblind"):
        pane.shows(f"theme: {name}")


def test_hooks_hold_after_an_upgrade_even_if_only_they_can_start_the_daemon(home, sources):
    installed = Installed(home)
    installed.uv(sources["wheel"], OLDEST)
    Rollout(home.path, "t", time.time() - 5).start()
    home.tower("attach", "codex", "--yes")
    home.tower("pause", "t")
    settings, daemon = (home.path / ".codex/hooks.json").read_text(), home.daemon()

    installed.uv(sources["git"], NEWEST)
    daemon.kill()
    call = hook(home)
    home.until_state("t", "paused")
    assert call.poll() is None
    home.tower("resume", "t")
    assert passes_in_silence(call)
    assert (home.path / ".codex/hooks.json").read_text() == settings
