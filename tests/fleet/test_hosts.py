"""Several hosts with no SSH server: `ssh` is a script that runs its command in another scratch home."""

import asyncio
import json
import sys
import time
from contextlib import aclosing
from pathlib import Path

import asyncssh
import pytest

from tests.support.home import TOWER, until
from tests.support.hooks import hook, orders, passes_in_silence
from tests.support.logs import Rollout
from tests.support.players import Player
from tests.support.tmux import Pane
from tower.config import Config
from tower.core.errors import TowerError
from tower.fleet.local import LocalHost
from tower.fleet.remote import RemoteHost
from tower.fleet.router import Fleet
from tower.link import messages as msg
from tower.link import ssh


def test_a_remote_prompt_waits_for_the_screen_here_and_is_answered_over_the_link(home, network):
    log = Rollout(network.box2.path, "far", time.time() - 5).start()
    network.box2.tower("attach", "codex", "--yes")
    tower = Pane(home, "tower", ["tower"])
    tower.shows("> ", "shop", "box2")
    about = {"hook_event_name": "PermissionRequest", "session_id": "far", "transcript_path": str(log.path)}
    call = hook(network.box2, "far", json.dumps(about | {"tool_name": "Bash", "tool_input": {"command": "make"}}))
    tower.shows("ASK", "approve `make`?")
    tower.press("y")
    tower.shows("y once")

    home.tower("--host", "box2", "answer", "far", "reject", "--reason", "Not there.")

    assert b"Not there." in call.communicate(timeout=60)[0]
    tower.shows("answered elsewhere")


def test_a_remote_threads_pane_is_named_and_its_events_and_status_come_through(home, network):
    log = Rollout(network.box2.path, "far", time.time() - 5).start()
    Pane(network.box2, "agent", ["bash", "-c", f"exec sleep 600 3>> {log.path}"])
    with (printed := home.write("printed", "")).open("w") as out:
        home.start(TOWER, "events", "--json", stdout=out)
    until(lambda: '"host":"box2","id":"far"' in printed.read_text(), printed.read_text)
    assert home.tower("--host", "box2", "status").stdout == "tower: 1 run\n"
    tower = Pane(home, "tower", ["tower"])
    tower.shows("> ", "shop", "box2")
    tower.press("o")
    tower.shows("it is in tmux pane agent:0.0: ssh -t box2 tmux attach -t %0")
    # The keys come at once, and those after enter must reach the transcript and not the tree.
    tower.press("Enter", "/", "pxs", "Enter")
    tower.shows("no match for 'pxs'")
    log.event("user_message", message="Said over there.")
    tower.shows("prompt", "Said over there.")


def test_a_remote_threads_transcript_comes_through_with_or_without_its_host(home, network):
    Rollout(network.box2.path, "far", time.time() - 5).start().event("user_message", message="Port it.").finish()
    for words in (["--host", "box2", "log", "far"], ["log", "box2/far"], ["log", "far"]):
        printed = home.tower(*words, "--json").stdout
        assert [json.loads(line)["text"] for line in printed.splitlines()] == ["Port it.", "Done."]


def writer(home, name, parent):
    if not any(home.path.rglob(f"*-{parent}.jsonl")):
        Rollout(home.path, parent, 1_772_355_600).start()
    change = {"type": "FileChange", "id": "1", "status": "completed", "changes": {"/shop/a.py": {"type": "add"}}}
    Rollout(home.path, name, 1_772_355_610, parent_thread_id=parent).start().event(
        "item_completed", item=change
    ).finish()


def test_one_tree_in_which_the_same_path_on_two_hosts_is_no_conflict(home, network):
    writer(home, "a", "near")
    writer(network.box2, "b", "far")
    writer(network.gpu1, "c", "far")
    found = home.ls("--all")
    assert (sum(t["files_written"] == ["/shop/a.py"] for t in found["threads"]), found["conflicts"]) == (3, [])
    writer(network.gpu1, "d", "far")
    found = home.ls("--all")
    assert [(t["host"], t["id"], t["parent"]) for t in found["threads"] if t["parent"]] == [
        ("local", "a", "near"), ("box2", "b", "far"), ("gpu1", "c", "far"), ("gpu1", "d", "far"),
    ]  # fmt: skip
    assert [(c["host"], c["path"], set(c["threads"])) for c in found["conflicts"]] == [("gpu1", "/shop/a.py", {*"cd"})]
    assert "box2/far " in home.tower("ls", "--all").stdout
    assert "write it like box2/far" in home.tower("report", "far", check=False).stderr
    assert json.loads(home.tower("report", "gpu1/far", "--json").stdout)["threads"] == 3
    until(lambda: not (network.box2.processes() or home.processes()), "ls to leave nothing behind")


def test_an_order_finds_its_host_and_lives_there(home, network):
    box2 = network.box2
    Rollout(box2.path, "t", time.time() - 5).start()
    assert "Go ahead?" in home.tower("--host", "box2", "attach", "codex", input="y\n").stdout
    assert home.tower("pause", "t").stdout.startswith("box2: pause")
    call = hook(box2)
    box2.until_state("t", "paused")
    assert [(o["host"], o["target"]) for o in json.loads(home.tower("orders", "--json").stdout)["orders"]] == [
        ("box2", "t")
    ]
    assert [(thread["host"], thread["id"]) for thread in home.review("t")["threads"]] == [("box2", "t")]
    assert "say which" in home.tower("undo", check=False).stderr
    home.tower("--host", "box2", "undo")
    assert passes_in_silence(call)
    assert (home.state.exists(), network.gpu1.state.exists()) == (False, False)


def test_everything_means_every_host_unless_one_is_named_and_a_miss_is_said(home, network):
    home.tower("--host", "box2", "throttle", "all", "2")
    home.tower("rate", "local/all", "9")
    assert (orders(network.box2), orders(network.gpu1)) == ([("throttle", "all", 2)], [])
    network.connect("box2")
    partly = home.tower("pause", "all", check=False)
    assert (partly.returncode, "reached local, box2, but NOT gpu1" in partly.stderr) == (1, True)
    assert orders(network.box2) == [("throttle", "all", 2), ("pause", "all", None)]
    assert [(a["host"], a["kind"]) for a in home.ls()["alerts"]] == [("gpu1", "unreachable")]
    assert "gpu1 was not reached" in home.tower("pause", "nothing", check=False).stderr
    for command in ("ls", "du", "orders"):
        failed = home.tower("--host", "gpu1", command, check=False)
        assert (failed.returncode, "No route to host" in failed.stderr) == (1, True)
    listed = json.loads(home.tower("host", "list", "--json").stdout)["hosts"]
    assert [(host["host"], host["reached"]) for host in listed] == [("box2", True), ("gpu1", False)]


def test_the_past_of_a_host_and_its_own_commands(home, network):
    Rollout(network.box2.path, "t", 1_772_355_600).start().spend("1", 700).finish()
    home.tower("export", "t", "-o", "t.tower")
    assert home.ls("--from", "t.tower")["threads"][0]["tokens"]["input"] == 700
    assert [(t["host"], t["state"]) for t in home.ls("--at", "2026-03-01T09:00:05Z")["threads"]] == [
        ("box2", "running")
    ]
    assert [s["host"] for s in json.loads(home.tower("--host=box2", "du", "--json").stdout)["swarms"]] == ["box2"]
    network.box2.write("shop/plan.toml", 'isolate = "none"\n[[task]]\nname = "a"\ncommand = "touch made"\n')
    home.tower("--host", "box2", "run", "shop/plan.toml")
    assert (network.box2.project / "made").exists()
    assert home.tower("--host", "box2", "run", check=False).returncode == 2


def test_a_local_plan_is_sent_along_and_runs_in_the_same_folder_of_the_hosts_home(home, network):
    network.connect("box2")
    path = home.write("local.toml", 'isolate = "none"\n[[task]]\nname = "a"\ncommand = "touch made"\n')
    assert "1 done" in home.tower("--host", "box2", "run", path).stdout
    assert ((network.box2.project / "made").exists(), (home.project / "made").exists()) == (True, False)
    assert json.loads(home.tower("--host", "box2", "report", path, "--json").stdout)["tasks"][0]["state"] == "done"


@pytest.mark.parametrize(
    ("tools", "command", "words"),
    [
        ({"tower": "echo tower-bridge 2 0.0.9"}, "--host box2 ls", "has tower 0.0.9 (protocol 2), and this is"),
        ({"tower": "echo no such command >&2"}, "--host box2 ls", "(no such command): `tower host add box2`"),
        ({"python3": "[ $1 = -V ] && echo Python 3.8.10"}, "host add box2", "3.11 or later, and it has Python 3.8.10"),
    ],
    ids=["version", "namesake", "python"],
)
def test_a_host_that_is_unfit_says_how(home, network, tools, command, words):
    box2 = network.box2
    # Whatever Pythons this machine has, that host is to have none.
    hidden = dict.fromkeys(["uv", "python", *(f"python3.{minor}" for minor in range(11, 16))], "exit 1")
    for name, script in (hidden | tools).items():
        box2.write(f"bin/{name}", f"#!/bin/sh\n{script}\n").chmod(0o700)
    box2.env["PATH"] = box2.env["PATH"].replace(str(TOWER.parent), str(box2.path / "bin"))
    network.connect("box2")
    failed = home.tower(*command.split(), check=False)
    assert (failed.returncode, words in failed.stderr, len(failed.stderr.splitlines())) == (1, True, 1), failed.stderr


def test_adding_and_removing_a_host_keeps_the_config_as_it_was_saved(home, network):
    saved = '\ufeff# hosts\r\nssh = "system"\r\nhosts = [\r\n  "gpu1", # fast\r\n]\r\n\r\n[alerts]\r\nloop = 9\r\n'
    config = home.write(".config/tower/config.toml", saved)
    assert "used as it is" in home.tower("host", "add", "box2").stdout
    assert [entry.split()[0] for entry in home.tower("host", "list").stdout.splitlines()] == ["gpu1", "box2"]
    home.tower("host", "remove", "box2")
    assert config.read_bytes() == saved.encode()
    assert home.tower("--host", "-oProxyCommand=x", "ls", check=False).returncode == 2


async def test_a_lost_link_turns_stale_and_comes_back_exact_on_a_clock_that_is_off(home, network, monkeypatch):
    monkeypatch.setenv("PATH", home.env["PATH"])
    true_time = time.time
    monkeypatch.setattr(time, "time", lambda: true_time() + 7200)
    box2, log = network.box2, Rollout(network.box2.path, "t", true_time() - 10).start().spend("1", 600)
    fleet = Fleet(LocalHost(home.env, print), [RemoteHost("box2", None, True, print)], Config().alerts)

    async with asyncio.timeout(60), aclosing(fleet.views(False)) as views:

        async def row(state):
            while not ((found := (await anext(views)).rows.get("box2/t")) and found.state == state):
                pass
            return found

        running = await row("running")
        assert (running.burn[-1], 0 < time.time() - running.born < 60) == (600, True)
        network.connect()
        for process in box2.processes():
            process.kill() if "bridge" in process.cmdline() else None
        stale = await row("stale")
        assert (stale.tokens.total, stale.burn[-1], abs(time.time() - stale.since) < 60) == (600, 0, True)
        with pytest.raises(TowerError, match=r"box2: .*(lost|No route)"):
            await fleet.ask(msg.Describe("box2/t"), msg.Described)
        log.spend("2", 50).finish()
        network.connect("box2")
        assert (await row("done")).tokens.total == 650
    await fleet.close()


async def test_a_one_time_code_is_asked_for(tmp_path):
    class Server(asyncssh.SSHServer):
        def kbdint_auth_supported(self):
            return True

        def get_kbdint_challenge(self, *_):
            return "", "", "", [("Code:", False)]

        def validate_kbdint_response(self, username, responses):
            return responses == ["123456"]

    asked, answers = [], iter(["yes", "000000", "123456", "000000", "123456"])

    async def ask(question, secret):
        asked.append((question, secret))
        return next(answers)

    key = asyncssh.generate_private_key("ssh-ed25519")
    options = {"server_host_keys": [key], "process_factory": lambda process: process.stdout.write("mark in\n")}
    async with asyncssh.create_server(Server, "127.0.0.1", 0, **options) as server:
        name = f"dev@127.0.0.1:{server.get_port()}"
        # A new key is left to `ssh`. The second login finds it known, and so is asyncssh's.
        for _ in range(2):
            async with aclosing(await ssh.shell(name, ask, use_system=False)) as shell:
                channel, said = await shell.start("true", b"mark")
                await channel.close()
            assert said == b"in"
    assert key.get_fingerprint() in asked[0][0]
    assert [(question.endswith("Code:"), secret) for question, secret in asked[1:3]] == [(True, True)] * 2
    assert asked[3:] == [(f"{name} asks: Code:", True)] * 2
    assert "127.0.0.1" in (Path.home() / ".ssh/known_hosts").read_text()


def test_an_order_reaches_every_host_when_the_configs_at_both_ends_are_broken(home, network):
    home.daemon()
    for each in (home, network.box2):
        each.write(".config/tower/config.toml", "broken")
    warnings = home.tower("pause", "all").stderr
    assert all(f"{each.path}/.config" in warnings for each in (home, network.box2)), warnings
    assert orders(network.box2) == orders(network.gpu1) == [("pause", "all", None)]


def test_spend_and_search_cover_every_host_and_name_one_that_is_missing(home, network):
    for machine, name, tokens in ((home, "near", 100), (network.box2, "far", 20)):
        log = Rollout(machine.path, name, 1_772_355_600 + tokens).start()
        log.event("user_message", message=f"Port the {name} cart").spend("r", tokens).finish()
    network.connect("box2")
    spent = home.tower("spend", "--by", "host", "--json")
    rows = json.loads(spent.stdout)["rows"]
    assert [(row["key"], row["tokens"]["input"]) for row in rows] == [("local", 100), ("box2", 20)]
    assert "gpu1" in spent.stderr
    found = json.loads(home.tower("--host", "box2", "search", "cart", "--json").stdout)["hits"]
    assert [(hit["host"], hit["thread"], hit["swarm"]) for hit in found] == [
        ("local", "near", "near"),
        ("box2", "far", "far"),
    ]
    assert home.tower("--host", "gpu1", "search", "cart", check=False).returncode == 1


def test_a_clean_asks_here_and_archives_there(home, network):
    near, far = (Rollout(machine.path, "t", 1000).start().finish().path for machine in (home, network.box2))
    assert "Archived 1 swarm" in home.tower("--host", "box2", "clean", "--older-than", "0s", input="y\n").stdout
    assert (near.exists(), far.exists()) == (True, False)
    home.tower("--host", "box2", "restore", "t")
    assert far.exists()


def test_wait_looks_on_every_host_and_never_takes_a_missing_one_for_ended(home, network):
    log = Rollout(network.box2.path, "far", time.time() - 5).start()
    with log.path.open("a") as held:
        network.box2.start(sys.executable, "-c", "import time; time.sleep(300)", "exec", stdout=held)
    assert "1 thread still at work" in home.tower("wait", "all", "--timeout", "0", check=False).stderr
    log.finish()
    assert home.tower("--host", "box2", "wait", "far").stdout == "far has ended\n"
    network.connect("box2")
    missed = home.tower("wait", "all", check=False)
    assert (missed.returncode, "gpu1" in missed.stderr) == (1, True)


def test_a_message_and_a_model_reach_a_thread_on_another_host(home, network):
    network.box2.tower("attach", "codex", "--yes")
    far = Player(network.box2, "far")
    far.run("true")

    home.tower("--host", "box2", "tell", "far", "Keep $(the) 로그인.")
    home.tower("--host", "box2", "model", "far", "gpt-5.5-mini")

    printed = far.hook("PreToolUse", tool_name="spawn_agent", tool_input={"message": "Go."}, tool_use_id="spawn")
    output = json.loads(printed)["hookSpecificOutput"]
    assert output["additionalContext"].endswith("Keep $(the) 로그인.")
    assert output["updatedInput"] == {"message": "Go.", "model": "gpt-5.5-mini"}
