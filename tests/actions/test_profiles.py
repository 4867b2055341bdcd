"""Several profiles of one runtime share a launcher. Each must be attached and detached on its own."""

import asyncio
import json
import shutil
import subprocess

import pytest

from tests.support.hooks import held, hook, passes_in_silence
from tower.actions.attach import Attachments, is_profile_attached
from tower.paths import Paths
from tower.runtimes import registry

SELECTORS = {"codex": "CODEX_HOME", "claude": "CLAUDE_CONFIG_DIR", "dsh": "DSH_HOME", "opencode": "XDG_CONFIG_HOME"}
every_runtime = pytest.mark.parametrize("name", SELECTORS)


def profile(home, name, folder="work"):
    return home.env | {SELECTORS[name]: str(home.top / folder)}


def change(environ, name, attach):
    attachments = Attachments(Paths(environ), registry.load(environ))
    (change,) = attachments.prepare([name], attach)
    return asyncio.run(attachments.carry_out(change))


def status(environ, name):
    runtime = registry.load(environ)[name]
    (found,) = Attachments(Paths(environ), {name: runtime}).hook_statuses(None)
    return found


def works(environ, name):
    return is_profile_attached(registry.load(environ)[name])


def forget_the_profiles(home, name):
    """Leaves the record as the first release wrote it: with one memo, and no list of profiles."""
    path = Paths(home.env).memo(name)
    memos = [entry["memo"] for entry in json.loads(path.read_text())["profiles"].values()]
    path.write_text(json.dumps({"version": 1, "memo": {key: memo[key] for memo in memos for key in memo}}))


def reaches_the_client(home, environ, name):
    """Runs the installed hook command with a stand-in for the hook client."""
    runtime = registry.load(environ)[name]
    runtime.paths.hook_client.write_text("def main(*arguments): print('called')")
    return home.run("sh", "-c", runtime.hook_command, env=environ).stdout == "called\n"


@every_runtime
@pytest.mark.parametrize("default_first", [True, False])
def test_a_runtime_is_attached_until_its_last_profile_is_detached(home, name, default_first):
    first, last = (home.env, profile(home, name)) if default_first else (profile(home, name), home.env)
    change(last, name, attach=True)
    changed_at = status(last, name).changed_at
    change(first, name, attach=True)

    assert "orders still hold in" in change(first, name, attach=False)

    assert (works(first, name), works(last, name)) == (False, True)
    assert status(first, name).attached
    assert (status(last, name).attached, status(last, name).changed_at) == (True, changed_at)
    change(last, name, attach=False)
    assert not status(first, name).attached
    assert not Paths(home.env).launcher(name).exists()
    assert not (home.top / "work").exists()


@every_runtime
@pytest.mark.parametrize("other", ["default", "in use"])
def test_a_profile_that_the_first_release_attached_is_found(home, name, other):
    kept = home.env if other == "default" else profile(home, name, "elsewhere")
    for environ in (kept, profile(home, name)):
        change(environ, name, attach=True)
    forget_the_profiles(home, name)
    changed_at = status(kept, name).changed_at
    if other == "in use":
        home.start("sleep", "300", env=kept)

    change(profile(home, name), name, attach=False)

    assert (works(kept, name), status(home.env, name).attached) == (True, True)
    assert status(kept, name).changed_at == changed_at


@pytest.mark.parametrize("name", ["codex", "claude"])
def test_an_unlisted_profile_that_nothing_reveals_keeps_its_hooks(home, name):
    idle = profile(home, name)
    for environ in (home.env, idle):
        change(environ, name, attach=True)
    forget_the_profiles(home, name)

    change(home.env, name, attach=False)

    assert (reaches_the_client(home, home.env, name), reaches_the_client(home, idle, name)) == (False, True)
    change(home.env, name, attach=True)
    assert reaches_the_client(home, home.env, name)


def test_each_profile_gets_its_own_settings_back(home):
    theirs = json.dumps({"env": {"CLAUDE_ASYNC_AGENT_STALL_TIMEOUT_MS": "86400000"}, "hooks": {}})
    settings = home.write(".claude/settings.json", theirs)
    for attach in (True, False):
        for environ in (profile(home, "claude"), home.env):
            change(environ, "claude", attach)
    assert (settings.read_text(), (home.top / "work").exists()) == (theirs, False)


@pytest.mark.parametrize("attach_again", [False, True])
def test_detach_removes_the_stall_time_out_after_the_state_folder_was_wiped(home, attach_again):
    settings = home.write(".claude/settings.json", '{"theme": "dark"}')
    change(home.env, "claude", attach=True)
    shutil.rmtree(home.state)
    if attach_again:
        change(home.env, "claude", attach=True)

    change(home.env, "claude", attach=False)

    assert settings.read_text() == '{"theme": "dark"}'


def test_a_hard_linked_settings_file_stays_one_file(home):
    dotfile = home.write("dotfiles/settings.json", "{}\n")
    settings = home.path / ".claude/settings.json"
    settings.parent.mkdir()
    settings.hardlink_to(dotfile)

    change(home.env, "claude", attach=True)
    assert (settings.samefile(dotfile), "hooks" in json.loads(dotfile.read_text())) == (True, True)

    change(home.env, "claude", attach=False)
    assert (settings.samefile(dotfile), dotfile.read_text()) == (True, "{}\n")


def test_a_hold_outlasts_the_detach_of_another_profile(attached):
    work = profile(attached, "codex")
    attached.tower("attach", "codex", "--yes", env=work)
    call = held(attached)

    attached.tower("detach", "codex", env=work)

    later = hook(attached)
    attached.until_state("t", "paused")
    with pytest.raises(subprocess.TimeoutExpired):
        later.wait(1)
    assert call.poll() is None
    attached.tower("detach", "codex")
    assert (passes_in_silence(call), passes_in_silence(later)) == (True, True)
