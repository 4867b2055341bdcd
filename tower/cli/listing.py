"""`tower ls` and `tower orders`. Both work with no daemon, and leave none behind."""

import asyncio
import os
import sys
import time
from datetime import UTC, datetime
from typing import Any

import msgspec

from tower import config
from tower.core.orders import Order
from tower.core.text import age
from tower.core.views import Row, View
from tower.daemon import lifecycle
from tower.link import messages as msg
from tower.link.client import Client
from tower.paths import Paths

JSON_VERSION = 1
HOST = "local"


def threads(history: bool, as_json: bool) -> None:
    view = asyncio.run(current_view(history))
    if as_json:
        _print_json(_document(view))
    else:
        from tower.cli.tree import print_tree

        print_tree(view)


async def current_view(history: bool) -> View:
    from tower.runtimes import registry

    paths = Paths(os.environ)
    settings = config.load(paths.config)
    folders = tuple(str(folder) for runtime in registry.load(os.environ).values() for folder in runtime.folders())
    # A daemon that was started with another CODEX_HOME, say, cannot answer for this shell.
    if (welcome := await lifecycle.greet(paths)) and welcome.folders == folders:
        return (await Client(paths.socket).ask(msg.Look(history), msg.Update)).onto(None)

    from tower.daemon.observer import Observer

    observer = Observer(os.environ, settings)
    await observer.open_live_swarms()
    await observer.read_through(history)
    return observer.view(history)


def _document(view: View) -> dict[str, Any]:
    return {
        "threads": [_thread(row) for row in view.rows.values()],
        "conflicts": [
            {"host": HOST, "path": conflict.path, "kind": conflict.kind, "threads": conflict.threads}
            for conflict in view.overview.conflicts
        ],
        "alerts": [
            {"host": HOST, "kind": alert.kind, "thread": alert.thread, "message": alert.message}
            for alert in view.overview.alerts
        ],
    }


def _thread(row: Row) -> dict[str, Any]:
    return {
        "host": HOST,
        "id": row.id,
        "parent": row.parent,
        "runtime": row.runtime,
        "label": row.label,
        "state": row.state,
        "reason": row.reason,
        "controllable": row.control == "hooked",
        "model": row.model,
        "tokens": row.tokens,
        "cost_usd": None if row.cost is None else round(row.cost, 8),
        "files_written": [file.path for file in row.files],
        "log_bytes": row.log_bytes,
        "skipped_lines": row.skipped_lines,
    }


def orders(as_json: bool) -> None:
    standing, enforced = asyncio.run(_orders())
    if as_json:
        _print_json({"enforced": enforced, "orders": [_order(order) for order in standing]})
        return
    now = time.time()
    for order in standing:
        lapse = f", {age(order.until - now)} left" if order.until else ""
        print(f"{order}  ({order.scope}, given {age(now - order.placed_at)} ago{lapse})")
    if not standing:
        print("no orders stand")
    elif not enforced:
        print("The daemon is not running, so these hold nothing until `tower daemon start`.")


async def _orders() -> tuple[list[Order], bool]:
    from tower.store.database import open_store

    paths = Paths(os.environ)
    config.load(paths.config)
    stored: list[Order] = []
    if paths.database.exists():
        async with open_store(paths.database) as store:
            stored, _ = await store.load()
    return [order for order in stored if not order.has_lapsed(time.time())], await lifecycle.greet(paths) is not None


def _order(order: Order) -> dict[str, Any]:
    return {
        "host": HOST,
        "kind": order.kind,
        "target": str(order.scope),
        "label": order.label,
        "limit": order.limit,
        "placed_at": _iso(order.placed_at),
        "until": None if order.until is None else _iso(order.until),
    }


def _iso(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).isoformat(timespec="seconds")


def _print_json(fields: dict[str, Any]) -> None:
    sys.stdout.buffer.write(msgspec.json.format(msgspec.json.encode({"version": JSON_VERSION} | fields)) + b"\n")
