"""OPENCODE_CONFIG_DIR selects the folder that is attached."""

import json

import pytest

from tests.actions.test_profiles import change, status
from tower.daemon.spawn import clean_environment
from tower.paths import Paths
from tower.runtimes.opencode import OpenCode

FIRST_RELEASE_STUB = """\
// Written by `tower attach`; `tower detach` removes it.
const tower = await import("%s").catch(() => null)
export default tower?.default ?? { id: "tower", server: async () => ({}), setup: async () => {} }
"""


@pytest.fixture
def moved(home):
    return home.env | {"OPENCODE_CONFIG_DIR": str(home.path / "moved")}


def stubs(home):
    return sorted(str(path.parent.parent.relative_to(home.path)) for path in home.path.rglob("tower.js"))


def attach_as_the_first_release(home):
    """That release wrote to the usual folder, whatever the variable said."""
    change(home.env, "opencode", attach=True)
    plugin = home.state / "hooks/opencode/plugin.mjs"
    home.write(".config/opencode/plugins/tower.js", FIRST_RELEASE_STUB % plugin.as_uri())
    record = Paths(home.env).memo("opencode")
    (profile,) = json.loads(record.read_text())["profiles"].values()
    record.write_text(json.dumps({"version": 1, "memo": profile["memo"]}))


def test_a_moved_folder_is_attached_and_detached_on_its_own(home, moved):
    change(home.env, "opencode", attach=True)
    change(moved, "opencode", attach=True)
    assert stubs(home) == [".config/opencode", "moved"]
    for _ in range(2):
        change(moved, "opencode", attach=False)
    assert (stubs(home), status(home.env, "opencode").attached) == ([".config/opencode"], True)


def test_the_daemon_gets_the_folder_as_an_absolute_path(home, monkeypatch):
    monkeypatch.chdir(home.project)
    inherited = clean_environment(home.env | {"OPENCODE_CONFIG_DIR": "settings"})
    assert inherited["OPENCODE_CONFIG_DIR"] == str(home.project / "settings")


@pytest.mark.parametrize("is_moved", [False, True])
def test_what_the_first_release_attached_stays_attached_and_detaches_without_a_trace(home, moved, is_moved):
    environ = moved if is_moved else home.env
    attach_as_the_first_release(home)
    assert status(environ, "opencode").attached
    assert any("tower attach opencode" in cure for cure in OpenCode(environ).obstacles(home.project)) == is_moved

    assert change(environ, "opencode", attach=False) == "OpenCode: detached"

    assert {path.name for path in home.path.iterdir()} == {"shop", ".local"}
    assert not Paths(home.env).launcher("opencode").exists()


def test_an_attach_after_the_upgrade_reaches_the_moved_folder(home, moved):
    attach_as_the_first_release(home)
    assert change(home.env, "opencode", attach=True) == "OpenCode: already attached"
    change(moved, "opencode", attach=True)
    assert (stubs(home), list(OpenCode(moved).obstacles(home.project))) == ([".config/opencode", "moved"], [])

    assert "orders still hold in" in change(moved, "opencode", attach=False)
    change(home.env, "opencode", attach=False)
    assert {path.name for path in home.path.iterdir()} == {"shop", ".local"}


def test_each_version_takes_its_limits_from_the_folders_that_it_reads(home, moved):
    depths = {"subagent_depth": 2, "experimental": {"subagent_depth": 2}}
    home.write(".config/opencode/opencode.json", json.dumps(depths))
    assert [str(limit.value) for limit in OpenCode(moved).limits(home.project)] == ["2", "1"]
    home.write("moved/opencode.json", json.dumps(depths).replace("2", "3"))
    assert [str(limit.value) for limit in OpenCode(moved).limits(home.project)] == ["3", "3"]


def test_a_variable_that_switches_plugins_off_is_named(home):
    (obstacle,) = OpenCode(home.env | {"OPENCODE_PURE": "1"}).obstacles(home.project)
    assert "OPENCODE_PURE" in obstacle
