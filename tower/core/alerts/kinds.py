"""This module defines an alert. Alerts are derived from the state of a host, so each goes away with its cause."""

from typing import Annotated, Literal, get_args

from msgspec import Struct

from tower.core.export_policy import PSEUDONYMIZED, WITHHELD, ExportContext, ExportPolicy, Public

Kind = Literal[
    "asking", "unreachable", "unguarded", "low_disk", "budget", "conflict", "quota", "log_growth", "loop", "rate_limit",
    "write_refused", "task_failed", "plan_ended", "turn", "no_answer", "orphan", "silent", "unreadable",
]  # fmt: skip
URGENCY: tuple[Kind, ...] = get_args(Kind)


def _export_message(message: str, alert: "Alert", context: ExportContext) -> str:
    """A message can quote a title, a question or a command. One on a quota holds only the provider's words."""
    return message if alert.kind == "quota" else f"{alert.kind.replace('_', ' ')} {WITHHELD}"


class Alert(Struct, frozen=True):
    """An Alert is something that needs the operator."""

    kind: Kind
    thread: Public | None
    message: Annotated[str, ExportPolicy(_export_message)]
    at: float
    answerable: bool = False
    scope: Public = ""
    """For a conflict, this is the smallest target that covers all its threads."""
    lost_from: Public = ""
    """For an overwrite, this is the file."""
    host: str = ""
    about: Annotated[str, PSEUDONYMIZED] = ""
    """This tells the alert from others of its kind, where its thread does not."""


def by_urgency(alert: Alert) -> tuple[int, float, str]:
    return URGENCY.index(alert.kind), alert.at, alert.thread or ""
