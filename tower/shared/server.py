"""This module is the connection to the server. It is the only one that loads the client library."""

import asyncio
import re
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from importlib.resources import files
from urllib.parse import unquote, urlsplit

import msgspec
from redis.asyncio import Redis
from redis.asyncio.client import PubSub
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import RedisError

from tower.core.errors import TowerError
from tower.core.text import line
from tower.shared.protocol import HostReport, ServerReply

_FORMAT = 1
_TIMEOUT_S = 2.0
"""This and the time between two renewals add up to less than a lease."""
_PING_S = 10
_SCRIPT = files("tower.shared").joinpath("exchange.lua").read_text()


class SharedServer:
    """A SharedServer is one host's connection to the server. After any TowerError it has to be opened anew."""

    def __init__(self, url: str) -> None:
        self._url = url
        # Valkey speaks the same protocol, and this client knows only the older spelling of the scheme.
        self._client = Redis.from_url(
            re.sub(r"^valkey", "redis", url), retry=Retry(NoBackoff(), 0), health_check_interval=_PING_S, protocol=2
        )
        # Channels are common to all databases of a server, so the prefix names the database.
        database = self._client.connection_pool.connection_kwargs.get("db", 0)
        self._prefix = f"tower:{_FORMAT}:{database}:"
        self._exchange = self._client.register_script(_SCRIPT)
        self._listener: asyncio.Task[None] | None = None

    async def exchange(self, report: HostReport) -> ServerReply:
        request = msgspec.json.encode(msgspec.structs.replace(report, prefix=self._prefix))
        with _explained(self._url):
            if self._listener and self._listener.done():
                self._listener.result()
            async with asyncio.timeout(_TIMEOUT_S):
                return msgspec.json.decode(await self._exchange(args=[request]), type=ServerReply)

    @asynccontextmanager
    async def listening(self, host: str, wake: Callable[[], None]) -> AsyncIterator[None]:
        """Calls `wake` whenever the server has news for this host, and when the connection breaks."""
        channels = self._client.pubsub(ignore_subscribe_messages=True)
        try:
            async with asyncio.timeout(_TIMEOUT_S):
                await channels.subscribe(f"{self._prefix}wake:{host}", f"{self._prefix}wake:all")
            self._listener = asyncio.create_task(_listen(channels, wake))
            yield
        finally:
            if self._listener:
                self._listener.cancel()
                await asyncio.gather(self._listener, return_exceptions=True)
            await self._client.aclose()


async def _listen(channels: PubSub, wake: Callable[[], None]) -> None:
    try:
        while True:
            if await channels.get_message(timeout=_PING_S):
                wake()
    finally:
        wake()


@asynccontextmanager
async def connected(url: str, host: str, wake: Callable[[], None]) -> AsyncIterator[SharedServer]:
    with _explained(url):
        server = SharedServer(url)
        async with server.listening(host, wake):
            yield server


@contextmanager
def _explained(url: str) -> Iterator[None]:
    """Turns every failure of the client into a TowerError whose words lack the password."""
    try:
        yield
    except TimeoutError:
        raise TowerError("it does not answer") from None
    except msgspec.DecodeError:
        raise TowerError("its reply makes no sense") from None
    except (RedisError, OSError, ValueError, TypeError) as error:
        words = str(error) or type(error).__name__
        if password := urlsplit(url).password:
            words = words.replace(unquote(password), "***")
        raise TowerError(line(words, 200)) from None
