"""This module turns the lines of a journal into the transcript of a thread, of a plan, or of one of its tasks."""

from contextlib import suppress

from tower.core.text import sentence
from tower.core.transcript import Entry, Kind
from tower.journals import journal
from tower.journals.journal import JournalEntry
from tower.runtimes.base import Log
from tower.runtimes.common.records import decode
from tower.runtimes.common.transcript import entries
from tower.runtimes.common.transcript.long_lines import cut_mark

_KEPT_OUTPUT_BYTES = 1 << 16
"""This much is read from each end of a step's output."""
_TEXT_KINDS: dict[str, Kind] = {"": "said", "said": "said", "prompt": "prompt", "thought": "thought"}
_TOOL_OUTCOMES = {"failed": "failed", "killed": "cut short", "skipped": "refused"}


class JournalTranscriber:
    """A JournalTranscriber shows a thread as its prompt and its steps, and a plan as one call for each task."""

    def __init__(self, log: Log, thread: str, brief: bool) -> None:
        self._log = log
        self._thread = thread
        self._brief = brief
        self._tasks: dict[str, JournalEntry] = {}

    def entries(self, line: bytes) -> list[Entry]:
        record = decode(journal.ENTRY_DECODER, line)
        if record.thread == self._thread:
            return self._own(record)
        return self._task_of_plan(record) if self._thread == self._log.about.thread else []

    def _own(self, record: JournalEntry) -> list[Entry]:
        match record.type:
            case "task" | "thread":
                return entries.words(record.at, "prompt", record.text)
            case "text" if not (self._brief and record.kind == "thought"):
                return entries.words(record.at, _TEXT_KINDS.get(record.kind, "note"), record.text)
            case "tool":
                return [self._tool_call(record)]
            case "tool_end" if not self._brief:
                outcome = entries.exit_outcome(record.exit_code) or _TOOL_OUTCOMES.get(record.outcome, "")
                return [entries.result(record.at, record.call, record.printed, outcome)]
            case "start" if record.cwd:
                return entries.words(record.at, "note", f"The task started in {record.cwd}.")
            case "step" if record.waits:
                return [Entry(record.at, "call", entries.clipped(record.text), record.call)]
            case "step":
                return [entries.command(record.at, record.call, record.text)]
            case "step_end" if not self._brief:
                outcome = entries.exit_outcome(record.exit_code)
                return [entries.result(record.at, record.call, self._output(record), outcome)]
            case "retry":
                return entries.words(record.at, "note", sentence(record.text))
            case "agent":
                return entries.words(record.at, "note", f"Its agent is the thread {record.agent}.")
            case "end":
                return entries.words(record.at, "note", f"Ended as {record.outcome}. {record.text}")
        return []

    def _tool_call(self, record: JournalEntry) -> Entry:
        files = ", ".join(dict.fromkeys((*record.writes, *record.reads)))
        details = "" if self._brief else entries.clipped(record.arguments)
        if record.text:
            return Entry(record.at, "call", entries.clipped(record.text), record.call, details, "command")
        if files:
            return Entry(record.at, "call", entries.clipped(f"{record.tool} {files}"), record.call, details)
        return Entry(record.at, "call", entries.clipped(f"{record.tool} {record.arguments}"), record.call)

    def _task_of_plan(self, record: JournalEntry) -> list[Entry]:
        if record.type == "task":
            self._tasks[record.thread] = record
            return []
        task = self._tasks.get(record.thread)
        name = task.label if task else record.thread
        if record.type == "start":
            detail = entries.clipped(task.text) if task else ""
            return [Entry(record.at, "call", entries.clipped(f"task {name}"), record.thread, detail)]
        if record.type == "end" and not self._brief:
            outcome = "" if record.outcome == "done" else record.outcome
            return [entries.result(record.at, record.thread, f"{name}: {record.text or record.outcome}", outcome)]
        return []

    def _output(self, step_end: JournalEntry) -> str:
        """Reads what a step wrote to its task's file. Older journals do not say where that is."""
        start, end = step_end.output
        with suppress(OSError), (self._log.path.parent / f"{self._thread}.log").open("rb") as file:
            file.seek(start)
            cut = end - start - 2 * _KEPT_OUTPUT_BYTES
            if cut <= 0:
                return file.read(end - start).decode(errors="replace")
            head = file.read(_KEPT_OUTPUT_BYTES)
            file.seek(end - _KEPT_OUTPUT_BYTES)
            return (head + cut_mark(cut) + file.read(_KEPT_OUTPUT_BYTES)).decode(errors="replace")
        return ""
