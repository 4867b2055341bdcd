"""The daemon's socket: hook calls, requests, and streams of views."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress

import msgspec

from tower.core.errors import TowerError
from tower.core.view.builder import REFRESH
from tower.core.view.status_line import one_line
from tower.core.view.types import View
from tower.daemon.hooks import HEARTBEAT, Hooks
from tower.daemon.requests import RequestHandler
from tower.host.scanner import Observer
from tower.link import messages as msg
from tower.paths import Paths
from tower.system import processes

_LONGEST_PAYLOAD = 256 << 20
_FRAME = 0.07
"""Less than the time between two readings of a busy log, so that its news does not have to wait for a frame too."""
_OPENING = 30.0
_BACKLOG = 4096

log = logging.getLogger(__name__)


class Server:
    def __init__(
        self,
        observer: Observer,
        hooks: Hooks,
        desk: RequestHandler,
        welcome: msg.Welcome,
        stop: Callable[[], Awaitable[object]],
    ) -> None:
        self._observer, self._hooks, self._desk, self._welcome, self._stop = observer, hooks, desk, welcome, stop
        self._watchers: set[asyncio.Event] = set()
        self.informed = asyncio.Event()
        """Set once the live swarms are known. Before that, the gate could not tell whom an order covers."""
        self._calls: set[asyncio.Task[object]] = set()
        """Hook calls that have not been answered."""

    def changed(self) -> None:
        for watcher in self._watchers:
            watcher.set()

    @asynccontextmanager
    async def listening(self, paths: Paths) -> AsyncIterator[None]:
        """At a clean end, every hook that is held is let go."""
        try:
            listener = await asyncio.start_unix_server(self._serve, paths.socket, backlog=_BACKLOG)
        except OSError as error:
            raise TowerError(f"cannot listen on {paths.socket}: {error.strerror}") from None
        paths.socket.chmod(0o600)
        yield
        listener.close()
        paths.socket.unlink(missing_ok=True)
        if paths.socket.parent != paths.state:
            with suppress(OSError):
                paths.socket.parent.rmdir()
        self._hooks.release()
        if self._calls:
            await asyncio.wait(self._calls, timeout=1)

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            if not processes.is_same_user(writer.get_extra_info("socket")):
                return
            async with asyncio.timeout(_OPENING):
                opening = await reader.readline()
            if opening.startswith(b"hook "):
                await self._hook(opening, reader, writer)
            elif opening == msg.GREETING:
                await self._request(msg.REQUEST.decode(await reader.readline()), writer)
            elif opening == msg.STATUS:
                words = one_line(self._observer.glance(False)) if self.informed.is_set() else "starting"
                writer.write(words.encode() + b"\n")
            elif opening == msg.STOP:
                await self._stop()
            elif opening.startswith(b"tower "):
                raise TowerError("the running daemon is of another version: restart it with `tower daemon stop`")
        except TowerError as error:
            writer.write(msg.encode(msg.Failed.of(error)))
        except (ConnectionError, EOFError, TimeoutError, asyncio.CancelledError):
            pass
        except (ValueError, RecursionError, msgspec.DecodeError) as error:
            log.warning("dropped a connection that made no sense: %s", error)
        except Exception as error:
            log.exception("a request failed")
            writer.write(msg.encode(msg.Failed(f"the daemon failed on this ({error!r}); its log has more")))
        finally:
            writer.close()

    async def _hook(self, opening: bytes, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        _, runtime, length = opening.decode().split()
        payload = await reader.readexactly(min(int(length), _LONGEST_PAYLOAD))
        if task := asyncio.current_task():
            self._calls.add(task)
            task.add_done_callback(self._calls.discard)
        while self._observer.gate.orders and not self.informed.is_set():
            writer.write(b" ")
            with suppress(TimeoutError):
                await asyncio.wait_for(self.informed.wait(), HEARTBEAT)
        try:
            answer = await self._hooks.answer(runtime, payload, reader, writer)
        except Exception:
            # A fault of tower's must not become the agent's.
            log.exception("a %s hook was let through after a failure", runtime)
            answer = b""
        writer.write(answer + b"\n")

    async def _request(self, request: msg.Request, writer: asyncio.StreamWriter) -> None:
        if isinstance(request, msg.Hello):
            writer.write(msg.encode(self._welcome))
            return
        await self.informed.wait()
        if isinstance(request, msg.Watch):
            await self._stream(request.history, writer)
        else:
            writer.write(msg.encode(await self._desk.answer(request)))

    async def _stream(self, history: bool, writer: asyncio.StreamWriter) -> None:
        """A client that reads slowly gets fewer updates, never a backlog."""
        if history:
            self._observer.open_history()
            self._observer.on_change()
        stale = asyncio.Event()
        self._watchers.add(stale)
        view: View | None = None
        try:
            while True:
                await self._observer.work_ahead(for_view=True)
                stale.clear()
                began = time.monotonic()
                before, view = view, self._observer.glance(history)
                writer.write(msg.encode(update := msg.Update.between(before, view)))
                # However large the tree, drawing it takes at most a sixth of the daemon's time.
                rest = max(_FRAME, 5 * (time.monotonic() - began))
                await writer.drain()
                await asyncio.sleep(rest)
                with suppress(TimeoutError):
                    await asyncio.wait_for(stale.wait(), REFRESH if update.rows or update.overview else 3 * REFRESH)
        finally:
            self._watchers.discard(stale)
