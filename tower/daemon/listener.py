"""This module keeps the daemon's socket open, even if its file is deleted."""

import asyncio
import os
from collections.abc import Awaitable, Callable
from contextlib import suppress

from tower.core.errors import TowerError
from tower.daemon.lock import is_same_file
from tower.paths import Paths

ConnectionHandler = Callable[[asyncio.StreamReader, asyncio.StreamWriter], Awaitable[None]]

_BACKLOG_CONNECTIONS = 4096


class Listener:
    """A Listener is the daemon's Unix socket, together with the file through which clients find it."""

    def __init__(self, paths: Paths, handler: ConnectionHandler) -> None:
        self._paths = paths
        self._handler = handler
        self._server: asyncio.Server | None = None
        self._file: os.stat_result | None = None

    async def listen(self) -> None:
        """Starts to listen, or starts again if the socket's file was deleted. Open connections are not affected."""
        if self._has_file():
            return
        path = self._paths.socket
        self._paths.prepare()
        if self._server:
            self._server.close()
        try:
            self._server = await asyncio.start_unix_server(self._handler, path, backlog=_BACKLOG_CONNECTIONS)
            path.chmod(0o600)
            self._file = path.stat()
        except OSError as error:
            raise TowerError(f"cannot listen on {path}: {error.strerror}") from None

    def close(self) -> None:
        """Stops listening, and removes the socket's file and any folder that was made only for sockets."""
        path = self._paths.socket
        if self._has_file():
            path.unlink(missing_ok=True)
        if self._server:
            self._server.close()
        if path.parent != self._paths.state:
            with suppress(OSError):
                path.parent.rmdir()

    def _has_file(self) -> bool:
        return self._file is not None and is_same_file(self._paths.socket, self._file)
