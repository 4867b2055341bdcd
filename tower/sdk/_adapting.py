"""The adapters for frameworks share these few conversions."""

from collections.abc import Mapping

from tower import sdk

TASK_LENGTH = 200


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
