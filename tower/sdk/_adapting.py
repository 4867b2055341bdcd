"""The adapters for frameworks share these few functions."""

from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from contextlib import nullcontext
from typing import TypeVar

from tower import sdk

TASK_LENGTH = 200

_Event = TypeVar("_Event")


def task_of(prompt: str, transcript: bool) -> str:
    """Without a transcript only the start of the prompt is kept, to tell a thread from other runs of the same agent."""
    return prompt if transcript else prompt.strip().partition("\n")[0][:TASK_LENGTH]


def tool_call(name: str, arguments: object, thread: sdk.Thread | None = None) -> sdk.Tool:
    """Describes a call. No framework says which tools are shells, so an argument named `command` is taken as one."""
    command = arguments.get("command") if isinstance(arguments, Mapping) else None
    return sdk.tool(name, command=command if isinstance(command, str) else "", arguments=arguments, thread=thread)


def report_usage(
    request: sdk.Request, *, prompt: int, output: int, cache_read: int, cache_write: int, model: str | None
) -> None:
    """Reports a reply's tokens. The frameworks count cached ones within the prompt, and tower counts them apart."""
    uncached = max(prompt - cache_read - cache_write, 0)
    request.usage(input=uncached, output=output, cache_read=cache_read, cache_write=cache_write, model=model or "")


async def read_stream(events: AsyncIterator[_Event], thread: sdk.Thread | None) -> AsyncGenerator[_Event]:
    """Passes on a model's events, and closes its stream. It raises Killed once the thread has been killed."""
    try:
        while True:
            # A kill may cancel the task only while it waits here, and not while the reader handles an event.
            with thread.use() if thread else nullcontext():
                event = await anext(events, None)
            if event is None:
                return
            yield event
    finally:
        # A model's stream need not be a generator.
        if close := getattr(events, "aclose", None):
            await close()
