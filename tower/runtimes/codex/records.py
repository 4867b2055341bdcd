"""This module gives the shape of a rollout's lines. Fields that tower does not use are never decoded."""

from contextlib import suppress
from typing import Annotated, Any

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import astuple

from tower.core.events import Tokens, Window
from tower.runtimes.common.numbers import Count


class Usage(Struct, frozen=True, gc=False):
    """A Usage holds token counts as Codex logs them, for one request or as a running total."""

    input_tokens: Count = 0
    cached_input_tokens: Count = 0
    cache_write_input_tokens: Count = 0
    output_tokens: Count = 0

    def tokens(self) -> Tokens:
        """Codex counts both cache figures inside the input, and reasoning inside the output."""
        read = self.cached_input_tokens or 0
        written = self.cache_write_input_tokens or 0
        return Tokens(max(0, (self.input_tokens or 0) - read - written), read, written, self.output_tokens or 0)

    def since(self, earlier: "Usage") -> "Usage":
        pairs = zip(astuple(self), astuple(earlier), strict=True)
        return Usage(*(max(0, (now or 0) - (then or 0)) for now, then in pairs))


class Totals(Struct, gc=False):
    """Totals is the content of a `token_count` event: the running total, and the last request's usage."""

    total_token_usage: Usage | None = None
    last_token_usage: Usage | None = None
    model_context_window: Count = None


class Change(Struct, gc=False):
    """A Change is what a patch did to one file."""

    type: str = ""
    content: str | None = None
    unified_diff: str | None = None
    move_path: str | None = None


class SlimItem(Struct, gc=False):
    """A SlimItem is an Item without the fields that only a transcript shows."""

    type: str = ""
    status: Any = None
    changes: dict[str, Change] | None = None
    command: list[str] | str | None = None
    cwd: str | None = None
    exit_code: int | None = None
    content: Raw = Raw(b"null")

    @property
    def is_command(self) -> bool:
        """This says that the item is a command that has run."""
        return self.type == "CommandExecution" and bool(self.command) and self.status != "declined"


class Item(SlimItem, gc=False):
    """An Item is a finished piece of a turn, such as a command, a patch or a message."""

    id: str = ""
    aggregated_output: Raw = Raw(b"null")


class Payload(Struct, gc=False):
    """A Payload has the fields of all record types, so that one pass decodes any line."""

    type: Any = None
    # These come from session_meta and turn_context.
    id: str | None = None
    session_id: str | None = None
    parent_thread_id: str | None = None
    forked_from_id: str | None = None
    source: Any = None
    agent_path: str | None = None
    agent_nickname: str | None = None
    agent_role: str | None = None
    cli_version: str | None = None
    model_provider: str | None = None
    subagent_history_start_ordinal: int | None = None
    history_base: Any = None
    git: Any = None
    cwd: str | None = None
    model: str | None = None
    service_tier: Any = None
    thread_settings: Any = None
    thread_name: Any = None
    # These describe a turn's start or end.
    turn_id: str | None = None
    model_context_window: Count = None
    last_agent_message: str | None = None
    error: Any = None
    reason: Any = None
    message: Raw = Raw(b"null")
    # These hold token counts.
    thread_id: str | None = None
    response_id: str | None = None
    usage: Usage | None = None
    info: Totals | None = None
    rate_limits: Any = None
    # These describe tool calls and messages.
    name: str | None = None
    call_id: str | None = None
    arguments: Any = None
    input: Any = None
    action: Any = None
    output: Raw = Raw(b"null")
    content: Raw = Raw(b"null")
    summary: Raw = Raw(b"null")
    role: str | None = None
    item: Item | None = None
    success: bool | None = None
    changes: dict[str, Change] | None = None


class Record(Struct, gc=False):
    """A Record is one line of a rollout."""

    type: str
    timestamp: str | None = None
    ordinal: int | None = None
    payload: Payload = msgspec.field(default_factory=Payload)


class _LoggedWindow(Struct):
    """A _LoggedWindow says how much of a subscription's allowance for one period has been used."""

    used_percent: Annotated[float, msgspec.Meta(ge=0, le=1000)]
    window_minutes: Count = None
    resets_at: Count = None


def windows(limits: Any) -> tuple[Window, ...]:
    """Decodes the rate-limit windows apart from their line, so that a new shape cannot cost its token count."""
    # A model may have an allowance of its own, which says nothing about the plan's.
    if not isinstance(limits, dict) or limits.get("limit_id") not in (None, "codex"):
        return ()
    found = []
    for name in ("primary", "secondary"):
        if not limits.get(name):
            continue
        with suppress(msgspec.ValidationError):
            window = msgspec.convert(limits[name], _LoggedWindow)
            found.append(Window(window.window_minutes, window.used_percent, window.resets_at))
    return tuple(found)


RECORD = msgspec.json.Decoder(Record)
PAYLOAD = msgspec.json.Decoder(Payload)
ANY = msgspec.json.Decoder()
