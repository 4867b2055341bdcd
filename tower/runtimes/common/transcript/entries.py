"""This module makes a transcript's entries from the pieces that all runtimes' records have."""

import difflib
import json
import re
from typing import Any

from tower.core.text import harmless, size
from tower.core.transcript import Entry, Kind
from tower.runtimes.common.records import text_at
from tower.runtimes.common.tool_call import ToolCall
from tower.runtimes.common.transcript.long_lines import CUT_MARK

MAX_TEXT_CHARS = 100_000
COMPACTED = "The conversation was compacted."

_MAX_OUTPUT_CHARS = 32_000
_PATH_KEYS = ("file_path", "filePath", "notebook_path", "path")
_FROM_TOWER = re.compile(r"\A\W*tower\b|\boperator in tower\b", re.IGNORECASE)
_MAX_COMPARED_LINES = 1000
"""To compare lines takes quadratic time, so a longer edit is shown as all the old lines and all the new ones."""


def clipped(text: str, limit: int = MAX_TEXT_CHARS) -> str:
    """Makes text harmless. If it is too long, a note takes the place of its middle."""
    head, *rest = CUT_MARK.split(text) if "\ue000" in text else [text]
    if len(text) <= limit and not rest:
        return harmless(text).strip("\n").rstrip()
    tail = rest[-1] if rest else text
    total = len(text) + sum(map(int, rest[::2]))
    head = head[: limit // 2]
    tail = tail[-(limit // 2) :]
    note = f"[… {size(total - len(head) - len(tail))} cut by tower; the log has all of it …]"
    return f"{harmless(head)}\n{note}\n{harmless(tail)}".strip("\n").rstrip()


def words(at: float, kind: Kind, text: str) -> list[Entry]:
    """Returns an entry for the text, unless it is blank."""
    shown = clipped(text)
    return [Entry(at, kind, shown)] if shown else []


def told_by_tower(at: float, text: str) -> list[Entry]:
    """Returns a note if the text is tower's. Runtimes log it among their own reminders, which are left out."""
    return words(at, "note", text) if _FROM_TOWER.search(text[:2000]) else []


def turn_ended(at: float, how: str, why: str = "") -> list[Entry]:
    """Returns the note for a turn that did not end well."""
    return words(at, "note", f"The turn {how}: {why}" if why else f"The turn {how}.")


def text_of(content: Any) -> str:
    """Returns the text in a message's content, which is a string or a list of blocks."""
    if not isinstance(content, list):
        return content if isinstance(content, str) else ""
    texts = ("[an image]" if "image" in text_at(block, "type") else text_at(block, "text") for block in content)
    return "\n".join(filter(None, texts))


def result(at: float, call: str, output: str, outcome: str = "") -> Entry:
    return Entry(at, "result", clipped(output, _MAX_OUTPUT_CHARS), call, outcome=outcome)


def exit_outcome(code: object) -> str:
    return f"exit {code}" if isinstance(code, int) and code != 0 else ""


def command(at: float, call: str, text: str) -> Entry:
    return Entry(at, "call", clipped(text), call, form="command")


def tool_call(at: float, call: str, described: ToolCall, given: Any, brief: bool) -> Entry:
    """Returns the entry for a call. `given` is the tool's input."""
    if described.command:
        return command(at, call, described.command)
    if described.files:
        verb = described.summary.partition(" ")[0]
        text = clipped(f"{verb} {', '.join(path for path, _ in described.files)}")
        diff = "" if brief else clipped(proposed_diff(given))
        return Entry(at, "call", text, call, diff, "diff" if diff else "")
    if brief:
        return Entry(at, "call", described.summary, call)
    task = text_at(given, "prompt", "message") if described.child else ""
    return Entry(at, "call", described.summary, call, clipped(task or _arguments(given, described.summary)))


def _arguments(given: Any, summary: str) -> str:
    """Lists the arguments that the summary does not show already."""
    if not isinstance(given, dict):
        return given if isinstance(given, str) else ""
    values = {
        name: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        for name, value in given.items()
    }
    return "\n".join(f"{name}: {value}" for name, value in values.items() if not summary.endswith(f" {value}"))


def proposed_diff(given: Any) -> str:
    """Returns the change that a tool's input asks for as a unified diff, or an empty string if it asks for none."""
    patch = given if isinstance(given, str) else text_at(given, "patchText", "command", "cmd", "input")
    if "*** Begin Patch" in patch:
        return _diff_of_patch(patch)
    path = text_at(given, *_PATH_KEYS)
    if not path:
        return ""
    lines = []
    for edit in given["edits"] if isinstance(given.get("edits"), list) else [given]:
        old = text_at(edit, "old_string", "oldString")
        new = text_at(edit, "new_string", "newString", "new_source", "content")
        lines += _hunks(old.splitlines(), new.splitlines())
    return "\n".join([diff_header(path, path), *lines]) if lines else ""


def diff_header(old_path: str, new_path: str) -> str:
    return f"--- {old_path}\n+++ {new_path}"


def _hunks(old: list[str], new: list[str]) -> list[str]:
    """An edit does not say where in the file it applies, so its hunks have no line numbers."""
    if max(len(old), len(new)) > _MAX_COMPARED_LINES:
        return ["@@", *(f"-{line}" for line in old), *(f"+{line}" for line in new)]
    lines = list(difflib.unified_diff(old, new, lineterm=""))[2:]
    return ["@@" if line.startswith("@@") else line for line in lines]


def _diff_of_patch(patch: str) -> str:
    """Converts a patch in the `*** Begin Patch` format of Codex and OpenCode."""
    lines: list[str] = []
    path = ""
    body = patch.partition("*** Begin Patch")[2].partition("*** End Patch")[0]
    for line in body.strip("\n").splitlines():
        verb, _, name = line.partition(": ")
        if verb == "*** Add File":
            lines.append(diff_header("/dev/null", name))
        elif verb == "*** Delete File":
            lines.append(diff_header(name, "/dev/null"))
        elif verb == "*** Update File":
            path = name
            lines.append(diff_header(path, path))
        elif verb == "*** Move to":
            lines[-1:] = [diff_header(path, name)]
        elif not line.startswith("*** "):
            lines.append(line)
    return "\n".join(lines)
