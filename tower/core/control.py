"""Whether an order can reach a thread, and if not, what would fix that."""

from typing import Literal

from msgspec import Struct

from tower.core.thread import Thread

Control = Literal["hooked", "expected", "watch", "past"]
"""
hooked    its hooks have been seen
expected  its hooks are installed and it should load them, but it has not taken a step since
watch     tower sees its log and nothing more
past      it is a picture from a recording
"""

_LOADING = 3.0
"""Seconds that a running agent may take to notice new hooks."""


class HookStatus(Struct, frozen=True):
    """The standing of one runtime's hooks."""

    runtime: str
    title: str
    attached: bool
    changed_at: float
    """When they were last installed or removed."""
    listening_at: float | None
    """Since when a daemon has been there to hear them."""
    loads_live: bool
    """Whether a process that is already running picks them up."""
    heard_at: float | None = None
    """When one last fired, to the nearest few seconds."""
    built_in: bool = False
    """It is a part of tower, which needs no attach."""


def control(thread: Thread, reach: HookStatus | None) -> tuple[Control, str]:
    if reach is None:
        return "watch", "its runtime is not known yet"
    hooked_at = thread.hooked_at if thread.hooked_at and thread.hooked_at >= reach.changed_at else None
    if not (reach.attached or hooked_at or thread.is_stand_in):
        return "watch", f"run `tower attach {reach.runtime}` to control it"
    if reach.listening_at is None:
        return "watch", "the daemon is not running: `tower daemon start`"
    # A hook comes before every reply, so two replies in a row without one mean that hooks are being skipped.
    if thread.replies[0] > (hooked_at or max(reach.changed_at + _LOADING, reach.listening_at)):
        return "watch", f"its hooks are not firing: restart {reach.title} with hooks allowed"
    if hooked_at or thread.is_stand_in:
        return "hooked", "its hooks answer to tower"
    if thread.process and thread.process.started < reach.changed_at and not (reach.loads_live or thread.direct):
        return "watch", f"it began before `tower attach`: restart {reach.title} to control it"
    return "expected", "hooks are installed; an order takes hold at its next step"
