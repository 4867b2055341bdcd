"""This module runs a runtime's blocking work in a worker thread.

`tower spend` and `tower search` load every runtime and have no event loop. To import asyncio would take a tenth of
their time, so runtimes import it only inside their coroutines.
"""

from collections.abc import Callable
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")


async def off_loop(work: Callable[P, T], *arguments: P.args, **options: P.kwargs) -> T:
    import asyncio

    return await asyncio.to_thread(work, *arguments, **options)
