"""The daemon watches the config's hosts for the status line and the alert commands, and an open screen follows them."""

import json
import time
from contextlib import suppress

import psutil

from tests.support.home import until
from tests.support.logs import Rollout
from tests.support.tmux import Pane

CONFIG = ".config/tower/config.toml"


def status_becomes(home, line):
    def status():
        return home.tower("status").stdout

    until(lambda: status() == f"tower: {line}\n", status)


def with_word(home, word):
    found = []
    for process in home.processes():
        with suppress(psutil.Error):
            found += [process] if word in process.cmdline() else []
    return found


def test_status_covers_the_hosts_and_one_that_goes_down_runs_the_alert_command(home, network):
    box2, logins, alerts = network.box2, home.write("logins", ""), home.write("alerts", "")
    asks = f'gpu1) echo "$SSH_AUTH_SOCK" >> {logins}; "$SSH_ASKPASS" Password:; echo answered >> {logins};; '
    network.connect("box2", cases=asks)
    home.env["SSH_AUTH_SOCK"] = str(home.top / "agent")
    notify = "[notify.commands]\nall = 'test -z \"$SSH_AUTH_SOCK\" && cat >> alerts'\n"
    home.write(CONFIG, f'ssh = "system"\nhosts = ["box2", "gpu1"]\n{notify}')
    Rollout(home.path, "near", time.time() - 5).start()
    Rollout(box2.path, "far", time.time() - 5).start()
    daemon = home.daemon()

    status_becomes(home, "2 run | gpu1 unwatched")
    assert home.tower("--host", "local", "status").stdout == "tower: 1 run\n"
    assert with_word(box2, "tower.daemon") == []

    network.connect(cases=asks)
    for bridge in with_word(box2, "bridge"):
        bridge.kill()
    status_becomes(home, "!box2 down | 1 run | gpu1 unwatched")
    until(lambda: alerts.read_text().endswith("\n"), "the alert command")
    (alert,) = map(json.loads, alerts.read_text().splitlines())
    assert (alert["kind"], alert["host"], "No route to host" in alert["message"]) == ("unreachable", "box2", True)
    assert logins.read_text() == f"{home.env['SSH_AUTH_SOCK']}\n"

    assert with_word(home, "tower.fleet.watch_worker")
    daemon.kill()
    until(lambda: not home.processes(), "the watcher to end with the daemon")


def test_an_open_screen_gains_its_first_remote_host_and_loses_it_again(home, network):
    home.write(CONFIG, 'ssh = "system"\n')
    for name in ("one", "two"):
        Rollout(home.path, name, time.time() - 5, cwd=f"/{name}").start()
    Rollout(network.box2.path, "far", time.time() - 50, cwd="/afar").start()
    tower = Pane(home, "tower", ["tower"])
    tower.select("two")
    assert with_word(home, "tower.fleet.watch_worker") == []

    home.write(CONFIG, 'ssh = "system"\nhosts = ["box2"]\n')
    tower.shows("afar", "box2")
    tower.shows("> ", "two", "local")
    status_becomes(home, "3 run")

    home.write(CONFIG, 'ssh = "system"\nhosts = ["box2"]\nwatch_hosts = false\n')
    status_becomes(home, "2 run")
    until(lambda: not with_word(home, "tower.fleet.watch_worker"), "the watcher to end")
    tower.shows("afar", "box2")
    home.write(CONFIG, 'ssh = "system"\nhosts = ["box2"]\n')
    status_becomes(home, "3 run")

    home.tower("host", "remove", "box2")
    until(lambda: "box2" not in tower.screen(), tower.screen)
    tower.shows("> ", "two")
    until(lambda: not with_word(network.box2, "bridge"), "both links to close")
    until(lambda: not with_word(home, "tower.fleet.watch_worker"), "the watcher to end")
