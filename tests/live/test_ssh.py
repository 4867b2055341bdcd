"""These tests reach hosts through a real OpenSSH server. `home` is the far machine, and `laptop` the operator's."""

import asyncio
import json
import time

import pytest

from tests.live.model import TOKENS, Shell
from tests.live.scripts import Ticking, fan_out, on, with_and_without
from tests.support.home import until
from tests.support.logs import Rollout
from tests.support.sshd import Sshd, keygen
from tests.support.tmux import Pane
from tower.fleet import deploy
from tower.link import ssh

CREW = ["one", "two", "three", "four"]


@pytest.fixture
def laptop(homes):
    return homes()


@pytest.fixture(params=["built-in", "system"])
def each_client(request, laptop):
    laptop.write(".config/tower/config.toml", f'ssh = "{request.param}"\n')


def seen(laptop, host="box2", **options):
    found = json.loads(laptop.tower("--host", host, "ls", "--json", **options).stdout)
    return [(thread["host"], thread["id"]) for thread in found["threads"]]


def refusal(laptop, *arguments, **options):
    failed = laptop.tower(*arguments or ("--host", "box2", "pause", "all"), check=False, **options)
    assert (failed.returncode, "Traceback" in failed.stderr) == (1, False)
    return failed.stderr


def test_host_add_on_a_bare_home_whose_shell_prints_a_banner(home, laptop):
    Sshd("box2", laptop, home, with_tower=False, login="printf 'Welcome\\n{no json'; echo noise >&2").trusted()
    Rollout(home.path, "far").start().finish()
    config = laptop.write(".config/tower/config.toml", "# mine\n[alerts]\nloop = 9\n")
    assert "`tower host add box2`" in refusal(laptop)
    assert "nothing was changed" in refusal(laptop, "host", "add", "box2", input="n\n")
    assert not (home.path / ".local").exists()

    added = laptop.tower("host", "add", "box2", input="y\n", timeout=300).stdout
    assert str(home.path / ".local/share/tower/env") in added
    assert [(thread["host"], thread["id"]) for thread in laptop.ls()["threads"]] == [("box2", "far")]
    assert ("# mine" in config.read_text(), "ready" in laptop.tower("host", "list").stdout) == (True, True)
    laptop.tower("--host", "box2", "attach", "codex", input="y\n")
    assert str(home.path / ".local/share/tower/env") in (home.state / "hooks/codex.sh").read_text()
    assert "used as it is" in laptop.tower("host", "add", "box2").stdout

    laptop.tower("host", "remove", "box2", "--uninstall")
    assert (laptop.ls()["threads"], list((home.path / ".local/share/tower").iterdir())) == ([], [])
    assert not (home.path / ".codex/hooks.json").exists()


def test_a_host_of_another_kind_fetches_the_libraries_itself(home, laptop, monkeypatch):
    Sshd("box2", laptop, home, with_tower=False).trusted()
    monkeypatch.setenv("HOME", str(laptop.path))

    async def install():
        shell = await ssh.shell("box2", None, use_system=False)
        async with deploy.prepared(shell) as installation:
            installation.can_copy_libraries = False
            await installation.install()
        await shell.aclose()

    asyncio.run(install())
    assert seen(laptop) == []


@on("Codex")
@with_and_without
def test_an_agent_there_is_paused_and_killed_from_here(agent, home, laptop, ordered):
    def sleeper():
        yield [Shell("sleep 300")]

    model, ticking = agent.model, Ticking(agent.model)
    model.scripts = {"root": fan_out("worker", "sibling", "sleeper"), "sleeper": sleeper}
    model.scripts |= {"worker": ticking, "sibling": ticking}
    Sshd("box2", laptop, home).trusted()
    laptop.tower("--host", "box2", "attach", "--yes")
    agent.launch()
    worker = agent.id("worker")
    until(lambda: home.processes("sleep", "300"), "the command")

    def worker_is_silent():
        before = len(model.requests("worker"))
        ticking.outlast("sibling", 6)
        return len(model.requests("worker")) == before

    for verb, state in (("pause", "paused"), ("kill", "killed")):
        if ordered:
            laptop.tower("--host", "box2", verb, worker, input="y\n")
            home.until_state(worker, state)
        assert worker_is_silent() == ordered
        if ordered and verb == "pause":
            laptop.tower("--host", "box2", "undo")
            ticking.outlast("worker", 2)
    if ordered:
        laptop.tower("--host", "box2", "kill", agent.id("sleeper"), "--yes")
    assert bool(home.processes("sleep", "300")) != ordered


@on("Claude")
def test_a_throttle_holds_while_the_link_is_cut_and_the_screen_catches_up(agent, home, laptop):
    model, ticking = agent.model, Ticking(agent.model)
    model.scripts = {"root": fan_out(*CREW)} | dict.fromkeys(CREW, ticking)
    model.linger = 0.5
    box = Sshd("box2", laptop, home).trusted()
    laptop.tower("--host", "box2", "attach", "--yes")
    root = agent.launch()
    screen = Pane(laptop, "tower", ["tower", "--host", "box2"])
    until(lambda: set(CREW) <= model.ids.keys() and model.peak(CREW) > 1, "the crew to overlap")
    screen.shows("four")
    screen.press(":", "throttle box2/all 1", "Enter")
    screen.shows("box2: throttle 1")
    ticking.outlast("one", 2)

    box.forwarder.cut()
    for name in CREW:
        screen.shows(f" {name} ", "stale")
    screen.press("P")
    screen.shows("reached local, but NOT box2")
    screen.press("Escape")
    since = time.monotonic()
    ticking.outlast("one", 3)
    assert model.peak(CREW, since) == 1
    ticking.over.set()
    assert root.wait(120) == 0

    box.forwarder.restore()
    screen.shows("5 threads", "5 done")
    threads = json.loads(laptop.tower("--host", "box2", "ls", "--json").stdout)["threads"]
    served = sum(request.tokens for request in model.requests(*model.ids))
    served += TOKENS * model.side_calls * agent.logs_side_calls
    assert sum(sum(thread["tokens"].values()) for thread in threads) == served
    screen.shows(f"{served / 1000:.0f}k tokens")


def test_a_link_that_goes_silent_stalls_nothing_and_turns_stale(home, laptop):
    box = Sshd("box2", laptop, home).trusted()
    Rollout(home.path, "far", cwd="/far").start().finish()
    screen = Pane(laptop, "tower", ["tower", "--host", "box2"], (80, 24))
    screen.shows("far", "done")
    box.forwarder.go_silent()
    Rollout(laptop.path, "near", cwd="/near").start().finish()
    screen.shows("near", "done")
    screen.shows("far", "stale", "was done")
    screen.shows("HOST", "box2")
    box.forwarder.restore()
    screen.shows("2 done")


@pytest.mark.usefixtures("each_client")
def test_an_unknown_host_key_is_shown_and_a_changed_one_refused(home, laptop):
    box = Sshd("box2", laptop, home)
    fingerprint = home.run("ssh-keygen", "-lf", "-", input=box.key).stdout.split()[1]
    assert fingerprint in refusal(laptop, input="no\n")
    assert not box.known_hosts.exists()
    assert seen(laptop, input="yes\n") == seen(laptop) == []

    box.known_hosts.unlink()
    before = box.trusted(keygen(home, home.top / "sshd/other")).known_hosts.read_bytes()
    assert "has changed" in refusal(laptop, input="yes\n")
    assert (box.known_hosts.read_bytes(), home.state.exists()) == (before, False)


@pytest.mark.usefixtures("each_client")
def test_a_jump_host_is_used_and_its_key_is_checked_too(home, homes, laptop):
    gate = Sshd("gate", laptop, homes())
    Sshd("box2", laptop, home).trusted().configure("ProxyJump gate")
    Rollout(home.path, "far").start().finish()
    assert gate.entry in refusal(laptop, input="no\n")
    assert seen(laptop, input="yes\n") == [("box2", "far")]
    gate.forwarder.cut()
    assert "cannot connect" in refusal(laptop)


@pytest.mark.usefixtures("each_client")
def test_a_passphrase_is_asked_for_unless_the_agent_has_the_key_and_is_never_stored(home, laptop):
    identity = laptop.path / ".ssh/id_ed25519"
    keygen(laptop, identity, "open sesame")
    Sshd("box2", laptop, home).trusted()
    assert "login was refused" in refusal(laptop)
    assert seen(laptop, input="wrong\nopen sesame\n") == []
    screen = Pane(laptop, "tower", ["tower", "--host", "box2"], (80, 24))
    screen.shows("assphrase for")
    screen.press("open sesame")
    screen.shows("•" * 11)
    screen.press("Enter")
    screen.shows("box2 idle")
    assert not any(b"sesame" in path.read_bytes() for path in laptop.top.rglob("*") if path.is_file())

    laptop.env["SSH_AUTH_SOCK"] = str(laptop.top / "agent")
    laptop.start("ssh-agent", "-D", "-a", laptop.env["SSH_AUTH_SOCK"])
    until((laptop.top / "agent").exists, "the agent")
    (askpass := laptop.write("askpass", "#!/bin/sh\necho open sesame\n")).chmod(0o700)
    laptop.run("ssh-add", identity, env=laptop.env | {"SSH_ASKPASS": str(askpass), "SSH_ASKPASS_REQUIRE": "force"})
    assert seen(laptop) == []


def test_a_config_that_only_openssh_reads_goes_to_it(home, laptop):
    box = Sshd("box2", laptop, home).configure("StrictHostKeyChecking accept-new")
    assert seen(laptop) == []
    assert box.key.split()[1] in box.known_hosts.read_text()
    box.configure(f"IdentityFile {laptop.path}/no-such-key")
    assert seen(laptop) == []


@pytest.mark.usefixtures("each_client")
def test_no_route_and_a_refused_login_are_named(home, laptop):
    box = Sshd("box2", laptop, home).trusted()
    box.authorized.write_text("")
    assert "box2: the login was refused" in refusal(laptop)
    box.forwarder.cut()
    assert "box2: cannot connect" in refusal(laptop)
