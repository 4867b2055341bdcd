"""This module makes a transcript for a thread that has no log, from the little text that tower itself has kept."""

from collections.abc import Iterable, Iterator

from tower.core import events as ev
from tower.core.text import prose
from tower.core.transcript import Entry, Form
from tower.core.view.types import Detail, Row

GONE = "The log is gone. This is what tower recorded, which has no output and shortens long texts."
NO_LOG = "This thread has no log that tower can read. This is what tower knows of it."


def from_events(events: Iterable[ev.Event]) -> list[Entry]:
    """Makes entries from the events of one thread, which must be in order."""
    return _numbered(_entries_of_events(events))


def _entries_of_events(events: Iterable[ev.Event]) -> Iterator[Entry]:
    prompt = ""
    calls: set[str] = set()
    for event in events:
        match event:
            case ev.ThreadDescribed() | ev.SpawnRequested() if event.task and event.task != prompt:
                prompt = event.task
                yield Entry(event.at, "prompt", prose(prompt))
            # A call is recorded once from the log and once from its hook.
            case ev.ToolStarted() if event.call not in calls:
                calls.add(event.call)
                form: Form = "command" if event.command else ""
                yield Entry(event.at, "call", prose(event.command or event.summary), event.call, form=form)
            case ev.ToolEnded() if _outcome(event.result):
                yield Entry(event.at, "result", "", event.call, outcome=_outcome(event.result))
            case ev.TurnEnded() if event.answer:
                yield Entry(event.at, "said", prose(event.answer))
            case ev.TurnEnded() if event.outcome != "done":
                yield Entry(
                    event.at, "note", prose(f"The turn ended as {event.outcome}. {event.error or event.reason}")
                )


def from_detail(row: Row, detail: Detail) -> list[Entry]:
    """Makes entries for a live thread that is known only by its hooks, or has not begun."""
    entries = [Entry(row.born, "prompt", prose(detail.task))] if detail.task else []
    entries += [
        Entry(call.started, "call", prose(call.summary), outcome=_outcome(call.result)) for call in detail.calls
    ]
    if detail.answer:
        entries.append(Entry(row.since, "said", prose(detail.answer)))
    return _numbered(entries)


def _outcome(result: str) -> str:
    return "" if result == "exit 0" else prose(result)


def _numbered(entries: Iterable[Entry]) -> list[Entry]:
    numbered = list(entries)
    for index, entry in enumerate(numbered):
        entry.index = index
    return numbered
