"""This module groups the commands in `tower --help` as docs/commands.md does."""

from typing import Any

from typer.core import TyperGroup

SECTIONS = {
    "Watch": ("demo", "ls", "log", "status", "events", "wait", "metrics"),
    "Talk": ("answer", "tell", "dismiss"),
    "Control": (
        "pause", "resume", "kill", "serialize", "throttle", "rate", "quota", "waves", "budget", "tools", "guard",
        "model", "process", "orders", "undo",
    ),
    "Plans and review": ("run", "review", "accept", "revert", "recover"),
    "History": ("search", "spend", "replay", "report", "export", "du", "clean", "restore"),
    "Setup": ("attach", "detach", "doctor", "config", "host", "daemon"),
}  # fmt: skip
_SUMMARY_LENGTH = 200
"""This is longer than any first sentence, so that a summary is wrapped and never cut off."""


class SectionedGroup(TyperGroup):
    """A SectionedGroup is a group of commands whose help lists them under headings."""

    # The types of both arguments are private to Typer.
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, self.commands))
        for heading, names in SECTIONS.items():
            rows = [(name.ljust(width), self.commands[name].get_short_help_str(_SUMMARY_LENGTH)) for name in names]
            with formatter.section(heading):
                formatter.write_dl(rows)
