"""This module holds what `tower spend` and `tower search` share.

Once the logs are indexed, imports are most of these commands' time. So with no remote host they call the `history`
package directly, and all that reaches other hosts is imported only where it is used.
"""

import os
import sys
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from typing import TYPE_CHECKING, TypeVar

from tower import config
from tower.cli.common import invocation
from tower.cli.common.output import host_field
from tower.cli.common.progress import reading
from tower.core.errors import TowerError
from tower.core.text import line
from tower.paths import Paths

if TYPE_CHECKING:
    from tower.fleet.router import Fleet
    from tower.link import messages as msg

R = TypeVar("R", "msg.Expenses", "msg.Found")

_WHOLE = 1000
"""A host reports its progress as a share, and the bar takes whole numbers."""


def settings_if_alone() -> config.Config | None:
    """Returns the config, unless the command has to ask other hosts too."""
    settings = config.load(Paths(os.environ).config)
    return None if invocation.hosts or (settings.hosts and not invocation.seen_as) else settings


def ask(question: "Callable[[Fleet], AsyncGenerator[R, None]]") -> tuple[R, list[str]]:
    """Returns the answer of all the hosts together, and a line that names any which failed."""
    from tower.cli.common import connections

    replies: list[R] = []

    async def collect(progress: Callable[[int, int], None]) -> None:
        async with aclosing(question(connections.fleet())) as stream:
            async for reply in stream:
                replies[:] = [reply]
                if reply.progress is not None:
                    progress(round(reply.progress * _WHOLE), _WHOLE)

    try:
        with reading(counts_bytes=False) as progress:
            connections.run(collect(progress))
    except TowerError as error:
        if not replies:
            raise
        return replies[0], [str(error)]
    return replies[0], []


def report_missed(troubles: list[str]) -> None:
    if troubles:
        from tower.cli.common import connections

        connections.report_missed(troubles)


def warn(words: str) -> None:
    print(f"tower: {line(words, 1000)}", file=sys.stderr)


def host_name(host: str) -> str:
    return host_field(host)["host"]
