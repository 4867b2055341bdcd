"""This module is `tower host`. It also forwards the commands that run unchanged on a remote host."""

import asyncio
import os
import sys
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager

from tower.cli.common import connections, consent, invocation
from tower.cli.common.output import print_json
from tower.config import editing
from tower.core.errors import TowerError
from tower.core.text import harmless, line
from tower.core.view.hosts import LOCAL, checked
from tower.fleet import deploy, remote
from tower.link import messages as msg
from tower.link import ssh, wire
from tower.link.ssh.base import Shell
from tower.paths import Paths
from tower.system import files


@asynccontextmanager
async def _shell(host: str) -> AsyncIterator[Shell]:
    try:
        shell = await ssh.shell(host, connections.operator.ask, connections.settings().system_ssh)
        async with aclosing(shell):
            yield shell
    except TowerError as error:
        raise TowerError(f"{host}: {error}") from None


def _save_hosts(hosts: list[str]) -> None:
    path = Paths(os.environ).config
    files.replace(path, editing.with_key(path, "hosts", hosts))


def add(host: str, yes: bool) -> None:
    if checked(host) == LOCAL:
        raise TowerError(f"{LOCAL!r} is this machine, which needs no adding")
    connections.run(_set_up(host, yes))
    hosts = connections.settings().hosts
    if host not in hosts:
        _save_hosts([*hosts, host])
    print(f"{host} is in the config, so `tower` shows it. `tower --host {host} attach` gives control of its agents.")


async def _check_bridge(shell: Shell) -> None:
    """Raises `NotInstalled` unless this version of tower answers on the host."""
    bridge = await remote.open_bridge(shell, print)
    await bridge.close()


async def _set_up(host: str, yes: bool) -> None:
    async with _shell(host) as shell:
        try:
            await _check_bridge(shell)
            print(f"{host} has tower {wire.version()} already, which is used as it is.")
            return
        except remote.NotInstalled:
            pass
        async with deploy.prepared(shell) as installation:
            source = (
                "copied from this machine"
                if installation.can_copy_libraries
                else "fetched there from its package index"
            )
            steps = [
                f"On {host}, without root, tower will",
                f"  make a private environment in {installation.folder}, with {installation.python}",
                f"  put tower {wire.version()} in it, from this installation",
                f"  add its libraries, {source}",
            ]
            if yes:
                print(*steps, sep="\n", flush=True)
            else:
                consent.ask(steps)
            await installation.install()
        await _check_bridge(shell)
        print(f"Installed tower {wire.version()} on {host}.")


def remove(host: str, uninstall: bool) -> None:
    hosts = connections.settings().hosts
    if host not in hosts and not uninstall:
        raise TowerError(f"{line(host)!r} is not among the hosts of the config: `tower host list` shows them")
    if uninstall:
        connections.run(_uninstall(checked(host)))
    if host in hosts:
        _save_hosts([other for other in hosts if other != host])
    left = "Its hooks and environment are gone." if uninstall else "Its orders, hooks and tower stay as they are."
    print(f"{host} was removed from the config. {left}")


async def _uninstall(host: str) -> None:
    for words in (["detach"], ["daemon", "stop"]):
        if await _run_on(host, words):
            raise TowerError(f"{host}: `tower {' '.join(words)}` failed there, so tower was not uninstalled")
    async with _shell(host) as shell:
        await deploy.remove(shell)


def list_all(as_json: bool) -> None:
    async def trouble(host: str) -> str:
        """Returns why a host does not answer, or an empty string if it does."""
        try:
            await connections.host(host).ask(msg.Ping(), msg.Pong)
        except TowerError as error:
            return line(str(error), 600)
        return ""

    async def troubles() -> dict[str, str]:
        return dict(zip(names, await asyncio.gather(*map(trouble, names)), strict=True))

    names = [name for name in invocation.hosts or connections.settings().hosts if name != LOCAL]
    found = connections.run(troubles())
    if as_json:
        print_json({"hosts": [{"host": name, "reached": not why, "reason": why} for name, why in found.items()]})
        return
    width = max(map(len, names), default=0)
    for name, why in found.items():
        state = why or f"ready, with tower {wire.version()}"
        print(f"{name:<{width}}  {state}")
    if not names:
        print("no remote hosts: `tower host add HOST` sets one up")


def forward(words: list[str]) -> int:
    """Runs a command on each host that was named, one after the other. Returns the worst exit status."""
    stdin = ""
    if words[0] in ("run", "report"):
        from tower.cli.plans import sending

        words, stdin = sending.with_plan(words)
    worst = 0
    for host in invocation.hosts:
        if host == LOCAL:
            continue
        if len(invocation.hosts) > 1:
            print(f"{host}:", file=sys.stderr, flush=True)
        try:
            worst = max(worst, connections.run(_run_on(host, words, stdin)))
        except TowerError as error:
            connections.operator.warn(f"{host}: {error}")
            worst = max(worst, 1)
    return worst


async def _run_on(name: str, words: list[str], stdin: str = "") -> int:
    """Runs a command on a remote host, relays its output, and returns its exit status."""
    host = connections.host(name)
    tail = ""
    async with aclosing(host.replies(msg.Run(name, words, stdin))) as replies:
        async for reply in replies:
            if isinstance(reply, msg.Exited):
                return reply.status if reply.status >= 0 else 1
            if isinstance(reply, msg.Printed):
                print(harmless(reply.text), end="", file=sys.stderr if reply.is_error else sys.stdout, flush=True)
                # Input is read only when the command asks for consent. The question may arrive in several pieces.
                tail = (tail + reply.text)[-len(consent.QUESTION) :]
                if tail == consent.QUESTION:
                    await host.ask(msg.Typed(consent.read_answer()), msg.TextReply)
    return 1
