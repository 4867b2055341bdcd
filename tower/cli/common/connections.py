"""This module holds a command's event loop, config and hosts.

Each is made once and lasts for the whole command, so a passphrase is asked for only once.
"""

import asyncio
import os
from collections.abc import Coroutine
from contextlib import suppress
from functools import cache
from typing import Any, TypeVar

from tower import config
from tower.cli.common import invocation, progress
from tower.cli.common.operator import Operator
from tower.core.errors import TowerError
from tower.core.view.hosts import LOCAL
from tower.fleet.host import Host
from tower.fleet.local import LocalHost
from tower.fleet.router import Fleet
from tower.link import messages as msg
from tower.link.client import R
from tower.paths import Paths

T = TypeVar("T")

_CONFIG_POLL_INTERVAL_S = 3.0


operator = Operator()


@cache
def _runner() -> asyncio.Runner:
    return invocation.cleanup.enter_context(asyncio.Runner())


def run(work: Coroutine[Any, Any, T]) -> T:
    """Runs a coroutine on the command's event loop, and returns its result."""
    results: list[T] = []

    async def keep() -> None:
        results.append(await work)

    # The task must not return the result. The runner would take its repr, which is slow for a large view.
    _runner().run(keep())
    return results[0]


@cache
def settings() -> config.Config:
    """Returns the config. A broken one is an error, except after `tolerate_bad_config`."""
    paths = Paths(os.environ)
    if not invocation.tolerates_bad_config:
        return config.load(paths.config)
    usable, warning = config.load_or_fall_back(paths)
    if warning:
        operator.warn(warning)
    return usable


def tolerate_bad_config() -> None:
    """Lets this command go on with the last good config if the file is broken, and warns of that once."""
    invocation.tolerates_bad_config = True
    settings()


@cache
def local() -> LocalHost:
    return LocalHost(os.environ, operator.warn, invocation.cleanup.enter_context(progress.reading()))


@cache
def host(name: str) -> Host:
    return local() if name == LOCAL else _new_remote(name, settings().system_ssh)


def _new_remote(name: str, system_ssh: bool) -> Host:
    from tower.fleet.remote import RemoteHost

    remote = RemoteHost(name, operator.ask, system_ssh, operator.warn)
    # Cleanups run in reverse, so the loop is registered first in order to be still open when the link is closed.
    _runner()
    invocation.cleanup.callback(lambda: run(remote.close()))
    return remote


@cache
def fleet(for_screen: bool = False) -> Fleet:
    """Returns this machine together with the hosts that were named with --host, or else those of the config.

    A command selects only the named hosts, since `--host box2 kill all` must not hit this machine. The screen selects
    every host that it shows.
    """
    names = invocation.hosts
    # A command that came over SSH is meant for this machine alone, whatever hosts its own config lists.
    if not (names or invocation.seen_as):
        names = list(settings().hosts)
    remotes = [host(name) for name in names if name != LOCAL]
    selected = [] if for_screen else [host(name) for name in invocation.hosts]
    return Fleet(
        local(),
        remotes,
        settings().alerts,
        selected=selected,
        read_only=invocation.read_only,
        is_for_screen=for_screen,
        holds_prompts=settings().hold_prompts,
    )


async def follow_configured_hosts(fleet: Fleet) -> None:
    """Keeps a fleet's remote hosts those of the config until it is cancelled. Hosts named with --host stay."""
    if invocation.hosts or invocation.seen_as:
        return
    path = Paths(os.environ).config
    applied_text = None
    while True:
        await asyncio.sleep(_CONFIG_POLL_INTERVAL_S)
        # A broken file changes nothing. The daemon has an alert for it.
        with suppress(TowerError):
            text = config.read_text(path)
            if text == applied_text:
                continue
            applied_text = text
            saved = await asyncio.to_thread(config.parse, text, path)
            names = [name for name in dict.fromkeys(saved.hosts) if name != LOCAL]
            if [LOCAL, *names] != list(fleet.hosts):
                remotes = [fleet.hosts.get(name) or _new_remote(name, saved.system_ssh) for name in names]
                await fleet.set_remotes(remotes)


def ask(request: msg.Request, expected: type[R]) -> R:
    return run(fleet().ask(request, expected))


def report_missed(troubles: list[str]) -> None:
    """Warns of the hosts that did not answer. That is a failure only if the hosts were named with --host."""
    if troubles and invocation.hosts:
        raise TowerError("\n".join(troubles), is_report=True)
    for trouble in troubles:
        operator.warn(trouble)
