"""This module finds write conflicts.

Two threads conflict when both wrote one file, and the later one was alive at the earlier write, or replaced the file
from a read that is older than that write.
"""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import groupby
from math import inf
from typing import TYPE_CHECKING, Literal, Protocol
from zlib import crc32

from msgspec import Struct, msgpack
from msgspec.structs import replace

from tower.core import events as ev
from tower.core.thread import Thread
from tower.core.verdicts import Ruling, file_subject

if TYPE_CHECKING:
    from tower.core.tree import Tree

Kind = Literal["worktree", "overlap", "overwrite"]
_SEVERITY: tuple[Kind, ...] = ("worktree", "overlap", "overwrite")

_MAX_COMPARED_RUNS = 32
"""Each write is compared with this many runs of earlier writes, so a file that thousands share has a linear cost."""
_LETTER_OR_DIGIT = re.compile(r"[^\W_]")
_PACKED_WRITES = msgpack.Decoder(list[ev.FileWritten])
_PACKED_READS = msgpack.Decoder(list[tuple[str, float]])


class Conflict(Struct, frozen=True):
    """A Conflict is one file that several threads wrote at the same time, with the worst that came of it."""

    path: str
    kind: Kind
    threads: tuple[str, ...]
    at: float
    overwritten: tuple[str, ...] = ()
    """These are the threads that lost a write."""
    host: str = ""
    lost_own_edit: bool = False
    """A thread overwrote a change that no agent had made."""

    def joined(self, other: "Conflict") -> "Conflict":
        """Returns the one conflict that two on the same file amount to."""
        return Conflict(
            self.path,
            max(self.kind, other.kind, key=_SEVERITY.index),
            tuple(dict.fromkeys(self.threads + other.threads)),
            max(self.at, other.at),
            tuple(dict.fromkeys(self.overwritten + other.overwritten)),
            lost_own_edit=self.lost_own_edit or other.lost_own_edit,
        )

    def is_settled(self, rulings: Mapping[str, Ruling]) -> bool:
        """Says whether its lost lines were recovered, or the operator has ruled on all but one of its threads."""
        if not rulings:
            return False

        def is_ruled(subject: str) -> bool:
            return subject in rulings and rulings[subject].at >= self.at

        unruled = [name for name in self.threads if not (is_ruled(name) or is_ruled(file_subject(name, self.path)))]
        # The user is one of the parties to the loss of their own edit.
        return is_ruled(self.path) or len(unruled) + self.lost_own_edit < 2


def overwritten(conflicts: Iterable[Conflict], rulings: Mapping[str, Ruling]) -> set[str]:
    return {name for conflict in conflicts if not conflict.is_settled(rulings) for name in conflict.overwritten}


def checksums(lines: Iterable[str]) -> frozenset[int]:
    """Blank lines and bare punctuation occur everywhere, so they prove nothing and are left out."""
    return frozenset(
        [crc32(text.strip().encode("utf-8", "replace")) for text in filter(_LETTER_OR_DIGIT.search, lines)]
    )


class WriteHistory(Protocol):
    """A WriteHistory is the read-only side of a tree's `Writes`."""

    def writers(self, path: str) -> set[str]: ...

    def last_writes(self, path: str) -> dict[str, float]: ...

    def seen_at(self, thread: str, path: str) -> float: ...

    def written_by_program_at(self, path: str) -> float: ...

    def paths_read_by(self, thread: str) -> Collection[str]: ...

    def conflicts(self) -> list[Conflict]: ...

    def history(self) -> list[Conflict]: ...

    def too_brief(self) -> set[str]: ...

    def noted_name(self, thread: str) -> str: ...


class _PackedWrites:
    """_PackedWrites are the writes in one FilesUsed event. They are decoded when those of some file are needed."""

    __slots__ = ("_by_path", "_packed", "thread")

    def __init__(self, event: ev.FilesUsed) -> None:
        self.thread = event.thread
        self._packed = event.writes
        self._by_path: dict[str, list[ev.FileWritten]] = {}

    def take(self, file: ev.WrittenFile) -> list[ev.FileWritten]:
        for write in _PACKED_WRITES.decode(self._packed) if self._packed else ():
            self._by_path.setdefault(write.path, []).append(write)
        self._packed = b""
        return self._by_path.pop(file.path, None) or [
            ev.FileWritten(self.thread, file.last_at, file.path, inferred=file.inferred)
        ]


class Writes:
    """Writes is the record of who wrote and read which file.

    Logs arrive in any order, so conflicts are derived when they are asked for. Writes are grouped by a key that is
    the same for one file in all worktrees of its repository.
    """

    def __init__(self, tree: "Tree") -> None:
        self._tree = tree
        self._writes: dict[str, list[ev.FileWritten]] = {}
        self._packed: dict[str, list[tuple[ev.WrittenFile, _PackedWrites]]] = {}
        self._brief: set[str] = set()
        self._packed_reads: dict[str, list[bytes]] = {}
        self._writers: dict[str, set[str]] = {}
        self._contested: dict[str, set[str]] = {}
        """This holds the entries of `_writers` that have had more than one writer."""
        self._reads: dict[str, dict[str, list[float]]] = {}
        self._keys: dict[str, str] = {}
        self._found: dict[str, tuple[object, list[Conflict]]] = {}
        self._noted: dict[str, list[Conflict]] = {}
        """These are the conflicts, by thread, that the writes in this tree do not show."""
        self._noted_names: dict[str, str] = {}

    def note(self, event: ev.OverwriteNoted | ev.ConflictNoted) -> None:
        if isinstance(event, ev.OverwriteNoted):
            conflict = Conflict(event.path, "overwrite", (event.thread,), event.at, lost_own_edit=True)
        else:
            conflict = Conflict(event.path, event.kind, event.threads, event.at, event.overwritten)
            self._noted_names.update(zip(event.threads, event.names, strict=False))
        self._noted.setdefault(event.thread, []).append(conflict)

    def noted_name(self, thread: str) -> str:
        """Returns the name of a thread of another swarm, which a recording of this one does not hold."""
        return self._noted_names.get(thread) or thread[-8:]

    def apply(self, event: ev.FileRead | ev.FileWritten | ev.FilesUsed | ev.HistoryInherited) -> None:
        match event:
            case ev.FileRead():
                self._reads.setdefault(event.thread, {}).setdefault(event.path, []).append(event.at)
            case ev.FileWritten():
                self._writes.setdefault(self._add_writer(event.thread, event), []).append(event)
            case ev.FilesUsed():
                if event.is_brief:
                    self._brief.add(event.thread)
                if event.reads:
                    self._packed_reads.setdefault(event.thread, []).append(event.reads)
                packed = _PackedWrites(event)
                for file in event.written:
                    self._packed.setdefault(self._add_writer(event.thread, file), []).append((file, packed))
            case ev.HistoryInherited():
                self.forget([self._tree.threads[event.thread]])

    def _add_writer(self, thread: str, write: ev.FileWritten | ev.WrittenFile) -> str:
        key = self._keys[write.path] = write.shared or write.path
        writers = self._writers.setdefault(key, set())
        writers.add(thread)
        if len(writers) > 1:
            self._contested[key] = writers
        return key

    def _unpacked(self, key: str) -> list[ev.FileWritten]:
        for file, packed in self._packed.pop(key, ()):
            self._writes.setdefault(key, []).extend([replace(write, shared=key) for write in packed.take(file)])
        return self._writes.get(key, [])

    def _reads_by(self, thread: str) -> dict[str, list[float]]:
        for packed in self._packed_reads.pop(thread, ()):
            reads = self._reads.setdefault(thread, {})
            for path, at in _PACKED_READS.decode(packed):
                reads.setdefault(path, []).append(at)
        return self._reads.get(thread, {})

    def forget(self, threads: list[Thread]) -> None:
        for thread in threads:
            self._reads.pop(thread.id, None)
            self._packed_reads.pop(thread.id, None)
            self._brief.discard(thread.id)
            self._noted.pop(thread.id, None)
        names = {thread.id for thread in threads if thread.files}
        if not names:
            return
        for key in [key for key, writers in self._writers.items() if not writers.isdisjoint(names)]:
            self._found.pop(key, None)
            self._writers[key] -= names
            if self._writers[key]:
                self._writes[key] = [write for write in self._unpacked(key) if write.thread not in names]
            else:
                for by_key in (self._writers, self._contested, self._writes, self._packed):
                    by_key.pop(key, None)
        self._keys = {path: key for path, key in self._keys.items() if key in self._writers}

    def _writes_to(self, path: str) -> Iterator[ev.FileWritten]:
        return (write for write in self._unpacked(self._keys.get(path, "")) if write.path == path)

    def writers(self, path: str) -> set[str]:
        """This method is safe to call off the event loop."""
        threads = map(self._tree.threads.get, [*self._writers.get(self._keys.get(path, ""), ())])
        return {thread.id for thread in threads if thread and path in thread.files}

    def written_by_program_at(self, path: str) -> float:
        """Returns when a thread's program last wrote the file, or 0. This is safe to call off the event loop."""
        writes = [*self._writes.get(self._keys.get(path, ""), ())]
        return max((write.at for write in writes if write.by_program and write.path == path), default=0.0)

    def last_writes(self, path: str) -> dict[str, float]:
        """Returns when each thread last wrote the file."""
        return {write.thread: write.at for write in sorted(self._writes_to(path), key=lambda write: write.at)}

    def seen_at(self, thread: str, path: str) -> float:
        """Returns when a thread last read or replaced the file, or 0 if it never has."""
        replaced = (write.at for write in self._writes_to(path) if write.thread == thread and write.whole)
        return max([*self._reads_by(thread).get(path, ()), *replaced], default=0.0)

    def paths_read_by(self, thread: str) -> Collection[str]:
        return self._reads_by(thread).keys()

    def conflicts(self) -> list[Conflict]:
        """Returns one conflict for each path, of its worst kind."""
        found: list[Conflict] = []
        for key, writers in self._contested.items():
            if len(writers) < 2 or self._took_turns(key):
                continue
            threads = [self._tree.threads[writer] for writer in writers]
            stamp = len(self._unpacked(key)), [(thread.lifespan, thread.parent) for thread in threads]
            if key not in self._found or self._found[key][0] != stamp:
                latest = {conflict.path: conflict for conflict in self._find_conflicts(self._writes[key])}
                self._found[key] = stamp, list(latest.values())
            found += self._found[key][1]
        if self._noted:
            found = list({stage.path: stage for stage in self._with_noted(found)}.values())
        return sorted(found, key=lambda conflict: conflict.path)

    def too_brief(self) -> set[str]:
        """Returns the threads that may be in a conflict which cannot be judged until their logs are read in full."""
        found: set[str] = set()
        for key, writers in self._contested.items() if self._brief else ():
            if len(writers) > 1 and not self._took_turns(key):
                found |= writers & self._brief
        return found

    def _took_turns(self, key: str) -> bool:
        """Says whether a file's writes are all packed, and each thread made its own before the next one began."""
        if key in self._writes:
            return False
        threads = self._tree.threads
        ended_at = -inf
        for _, began_at, last_at in sorted(
            [(file.first_at, _first_alive_at(threads[of.thread]), file.last_at) for file, of in self._packed[key]]
        ):
            if began_at <= ended_at:
                return False
            ended_at = max(ended_at, last_at)
        return True

    def history(self) -> list[Conflict]:
        """Returns each conflict as it stood after each write that added to it, oldest first."""
        shared = (self._unpacked(key) for key, writers in self._contested.items() if len(writers) > 1)
        stages = [stage for writes in shared for stage in self._find_conflicts(writes)]
        return list(self._with_noted(stages))

    def _with_noted(self, stages: list[Conflict]) -> Iterator[Conflict]:
        """Yields these and the noted conflicts, oldest first, each joined with the earlier ones on its file."""
        noted = [conflict for conflicts in self._noted.values() for conflict in conflicts]
        known: dict[str, Conflict] = {}
        for stage in sorted([*stages, *noted], key=lambda stage: stage.at):
            known[stage.path] = known[stage.path].joined(stage) if noted and stage.path in known else stage
            yield known[stage.path]

    def _find_conflicts(self, writes: list[ev.FileWritten]) -> Iterator[Conflict]:
        writes.sort(key=lambda write: write.at)
        found: dict[str, Conflict] = {}
        parties: set[tuple[str, str]] = set()
        losers: set[tuple[str, str]] = set()
        for at, clashes in groupby(sorted(self._clashes(writes), key=_later), key=_later):
            changed: dict[str, None] = {}
            for earlier, later in clashes:
                kind = self._kind(earlier, later)
                # A file in two worktrees has two paths; it is listed once, under the first that was written.
                path = writes[0].path if kind == "worktree" else later.path
                known = found.get(path) or Conflict(path, kind, (), at)
                changed[path] = None
                found[path] = Conflict(
                    path,
                    max(known.kind, kind, key=_SEVERITY.index),
                    known.threads + _new(parties, path, earlier.thread) + _new(parties, path, later.thread),
                    at,
                    known.overwritten + (_new(losers, path, earlier.thread) if kind == "overwrite" else ()),
                )
            yield from (found[path] for path in changed)

    def _clashes(self, writes: list[ev.FileWritten]) -> Iterator[tuple[ev.FileWritten, ev.FileWritten]]:
        runs = [list(run) for _, run in groupby(writes, key=lambda write: write.thread)]
        for index, run in enumerate(runs):
            writer = self._tree.threads[run[0].thread]
            for before in runs[max(0, index - _MAX_COMPARED_RUNS) : index]:
                other = self._tree.threads[before[0].thread]
                if other is writer:
                    continue
                seen_alive = [write for write in before if not write.by_program and writer.alive_at(write.at)]
                replacing = [later for later in run if later.whole]
                if not (seen_alive or replacing):
                    continue
                descends = writer in self._tree.lineage(other)
                for later in run if seen_alive else replacing:
                    # An ancestor that writes after its descendant has ended takes over; it does not collide.
                    if later.by_program or (descends and not other.alive_at(later.at)):
                        continue
                    yield from ((earlier, later) for earlier in seen_alive[-_MAX_COMPARED_RUNS:])
                    if later.whole and self._is_stale(later, before[-1], writes):
                        yield before[-1], later

    def _is_stale(self, later: ev.FileWritten, earlier: ev.FileWritten, writes: list[ev.FileWritten]) -> bool:
        """Says whether a thread had seen the file before another's write, and not again before its own."""
        reads = [at for at in self._reads_by(later.thread).get(later.path, ()) if at <= later.at]
        if earlier.path != later.path:
            return False
        if reads:
            return max(reads) < earlier.at
        own = (write for write in writes if write.thread == later.thread and write.path == later.path)
        return next(own).at < earlier.at

    def _kind(self, earlier: ev.FileWritten, later: ev.FileWritten) -> Kind:
        if earlier.path != later.path:
            return "worktree"
        dropped = later.kept is not None and not earlier.partial and earlier.added - later.kept
        if dropped or earlier.added & later.removed:
            return "overwrite"
        reads = self._reads_by(later.thread).get(later.path, ())
        if later.whole and not any(earlier.at < read <= later.at for read in reads):
            return "overwrite"
        return "overlap"


def _first_alive_at(thread: Thread) -> float:
    return min(thread.born, thread.lives[0].start) if thread.lives else thread.born


def _later(clash: tuple[ev.FileWritten, ev.FileWritten]) -> float:
    return clash[1].at


def _new(seen: set[tuple[str, str]], path: str, thread: str) -> tuple[str, ...]:
    """Returns the thread the first time that it is seen for this path, and nothing after that."""
    if (path, thread) in seen:
        return ()
    seen.add((path, thread))
    return (thread,)
