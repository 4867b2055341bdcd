"""A host that is reached over SSH. It connects when it is first needed, and again when it is watched or woken."""

import asyncio
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing

from msgspec.structs import replace

from tower.core.events import Event
from tower.core.text import line
from tower.fleet.host import Host
from tower.link import messages as msg
from tower.link import ssh, wire
from tower.link.client import R, Unreachable
from tower.link.ssh.base import Ask, Refused, Shell
from tower.link.wire import Wire

ENVIRONMENT = "${XDG_DATA_HOME:-$HOME/.local/share}/tower/env"
"""Where `host add` installs. Installed hooks name it, so it never moves."""

# `tower` comes last, since another program has that name too.
_BRIDGE = (
    f'e="{ENVIRONMENT}/bin/tower"; [ -x "$e" ] && exec "$e" bridge; PATH="$PATH:$HOME/.local/bin"; '
    "for t in swarm-tower tower; do command -v $t >/dev/null && exec $t bridge; done"
)


class Unfit(Refused):
    """The login worked, but there is no tower of this version."""


async def bridge(shell: Shell, warn: Callable[[str], None]) -> Wire:
    channel, identity = await shell.start(_BRIDGE, wire.MARKER)
    if identity == wire.identity():
        return Wire(channel, warn)
    await channel.close()
    remedy = f"`tower host add {shell.name}` installs"
    if identity is None:
        said = f" ({channel.last_error})" if channel.last_error else ""
        raise Unfit(f"no tower answers there{said}: {remedy} it")
    protocol, _, version = line(identity.decode(errors="replace")).partition(" ")
    theirs, ours = f"{version} (protocol {protocol})", f"{wire.version()} (protocol {msg.PROTOCOL})"
    raise Unfit(f"it has tower {theirs}, and this is {ours}: {remedy} this one there")


class Remote(Host):
    def __init__(self, name: str, ask: Ask, use_system: bool, warn: Callable[[str], None]) -> None:
        self.name, self._ask, self._use_system, self._warn = name, ask, use_system, warn
        self._shell: Shell | None = None
        self._wire: Wire | None = None
        self._attempt: asyncio.Task[Wire] | None = None
        self._watched: Wire | None = None
        self._failure: Unreachable | None = None

    @property
    def ahead(self) -> float:
        return self._wire.ahead if self._wire else 0.0

    async def _connect(self) -> Wire:
        await self._hang_up()
        try:
            self._shell = await ssh.shell(self.name, self._ask, self._use_system)
            self._wire = await bridge(self._shell, lambda words: self._warn(f"{self.name}: {words}"))
            await self._wire.compare_clocks()
        except Unreachable as error:
            self._failure = error
            await self._hang_up()
            raise
        self._failure = None
        return self._wire

    async def _linked(self, request: msg.Request) -> Wire:
        """An order to a host that is known to be down fails at once. It must not take effect at some later time."""
        if self._wire and self._wire.lost:
            self._failure = Unreachable(self._wire.lost)
        if self._failure and not isinstance(request, msg.Watch | msg.Hello):
            raise self._failure
        if self._attempt is None or (self._failure and self._attempt.done()):
            self._attempt = asyncio.create_task(self._connect())
        return await asyncio.shield(self._attempt)

    async def ask(self, request: msg.Request, expected: type[R]) -> R:
        link = await self._linked(request)
        if isinstance(request, msg.Look) and request.at is not None:
            request = replace(request, at=request.at + link.ahead)
        if isinstance(request, msg.Visit):
            request = replace(request, host=self.name)
        try:
            return await link.ask(request, expected)
        except Unreachable as error:
            if msg.is_control(request):
                raise Unreachable(f"{error} while this was under way, so it may or may not have been done") from None
            raise

    async def replies(self, request: msg.Request) -> AsyncGenerator[msg.Reply, None]:
        link = await self._linked(request)
        if isinstance(request, msg.Watch) and link is not self._watched:
            # As opening the screen does here. The link may have gone because the host was restarted.
            self._watched = link
            await link.ask(msg.Hello(), msg.Welcome)
        async with aclosing(link.replies(request)) as replies:
            async for reply in replies:
                yield reply

    async def recording(self, target: str) -> list[Event]:
        from tower.store import exports

        data = (await self.ask(msg.Recall(target), msg.Recorded)).data
        return await asyncio.to_thread(exports.loads, data, f"the recording from {self.name}")

    async def _hang_up(self) -> None:
        link, shell, self._wire, self._shell = self._wire, self._shell, None, None
        if link:
            await link.close()
        if shell:
            await shell.aclose()

    async def close(self) -> None:
        if self._attempt:
            self._attempt.cancel()
            await asyncio.gather(self._attempt, return_exceptions=True)
        await self._hang_up()
