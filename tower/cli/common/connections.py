"""The hosts that a command speaks to. Links last for the whole command, so a passphrase is asked for once."""

import asyncio
import os
from collections.abc import Coroutine
from functools import cache
from typing import Any, Protocol, TypeVar

from tower import config
from tower.cli.common import invocation
from tower.cli.common.terminal import Terminal
from tower.core.errors import TowerError
from tower.core.view.hosts import LOCAL
from tower.fleet.host import Host
from tower.fleet.local import LocalHost
from tower.fleet.router import Fleet
from tower.link import messages as msg
from tower.link.client import R
from tower.paths import Paths

T = TypeVar("T")


class Operator(Protocol):
    async def ask(self, question: str, secret: bool) -> str | None: ...

    def warn(self, words: str) -> None: ...


operator: Operator = Terminal()
"""Where questions and warnings go. The screen takes its place while that is open."""


@cache
def _runner() -> asyncio.Runner:
    return invocation.cleanup.enter_context(asyncio.Runner())


def run(work: Coroutine[Any, Any, T]) -> T:
    results: list[T] = []

    async def keep() -> None:
        results.append(await work)

    # On its way out the runner has its task's result put into words, which for a large view takes long.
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
    return LocalHost(os.environ, lambda words: operator.warn(words))


@cache
def host(name: str) -> Host:
    if name == LOCAL:
        return local()
    from tower.fleet.remote import RemoteHost

    remote = RemoteHost(
        name, lambda *asked: operator.ask(*asked), settings().system_ssh, lambda words: operator.warn(words)
    )
    _runner()
    invocation.cleanup.callback(lambda: run(remote.close()))
    return remote


@cache
def fleet(for_screen: bool = False) -> Fleet:
    """With --host, a target that names no host means only those: `--host box2 kill all` must not hit this machine."""
    names = invocation.hosts or ([] if invocation.seen_as else settings().hosts)
    remotes = [host(name) for name in names if name != LOCAL]
    selected = [] if for_screen else [host(name) for name in invocation.hosts]
    return Fleet(
        local(), remotes, settings().alerts, selected=selected, read_only=invocation.read_only, is_for_screen=for_screen
    )


def ask(request: msg.Request, expected: type[R]) -> R:
    return run(fleet().ask(request, expected))


def report_missed(troubles: list[str]) -> None:
    """After what the other hosts said has been printed. It is a failure only if the hosts were asked for by name."""
    if troubles and invocation.hosts:
        raise TowerError("\n".join(troubles), is_report=True)
    for trouble in troubles:
        operator.warn(trouble)
