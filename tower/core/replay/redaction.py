"""Takes out of a recording what was said and written, and leaves what happened."""

import re
from collections import defaultdict
from itertools import count

from msgspec.structs import replace

from tower.core import events as ev
from tower.core.replay.gate_log import Restrained
from tower.core.verdicts import CUT_OFF

WITHHELD = "(not exported)"
_PROGRAM = re.compile(r"[\w./-]+(?=\s|$)")
_PLAIN_REASONS = ("", CUT_OFF, "interrupted", "idle")
_NAMES = 3
"""A label of more words than this is a phrase, and can be a piece of a prompt."""


class Redactor:
    def __init__(self, events: list[ev.Event]) -> None:
        # A checksum would let a short line be guessed. Only whether two are equal matters.
        self._numbers: defaultdict[int, int] = defaultdict(count(1).__next__)
        self._tasks: defaultdict[str, list[str]] = defaultdict(list)
        self._roots = {event.thread for event in events}
        for event in events:
            if isinstance(event, ev.ThreadDescribed | ev.SpawnRequested):
                self._tasks[event.thread] += [" ".join(event.task.split())] if event.task else []
                self._roots -= {event.thread} if event.parent else set()

    def _label(self, thread: str, label: str) -> str:
        """A root's title is made from its prompt. A child's name stays, unless it is the start of its task."""
        if thread in self._roots:
            return label.partition(": ")[0]
        quotes = any(task.startswith(label.removesuffix("…")) for task in self._tasks[thread])
        return "" if label.endswith("…") or (quotes and len(label.split()) > _NAMES) else label

    def _lines(self, checksums: frozenset[int]) -> frozenset[int]:
        return frozenset(self._numbers[checksum] for checksum in checksums)

    def redact(self, event: ev.Event) -> ev.Event:
        name = event.thread
        match event:
            case ev.ThreadDescribed():
                label, alias = (self._label(name, text or "") or None for text in (event.label, event.alias))
                return replace(event, task=event.task and WITHHELD, label=label, alias=alias)
            case ev.SpawnRequested():
                return replace(event, task="", label=self._label(name, event.label))
            case ev.EndReported():
                return replace(event, label=self._label(name, event.label))
            case ev.TurnEnded():
                # The words of a provider's refusal are what a post-mortem is for. Any other may quote the agent.
                reason = event.reason if event.trouble or event.reason in _PLAIN_REASONS else ""
                error = event.error if event.trouble else event.error and WITHHELD
                return replace(event, answer=event.answer and WITHHELD, reason=reason, error=error)
            case ev.RequestRetried() if event.error and not event.trouble:
                return replace(event, error="the model request failed")
            case ev.ToolStarted():
                spawn = event.spawn and ev.Spawn(event.spawn.id, "", "", event.spawn.place)
                fingerprint = event.fingerprint and self._numbers[event.fingerprint]
                return replace(
                    event, summary=event.tool or "a tool", command=None, spawn=spawn, fingerprint=fingerprint
                )
            case ev.FileWritten():
                kept = None if event.kept is None else self._lines(event.kept)
                return replace(event, added=self._lines(event.added), removed=self._lines(event.removed), kept=kept)
            case ev.CheckRan():
                return replace(event, command=found[0] if (found := _PROGRAM.match(event.command)) else "a check")
            case ev.QuestionAsked():
                return ev.QuestionAsked(name, event.at, "a question for you", event.call)
            case ev.LogRead():
                return replace(event, path=event.key)
            case Restrained() if (hold := event.restraint.hold) and hold.order and hold.order.kind == "tools":
                why = hold.why and "a call waits for your approval"
                return replace(event, restraint=replace(event.restraint, hold=replace(hold, why=why)))
        return event
