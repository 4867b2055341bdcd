"""This module defines the journal, which tower follows like an agent's log. `docs/protocol.md` describes it.

A plan writes one journal for a whole run, with lines of its own for tasks and steps. Any other program writes one for
each of its threads.
"""

import time
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Struct

from tower import gate_protocol
from tower.core import events as ev
from tower.runtimes.common.numbers import Count

FILE_NAME = "run.jsonl"
"""This is the name of a plan's journal."""
VERSION = gate_protocol.VERSION


class JournalTokens(Struct):
    """JournalTokens are the counts in one line. Another program wrote them, so any may be missing."""

    input: Count = 0
    cache_read: Count = 0
    cache_write: Count = 0
    output: Count = 0

    def counted(self) -> ev.Tokens:
        return ev.Tokens(self.input or 0, self.cache_read or 0, self.cache_write or 0, self.output or 0)


class JournalEntry(Struct, omit_defaults=True):
    """A JournalEntry is one line of a journal.

    Version 1 had the types plan, task, start, step, step_end, check, agent and end. Version 2 adds retry, thread,
    request, usage, request_end, tool, tool_end, text and idle.
    """

    type: str
    thread: str
    at: Annotated[float, msgspec.Meta(gt=-1, lt=1e11)] = 0.0
    version: int = 0
    label: str = ""
    text: str = ""
    """This is the plan's file, a prompt, a command, a reason or an agent's words, depending on the type."""
    cwd: str = ""
    wave: int = 0
    call: str = ""
    waits: bool = False
    exit_code: int | None = None
    output: tuple[int, int] = (0, 0)
    """What a step printed lies between these offsets in its task's file."""
    agent: str = ""
    outcome: ev.Outcome = "done"
    printed: str = ""
    """This is a tool's result, or the end of what the command printed on which a task failed."""
    trouble: ev.Trouble | None = None
    """A retry has this if the provider refused, and then it does not count as one of a task's `retries`."""
    is_command: bool = False
    parent: str = ""
    within: str = ""
    """This is the open call, of the thread or of a new thread's parent, inside which this one began."""
    model: str = ""
    provider: str = ""
    tokens: JournalTokens | None = None
    tool: str = ""
    reads: tuple[str, ...] = ()
    writes: tuple[str, ...] = ()
    arguments: str = ""
    kind: str = ""

    @property
    def true_outcome(self) -> ev.Outcome:
        """Version 1 wrote a task that was skipped as killed."""
        return "skipped" if self.outcome == "killed" and self.text.startswith("skipped: ") else self.outcome


ENTRY_DECODER = msgspec.json.Decoder(JournalEntry)


class Journal:
    """A Journal is the log file of one run of a plan, open for writing."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(0o700, parents=True)
        self.folder = folder
        self.path = folder / FILE_NAME
        # The file stays open for the whole run, because that shows which process runs the plan.
        self._file = self.path.open("ab", buffering=0)

    def write(self, entry: JournalEntry) -> None:
        entry.at = time.time()
        # The journal only feeds the tree, so a full disk must not stop the run here.
        with suppress(OSError, UnicodeError):
            self._file.write(msgspec.json.encode(entry) + b"\n")

    def close(self) -> None:
        self._file.close()


def read_all(path: Path) -> list[JournalEntry]:
    """Returns the entries of a journal. A line that a crash or a full disk has torn is left out."""
    entries = []
    with suppress(OSError):
        for text in path.read_bytes().splitlines():
            with suppress(msgspec.DecodeError):
                entries.append(ENTRY_DECODER.decode(text))
    return entries
