"""This module is a client of Codex's shared app-server, which speaks JSON-RPC over a WebSocket on a Unix socket.

Tower joins a server that is running and never starts one. The interface is experimental, so every failure is
reported as "did not work" and the caller falls back on hooks.
"""

import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from websockets.asyncio.client import ClientConnection

_TIMEOUT_S = 5.0
_REPLAY_TIMEOUT_S = 1.0
"""The server sends a thread's pending requests within this time of a client's joining it."""


class AppServerError(Exception):
    """An AppServerError is raised when the app-server cannot be reached, or answers in an unexpected shape."""


class ServerRequest(NamedTuple):
    """A ServerRequest is a question that the app-server puts to the clients of a thread."""

    id: int | str
    method: str
    params: dict[str, Any]


class AppServerClient:
    """An AppServerClient makes calls on one open connection to the app-server."""

    def __init__(self, socket: "ClientConnection") -> None:
        self._socket = socket
        self._ids = count(1)
        self._requests: dict[int | str, ServerRequest] = {}

    async def call(self, method: str, **params: Any) -> Any:
        """Returns the call's result, or None if the server refuses it."""
        import asyncio

        number = next(self._ids)
        async with asyncio.timeout(_TIMEOUT_S):
            await self._socket.send(json.dumps({"id": number, "method": method, "params": params}))
            while True:
                message = await self._receive()
                if message.get("id") == number and "method" not in message:
                    return message.get("result")

    async def _receive(self) -> Any:
        """Returns the next message, and keeps track of the server's own requests."""
        message = json.loads(await self._socket.recv())
        if message.get("method") == "serverRequest/resolved":
            self._requests.pop(message["params"]["requestId"], None)
        elif "method" in message and "id" in message:
            self._requests[message["id"]] = ServerRequest(message["id"], message["method"], message["params"])
        return message

    async def pending_request(self, thread: str) -> ServerRequest | None:
        """Joins a thread until the connection is closed, and returns the oldest request that it waits on."""
        import asyncio

        await self.call("thread/resume", threadId=thread, excludeTurns=True)
        with suppress(TimeoutError):
            async with asyncio.timeout(_REPLAY_TIMEOUT_S):
                while True:
                    for request in self._requests.values():
                        if request.params.get("threadId") == thread:
                            return request
                    await self._receive()
        return None

    async def respond(self, request: ServerRequest, result: dict[str, Any]) -> None:
        """Answers a request, and returns once the server has closed it."""
        import asyncio

        async with asyncio.timeout(_TIMEOUT_S):
            await self._socket.send(json.dumps({"id": request.id, "result": result}))
            while request.id in self._requests:
                await self._receive()

    async def current_turn(self, thread: str) -> str | None:
        turns = await self.call("thread/turns/list", threadId=thread, limit=1)
        return str(turns["data"][0]["id"]) if turns and turns["data"] else None


@asynccontextmanager
async def connect(path: Path) -> AsyncIterator[AppServerClient]:
    # These are imported here because most runs of tower never meet an app-server.
    from websockets.asyncio.client import unix_connect
    from websockets.exceptions import WebSocketException

    try:
        options: dict[str, Any] = {
            "open_timeout": _TIMEOUT_S,
            "close_timeout": 1,
            "compression": None,
            "max_size": None,
        }
        async with unix_connect(str(path.resolve()), **options) as socket:
            client = AppServerClient(socket)
            about = {"name": "tower", "version": "1"}
            await client.call("initialize", clientInfo=about, capabilities={"experimentalApi": True})
            await socket.send(json.dumps({"method": "initialized"}))
            yield client
    except (OSError, WebSocketException, ValueError, LookupError, TypeError, AttributeError) as error:
        raise AppServerError(str(error)) from error
