"""This module holds `tower wait` and `tower dismiss`."""

import asyncio
import time
from contextlib import suppress
from math import inf

from tower.cli.common import connections
from tower.cli.common.output import print_json
from tower.core.errors import TowerError
from tower.core.text import count, line
from tower.core.view.hosts import LOCAL, qualified
from tower.link import messages as msg

_POLL_INTERVAL_S = 0.25


def wait(target: str, timeout_s: float | None, as_json: bool) -> None:
    """Returns when the target has ended or needs a person. Raises if the time runs out first."""
    connections.tolerate_bad_config()
    outlook = connections.run(_poll(line(target), inf if timeout_s is None else timeout_s))
    if outlook.needs:
        outcome = "needs_you"
    elif outlook.unfinished:
        outcome = "timeout"
    else:
        outcome = "ended"

    if as_json:
        needs = [
            {"host": need.host or LOCAL, "thread": need.thread, "label": need.label, "reason": need.reason}
            for need in outlook.needs
        ]
        print_json({"outcome": outcome, "needs": needs, "unfinished": outlook.unfinished})
    elif outcome == "ended":
        print(f"{line(target)} has ended")
    else:
        for need in outlook.needs:
            print(line(f"{qualified(need.host, need.thread)} {need.label}: {need.reason}", 400))
    if outcome == "timeout":
        raise TowerError(f"timed out, with {count(outlook.unfinished, 'thread')} still at work")


async def _poll(target: str, timeout_s: float) -> msg.Outlook:
    deadline = time.monotonic() + timeout_s
    fleet = connections.fleet()
    # This starts the daemons. A host that is down is an error only if the target is there, which the poll finds out.
    with suppress(TowerError):
        await fleet.ask(msg.Hello(), msg.Welcome)
    outlook = await fleet.ask(msg.Poll(target, is_first=True), msg.Outlook)
    while outlook.unfinished and not outlook.needs and time.monotonic() < deadline:
        await asyncio.sleep(min(_POLL_INTERVAL_S, deadline - time.monotonic()))
        outlook = await fleet.ask(msg.Poll(target), msg.Outlook)
    return outlook


def dismiss(target: str) -> None:
    connections.tolerate_bad_config()
    print(*connections.ask(msg.Dismiss(line(target)), msg.TextReply).lines, sep="\n")
