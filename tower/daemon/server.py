"""This module serves the connections on the daemon's socket: hook calls, programs, requests, and streams of views."""

import asyncio
import logging
import sys
import time
from collections.abc import Callable
from contextlib import nullcontext, suppress

import msgspec

from tower.core.errors import TowerError
from tower.core.view.builder import ROW_REFRESH_S
from tower.core.view.status_line import one_line
from tower.core.view.types import View
from tower.daemon import programs
from tower.daemon.config_watcher import ConfigWatcher
from tower.daemon.hooks import HEARTBEAT_S, HookHandler
from tower.daemon.prompts import HeldPrompts
from tower.daemon.remote_hosts import RemoteHosts
from tower.daemon.requests import RequestHandler
from tower.host.monitor import Monitor
from tower.link import messages as msg
from tower.system import processes

_MAX_PAYLOAD_BYTES = 256 << 20
_FRAME_INTERVAL_S = 0.07
"""This is less than the time between two readings of a busy log, so that its news does not also wait for a frame."""
_OPENING_TIMEOUT_S = 30.0
_RELEASE_TIMEOUT_S = 1.0
_FIRST_VIEW_TIMEOUT_S = 0.3
_LAST_PROTOCOL_NEEDING_HELLO = 3
"""Up to this protocol, a hook lets its agent go if its own release's `tower daemon start` gets no welcome."""

log = logging.getLogger(__name__)


class Server:
    """A Server reads the opening line of each connection, and hands the connection to the part that answers it."""

    def __init__(
        self,
        monitor: Monitor,
        hooks: HookHandler,
        prompts: HeldPrompts,
        requests: RequestHandler,
        config: ConfigWatcher,
        remote_hosts: RemoteHosts,
        welcome: msg.Welcome,
        stop: Callable[[], None],
    ) -> None:
        self._monitor = monitor
        self._hooks = hooks
        self._prompts = prompts
        self._requests = requests
        self._config = config
        self._remote_hosts = remote_hosts
        self._welcome = msgspec.structs.replace(welcome, protocol=msg.PROTOCOL)
        self._stop = stop
        self._unanswered_hooks: set[asyncio.Task[object]] = set()
        self._no_view_is_owed = asyncio.Event()
        self._no_view_is_owed.set()
        self.ready = asyncio.Event()
        """This is set once the live swarms are known. Before that, the gate could not tell whom an order covers."""

    async def first_view_sent(self) -> None:
        """If a client asked for views before the daemon was ready, this waits a short time until it has its first."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self._no_view_is_owed.wait(), _FIRST_VIEW_TIMEOUT_S)

    async def release_hooks(self) -> None:
        """Lets every held hook go, at a clean stop, and waits until the answers are written."""
        self._hooks.release()
        if self._unanswered_hooks:
            await asyncio.wait(self._unanswered_hooks, timeout=_RELEASE_TIMEOUT_S)

    async def handle_connection(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            if not processes.is_same_user(writer.get_extra_info("socket")):
                return
            async with asyncio.timeout(_OPENING_TIMEOUT_S):
                opening = await reader.readline()
            if opening.startswith(b"hook "):
                await self._hook(opening, reader, writer)
            elif opening.startswith(programs.OPENING):
                await programs.serve(opening, reader, writer, self._monitor, self._hooks, self.ready)
            elif opening == msg.GREETING:
                await self._request(msg.REQUEST.decode(await reader.readline()), reader, writer)
            elif opening in (msg.STATUS, msg.LOCAL_STATUS):
                writer.write(self._status(with_remotes=opening == msg.STATUS).encode(errors="replace"))
            elif opening == msg.STOP:
                self._stop()
            elif opening.startswith(b"tower "):
                await self._other_protocol(int(opening.removeprefix(b"tower ")), reader, writer)
        except TowerError as error:
            writer.write(msg.encode(msg.Failed.of(error)))
        except (ConnectionError, EOFError, TimeoutError, asyncio.CancelledError):
            pass
        except (ValueError, RecursionError, msgspec.DecodeError) as error:
            log.warning("dropped a malformed connection: %s", error)
        except Exception as error:
            log.exception("a request failed")
            writer.write(msg.encode(msg.Failed(f"the daemon failed on this ({error!r}); its log has more")))
        finally:
            writer.close()

    def _status(self, with_remotes: bool) -> str:
        """Returns the status line, and below it a warning if the config is broken."""
        remotes = self._remote_hosts.statuses() if with_remotes else []
        status = one_line(self._monitor.quick_view(False), remotes) if self.ready.is_set() else "starting"
        if alert := self._config.trouble:
            return f"{status}\n{alert.message}\n"
        return f"{status}\n"

    async def _other_protocol(self, protocol: int, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """Refuses a client of another release. A newer one then replaces this daemon, and an older one gives up."""
        request = await reader.readline()
        if protocol > msg.PROTOCOL:
            raise TowerError("the running daemon is of an older version: restart it with `tower daemon stop`")
        if protocol > _LAST_PROTOCOL_NEEDING_HELLO or request != msg.encode(msg.Hello()):
            raise TowerError(f"this tower is older than the running daemon: use `{sys.executable} -m tower`")
        writer.write(msg.encode(self._welcome))

    async def _hook(self, opening: bytes, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        _, runtime, length = opening.decode().split()
        payload = await reader.readexactly(min(int(length), _MAX_PAYLOAD_BYTES))
        if task := asyncio.current_task():
            self._unanswered_hooks.add(task)
            task.add_done_callback(self._unanswered_hooks.discard)
        while self._monitor.model.orders and not self.ready.is_set():
            writer.write(b" ")
            with suppress(TimeoutError):
                await asyncio.wait_for(self.ready.wait(), HEARTBEAT_S)
        try:
            await self._hooks.answer(runtime, payload, reader, writer)
        except Exception:
            # A fault of tower's must not become the agent's.
            log.exception("a %s hook was let through after a failure", runtime)
            writer.write(b"\n")

    async def _request(self, request: msg.Request, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if isinstance(request, msg.Hello):
            writer.write(msg.encode(self._welcome))
            return
        if isinstance(request, msg.Watch) and not self.ready.is_set():
            self._no_view_is_owed.clear()
        await self.ready.wait()
        if isinstance(request, msg.Watch):
            if request.takes_prompts:
                self._prompts.count_screen(until=asyncio.ensure_future(_hangup(reader)))
                # An operator who opens a screen may have mended a login, as with `ssh-add`.
                self._remote_hosts.retry_now()
            with self._monitor.history_open() if request.history else nullcontext():
                await self._stream(request.history, writer)
        else:
            writer.write(msg.encode(await self._requests.answer(request)))

    async def _stream(self, history: bool, writer: asyncio.StreamWriter) -> None:
        """Sends updates until the client hangs up. A client that reads slowly gets fewer updates, never a backlog."""
        stale = self._monitor.changed.subscribe()
        view: View | None = None
        try:
            while True:
                await self._monitor.prepare(for_view=True)
                stale.clear()
                began = time.monotonic()
                previous = view
                view = self._monitor.quick_view(history)
                update = msg.Update.between(previous, view)
                writer.write(msg.encode(update))
                # However large the tree, drawing it takes at most a sixth of the daemon's time.
                rest = max(_FRAME_INTERVAL_S, 5 * (time.monotonic() - began))
                await writer.drain()
                self._no_view_is_owed.set()
                await asyncio.sleep(rest)
                # Rows also change with time alone, but more rarely once a view has brought nothing new.
                timeout = ROW_REFRESH_S if update.rows or update.overview else 3 * ROW_REFRESH_S
                with suppress(TimeoutError):
                    await asyncio.wait_for(stale.wait(), timeout)
        finally:
            self._monitor.changed.unsubscribe(stale)


async def _hangup(reader: asyncio.StreamReader) -> None:
    """Returns when a client that has nothing more to send is gone. A write would show that only seconds later."""
    with suppress(OSError):
        await reader.read()
