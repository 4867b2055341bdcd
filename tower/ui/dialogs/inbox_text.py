"""This module draws a prompt for the inbox. All of it is an agent's text, and none of it is markup."""

from collections.abc import Collection
from itertools import zip_longest

from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from tower.core.answers import ALWAYS, InboxEntry, Permission, is_permission
from tower.core.events import Prompt
from tower.core.text import escaped, line, prose
from tower.ui.dialogs.diffs import coloured
from tower.ui.theme.styles import fg

_MAX_CONTEXT_CHARS = 200
_MAX_SHOWN_CHARS = 200_000
"""More than this would take the screen seconds to lay out."""
_MAX_COLOURED_LINE_CHARS = 4000
"""A coloured diff clips longer lines."""


def page(entry: InboxEntry, part: int) -> RenderableType:
    """Returns the thread's task and last words, and then the permission or this part of the question."""
    permission = entry.permission
    context = Table.grid(padding=(0, 2))
    for label, text in (("Task", entry.task), ("Said", entry.said), ("Why", permission.purpose if permission else "")):
        if text:
            context.add_row(Text(label, fg("faint")), Text(line(text, _MAX_CONTEXT_CHARS), overflow="fold"))
    parts: list[RenderableType] = [context, Text()] if context.row_count else []
    if permission:
        return Group(*parts, *_permission(permission))
    prompts = entry.question.prompts
    number = f"({part + 1}/{len(prompts)}) " if len(prompts) > 1 else ""
    asked = prompts[part].text if prompts else entry.question.text
    parts.append(Text(number + prose(asked, _MAX_SHOWN_CHARS), "bold", overflow="fold"))
    if entry.caveat:
        parts.append(Text(entry.caveat, fg("warning")))
    return Group(*parts)


def _permission(permission: Permission) -> list[RenderableType]:
    parts: list[RenderableType] = [Text(f"{escaped(permission.heading)}:", "bold", overflow="fold")]
    if len(permission.text) > _MAX_SHOWN_CHARS:
        warning = f"Only {_MAX_SHOWN_CHARS:,} of its {len(permission.text):,} characters are shown."
        parts.append(Text(f"{warning} `tower answer THREAD` prints all.", fg("danger", bold=True)))
    text = escaped(permission.text[:_MAX_SHOWN_CHARS])
    is_coloured = permission.is_diff and max(map(len, text.split("\n"))) <= _MAX_COLOURED_LINE_CHARS
    return [*parts, Padding(coloured(text) if is_coloured else Text(text, overflow="fold"), (0, 0, 0, 2))]


def options(entry: InboxEntry, prompt: Prompt, ticked: Collection[int]) -> list[Text]:
    """Returns a line for each option, with what it means."""
    width = max((len(line(option)) for option in prompt.options), default=0)
    lines = []
    for index, (option, meaning) in enumerate(zip_longest(prompt.options, prompt.descriptions, fillvalue="")):
        if option == ALWAYS and is_permission(prompt) and entry.permission:
            meaning = entry.permission.always
        box = ("[x] " if index in ticked else "[ ] ") if prompt.multiple else ""
        label = line(option).ljust(width) if meaning else line(option)
        lines.append(Text.assemble(box, label, (f"  {line(meaning, 1000)}" if meaning else "", "italic")))
    return lines
