"""Tower is installed as a user would, and run outside the checkout. `NEWEST_PYTHON` names a second Python to try."""

import time

import pytest

from tests.support.home import Home, missing
from tests.support.hooks import held, hook, passes_in_silence
from tests.support.installs import NEWEST, OLDEST, UV, Installed, build_current_wheel
from tests.support.logs import Rollout
from tests.support.manual import TOP, blocks
from tests.support.tmux import Pane

pytestmark = pytest.mark.install


@pytest.fixture(scope="module")
def sources():
    """Returns the working tree as a wheel and as a git repository."""
    if not UV:
        missing("uv is not installed")
    home = Home()
    try:
        wheel = build_current_wheel(home)
        for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "tower"]):
            home.git(*words)
        yield {"wheel": wheel, "git": f"git+file://{home.project}"}
    finally:
        home.close()


@pytest.mark.parametrize(
    ("how", "source", "python"),
    [("uv", "wheel", NEWEST), ("uv", "git", OLDEST), ("pip", "wheel", OLDEST), ("pip", "git", NEWEST)],
    ids=["uv-wheel", "uv-git", "pip-wheel", "pip-git"],
)
def test_an_install_has_its_themes_hook_client_plugins_and_sdk(home, sources, how, source, python):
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

    installed_python = (home.path / "bin/tower").resolve().with_name("python")
    home.run(installed_python, "-c", blocks("python", TOP / "docs/sdk.md")[0])
    assert [thread["state"] for thread in home.ls()["threads"] if thread["runtime"] == "sdk"] == ["done"] * 3
    home.run(installed_python, "-c", "import importlib.resources as r; (r.files('tower') / 'py.typed').read_text()")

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
