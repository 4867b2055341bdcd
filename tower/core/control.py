"""This module says whether an order can reach a thread, and what would fix that if it cannot."""

from typing import Literal

from msgspec import Struct

from tower.core.thread import Thread

Control = Literal["hooked", "expected", "watch", "past"]
"""A Control says how far tower can act on a thread.

hooked    its hooks have been seen
expected  its hooks are installed and it should load them, but it has not taken a step since
watch     tower sees its log and nothing more
past      it is a picture from a recording
"""

_HOOK_LOAD_S = 3.0
"""A running agent may take this long to notice new hooks."""


class HookStatus(Struct, frozen=True):
    """A HookStatus says whether one runtime's hooks are installed, and whether they are heard."""

    runtime: str
    title: str
    attached: bool
    changed_at: float
    """The hooks were last installed or removed at this time."""
    listening_at: float | None
    """A daemon has been there to hear them since this time."""
    loads_live: bool
    """A process that is already running picks up new hooks."""
    heard_at: float | None = None
    """A hook last fired at this time, to the nearest few seconds."""
    built_in: bool = False
    """The runtime is a part of tower, and needs no attach."""


def control(thread: Thread, hooks: HookStatus | None) -> tuple[Control, str]:
    """Returns the thread's control, with the reason in words."""
    if hooks is None:
        return "watch", "its runtime is not known yet"
    hooked_at = thread.hooked_at if thread.hooked_at and thread.hooked_at >= hooks.changed_at else None
    if not (hooks.attached or hooked_at or thread.is_stand_in):
        return "watch", f"run `tower attach {hooks.runtime}` to control it"
    if hooks.listening_at is None:
        return "watch", "the daemon is not running: `tower daemon start`"
    # A hook comes before every reply, so two replies in a row without one mean that hooks are being skipped.
    if thread.replies[0] > (hooked_at or max(hooks.changed_at + _HOOK_LOAD_S, hooks.listening_at)):
        return "watch", f"its hooks are not firing: restart {hooks.title} with hooks allowed"
    if hooked_at or thread.is_stand_in:
        return "hooked", "controllable"
    if thread.process and thread.process.started < hooks.changed_at and not (hooks.loads_live or thread.direct):
        return "watch", f"it began before `tower attach`: restart {hooks.title} to control it"
    return "expected", "hooks are installed; an order applies from its next step"


def obeys(thread: Thread, thread_control: Control, kind: str) -> bool:
    """Says whether an order of this kind has an effect. A kill also works where a thread can be reached directly."""
    return thread_control != "watch" or (kind == "kill" and thread.direct)
