"""This module reaches a host over SSH, by running `tower bridge` there."""

import asyncio
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing

from tower.core.events import Event
from tower.core.text import line
from tower.fleet.host import Host
from tower.link import messages as msg
from tower.link import ssh, wire
from tower.link.client import R, Unreachable
from tower.link.ssh.base import AskOperator, PermanentlyUnreachable, Shell
from tower.link.wire import BridgeClient

INSTALL_FOLDER = "${XDG_DATA_HOME:-$HOME/.local/share}/tower/env"
"""`tower host add` installs into this folder. Installed hooks name it, so it must never move."""

# The name `tower` is tried last, since another program has that name too.
_BRIDGE_SCRIPT = (
    f'e="{INSTALL_FOLDER}/bin/tower"; [ -x "$e" ] && exec "$e" bridge; PATH="$PATH:$HOME/.local/bin"; '
    "for t in swarm-tower tower; do command -v $t >/dev/null && exec $t bridge; done"
)


class NotInstalled(PermanentlyUnreachable):
    """A NotInstalled error says that the login worked, but that the host has no tower of this version."""


async def open_bridge(shell: Shell, warn: Callable[[str], None]) -> BridgeClient:
    """Starts `tower bridge` on a host, and checks that it is of this version."""
    channel, identity = await shell.start(_BRIDGE_SCRIPT, wire.MARKER)
    if identity == wire.identity():
        return BridgeClient(channel, warn)
    await channel.close()
    remedy = f"`tower host add {shell.name}` installs"
    if identity is None:
        cause = f" ({channel.last_error})" if channel.last_error else ""
        raise NotInstalled(f"no tower answers there{cause}: {remedy} it")
    protocol, _, version = line(identity.decode(errors="replace")).partition(" ")
    theirs = f"{version} (protocol {protocol})"
    ours = f"{wire.version()} (protocol {msg.PROTOCOL})"
    raise NotInstalled(f"it has tower {theirs}, and this is {ours}: {remedy} this one there")


class RemoteHost(Host):
    """A RemoteHost is a host that is reached over SSH.

    It connects when it is first needed. After a failure, only a request that declares `reconnects` dials again.
    """

    def __init__(self, name: str, ask_operator: AskOperator, use_system: bool, warn: Callable[[str], None]) -> None:
        self.name = name
        self._ask_operator = ask_operator
        self._use_system = use_system
        self._warn = warn
        self._shell: Shell | None = None
        self._bridge: BridgeClient | None = None
        self._attempt: asyncio.Task[BridgeClient] | None = None
        self._greeted_bridge: BridgeClient | None = None
        self._failure: Unreachable | None = None

    @property
    def clock_offset(self) -> float:
        return self._bridge.clock_offset if self._bridge else 0.0

    async def _connect(self) -> BridgeClient:
        await self._disconnect()
        try:
            self._shell = await ssh.shell(self.name, self._ask_operator, self._use_system)
            self._bridge = await open_bridge(self._shell, lambda words: self._warn(f"{self.name}: {words}"))
            await self._bridge.compare_clocks()
        except Unreachable as error:
            self._failure = error
            await self._disconnect()
            raise
        self._failure = None
        return self._bridge

    async def _bridge_for(self, request: msg.Request) -> BridgeClient:
        """Returns the open bridge. An order to a host that is down fails at once, so that it cannot arrive late."""
        if self._bridge and self._bridge.lost_reason:
            self._failure = Unreachable(self._bridge.lost_reason)
        if self._failure and not request.reconnects:
            raise self._failure
        if self._attempt is None or (self._failure and self._attempt.done()):
            self._attempt = asyncio.create_task(self._connect())
        return await asyncio.shield(self._attempt)

    async def ask(self, request: msg.Request, expected: type[R]) -> R:
        bridge = await self._bridge_for(request)
        try:
            return await bridge.ask(request.for_remote(self.name, bridge.clock_offset), expected)
        except Unreachable as error:
            if request.is_control:
                raise Unreachable(f"{error} while this was under way, so it may or may not have been done") from None
            raise

    async def replies(self, request: msg.Request) -> AsyncGenerator[msg.Reply, None]:
        bridge = await self._bridge_for(request)
        if request.reconnects and bridge is not self._greeted_bridge:
            # A Hello starts the host's daemon, as opening the screen does here. The host may just have rebooted.
            self._greeted_bridge = bridge
            await bridge.ask(msg.Hello(), msg.Welcome)
        async with aclosing(bridge.replies(request.for_remote(self.name, bridge.clock_offset))) as replies:
            async for reply in replies:
                yield reply

    async def recording(self, target: str) -> list[Event]:
        from tower.store import exports

        recorded = await self.ask(msg.Recall(target), msg.Recorded)
        return await asyncio.to_thread(exports.loads, recorded.data, f"the recording from {self.name}")

    async def _disconnect(self) -> None:
        # Both are forgotten before the first await, so that no other task picks up a link that is being closed.
        bridge = self._bridge
        shell = self._shell
        self._bridge = None
        self._shell = None
        if bridge:
            await bridge.close()
        if shell:
            await shell.aclose()

    async def close(self) -> None:
        if self._attempt:
            self._attempt.cancel()
            await asyncio.gather(self._attempt, return_exceptions=True)
        await self._disconnect()
