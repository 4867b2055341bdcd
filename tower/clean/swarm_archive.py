"""This module keeps one swarm's files in the archive.

A file is in its place, in the archive, or in both. Three rules make that hold after a kill at any point:

1. The manifest describes a file before its copy exists.
2. A copy gets its name only when it is whole, durable and verified. The same goes for a restored file.
3. An original or a copy is removed only while the other one holds all of its bytes.
"""

import fcntl
import hashlib
import os
import re
import shutil
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import zstandard

from tower.clean import durable, manifest
from tower.clean.manifest import Attributes, FileEntry
from tower.core.errors import TowerError
from tower.paths import Paths
from tower.runtimes.base import Runtime
from tower.runtimes.common.records import is_compressed

_CHUNK_BYTES = 1 << 20
_COMPRESSION_LEVEL = 6
_SAFE_NAME = re.compile(r"\w[\w-]{0,99}", re.ASCII)
_INCOMING = ".incoming"
# No runtime takes a file with one of these endings for a log.
_SET_ASIDE = ".tower-clean"
_RESTORING = ".tower-restore"


class SwarmArchive:
    """A SwarmArchive is the folder that holds a swarm's manifest, and its files under the paths that they had.

    Its methods name each file by its original path. Those that change something must be called while `locked`.
    """

    def __init__(self, runtime: Runtime, folder: Path) -> None:
        self.runtime = runtime
        self.folder = folder
        self.manifest = manifest.load(folder / manifest.FILE_NAME)

    @classmethod
    def of(cls, runtime: Runtime, swarm: str) -> "SwarmArchive":
        """Returns a swarm's archive, which may be empty."""
        # An id comes from a log, so it may be any text.
        name = swarm if _SAFE_NAME.fullmatch(swarm) else hashlib.sha256(swarm.encode(errors="replace")).hexdigest()
        archive = cls(runtime, runtime.archive / name)
        archive.manifest.swarm = swarm
        return archive

    def originals(self) -> list[Path]:
        return [self.runtime.home / name for name in self.manifest.files]

    def left_in_place(self) -> list[Path]:
        """Returns the originals that an interrupted command has not removed, or has already restored."""
        return [file for file in self.originals() if os.path.lexists(file) or set_aside_path(file).exists()]

    def bytes_to_restore(self) -> int:
        return sum(self._entry(file).size for file in set(self.originals()).difference(self.left_in_place()))

    def stored_bytes(self, files: Iterable[Path]) -> int:
        return sum(self._copy_of(file).stat().st_size for file in files)

    def _name(self, path: Path) -> str:
        return str(path.relative_to(self.runtime.home))

    def _entry(self, file: Path) -> FileEntry:
        return self.manifest.files[self._name(file)]

    def _copy_of(self, file: Path) -> Path:
        return self.folder / self._entry(file).stored_name(self._name(file))

    def _has_copy(self, file: Path) -> bool:
        return self._name(file) in self.manifest.files and self._copy_of(file).exists()

    # Into the archive

    def describe(self, files: dict[Path, os.stat_result], folders: dict[Path, os.stat_result]) -> None:
        """Adds files and folders to the manifest, and saves it. It raises TowerError rather than lose a copy."""
        entries = {self._name(file): _describe(file, status) for file, status in files.items()}
        self._refuse_replaced(files)
        outdated = [file for file in files if self._has_copy(file) and self._entry(file) != entries[self._name(file)]]
        known = {self._copy_of(file): self._name(file) for file in self.originals() if self._has_copy(file)}
        for name, entry in entries.items():
            copy = self.folder / entry.stored_name(name)
            is_unknown = copy not in known and copy.exists()
            if is_unknown or known.setdefault(copy, name) != name:
                raise TowerError(f"{copy} would have to hold two different files")
        for file in outdated:
            self._copy_of(file).unlink()
        self.manifest.files |= entries
        # A folder that is known already has since been changed by the removal of its files.
        new_folders = {self._name(folder): _attributes(status) for folder, status in folders.items()}
        self.manifest.folders = new_folders | self.manifest.folders
        durable.make_private_folder(self.folder)
        manifest.save(self.folder / manifest.FILE_NAME, self.manifest)

    def _refuse_replaced(self, files: Iterable[Path]) -> None:
        """Raises if a file is in its place, and does not begin with all that its copy holds."""
        for file in files:
            if os.path.lexists(file) and self._has_copy(file) and not _begins_with(file, self._entry(file)):
                raise TowerError(f"{file} exists again and differs from its archived copy: move it away first")

    def store(self, files: list[Path]) -> None:
        """Copies files that the manifest describes. They are verified and durable when this returns."""
        for file in files:
            if not (self._has_copy(file) and _is_intact(self._copy_of(file), self._entry(file))):
                self._store(file)
        durable.sync_folders(map(self._copy_of, files), self.runtime.paths.archive.parent)

    def _store(self, file: Path) -> None:
        entry = self._entry(file)
        copy = self._copy_of(file)
        incoming = self.folder / _INCOMING
        with file.open("rb") as source, durable.scratch_file(incoming) as target:
            if entry.compressed:
                compressor = zstandard.ZstdCompressor(_COMPRESSION_LEVEL, write_checksum=True)
                try:
                    compressor.copy_stream(source, target, size=entry.size)
                except zstandard.ZstdError:
                    raise TowerError(f"{file} has changed meanwhile") from None
            else:
                shutil.copyfileobj(source, target)
            target.flush()
            # Readers take a log's time for that of its last activity.
            os.utime(incoming, ns=(entry.atime_ns, entry.mtime_ns))
            os.fsync(target.fileno())
            if not _is_intact(incoming, entry):
                raise TowerError(f"the copy of {file} did not match it")
            durable.make_private_folder(copy.parent)
            incoming.replace(copy)

    def discard_spare_copies(self) -> None:
        """Removes each copy whose original is in its place."""
        self.discard(file for file in self.originals() if _begins_with(file, self._entry(file)))

    def discard(self, files: Iterable[Path]) -> None:
        """Removes the copies of files that the caller knows to be in place, and the whole folder if no copy is left."""
        for file in filter(self._has_copy, files):
            self._copy_of(file).unlink()
        if not any(map(self._has_copy, self.originals())):
            (self.folder / _INCOMING).unlink(missing_ok=True)
            (self.folder / manifest.FILE_NAME).unlink(missing_ok=True)
        durable.remove_empty_folders(Path(top) for top, _, _ in os.walk(self.folder))

    def remove_original_folders(self) -> None:
        durable.remove_empty_folders(self.runtime.home / name for name in self.manifest.folders)

    def recover(self) -> set[Path]:
        """Drops half-restored files, and gives those that were set aside their names again. Returns the latter."""
        put_back = set()
        for file in reversed(self.originals()):
            if _restoring_path(file).exists():
                _restoring_path(file).unlink()
            aside = set_aside_path(file)
            if not aside.exists():
                continue
            try:
                durable.rename_without_replacing(aside, file)
                put_back.add(file)
            except FileExistsError:
                entry = self._entry(file)
                is_archived = self._has_copy(file) and aside.stat().st_size == entry.size and _begins_with(aside, entry)
                if not (is_archived or aside.samefile(file)):
                    raise TowerError(f"{file} exists again, and its earlier content is in {aside.name}") from None
                aside.unlink()
        return put_back

    # Out of the archive

    def restore(self) -> list[Path]:
        """Puts the files back and removes the archive. Returns the files that were neither in it nor in place.

        It overwrites nothing. A file that is in its place and has only grown since is left as it is. After a failure
        the archive is still whole.
        """
        self.recover()
        files = self.originals()
        self._refuse_replaced(files)
        archived = [file for file in reversed(files) if self._has_copy(file)]
        damaged = []
        for file in archived:
            if not os.path.lexists(file) and not self._restore(file):
                damaged.append(self._copy_of(file))
        if damaged:
            raise TowerError(f"{damaged[0]} is damaged, so the archive was kept. All sound files are back")
        self._restore_folders()
        durable.sync_folders(archived, self.runtime.home)
        self.discard(files)
        return [file for file in files if not os.path.lexists(file)]

    def _restore(self, file: Path) -> bool:
        """Returns False if the copy is damaged."""
        entry = self._entry(file)
        scratch = _restoring_path(file)
        durable.make_private_folder(file.parent)
        with durable.scratch_file(scratch) as target:
            if not _is_intact(self._copy_of(file), entry, target.write):
                return False
            target.flush()
            _apply(entry, scratch)
            os.fsync(target.fileno())
            durable.rename_without_replacing(scratch, file)
        return True

    def _restore_folders(self) -> None:
        folders = {self.runtime.home / name: attributes for name, attributes in self.manifest.folders.items()}
        # A folder's time changes when something is made in it, so the deepest goes first.
        for folder in sorted(folders, reverse=True):
            durable.make_private_folder(folder)
            if not folder.is_symlink():
                _apply(folders[folder], folder)


def archives_of(runtime: Runtime, warn: Callable[[str], None]) -> list[SwarmArchive]:
    """Returns the runtime's archived swarms. One whose manifest cannot be used is left out, with a warning."""
    found = []
    for path in sorted(runtime.archive.glob(f"*/{manifest.FILE_NAME}")):
        try:
            found.append(SwarmArchive(runtime, path.parent))
        except TowerError as error:
            warn(str(error))
    return found


def recover_all(runtimes: Iterable[Runtime], warn: Callable[[str], None]) -> None:
    """Tidies up after any command that was killed."""
    for runtime in runtimes:
        for archive in archives_of(runtime, warn):
            try:
                archive.recover()
            except (OSError, TowerError) as error:
                warn(durable.cause(error))


@contextmanager
def locked(paths: Paths, warn: Callable[[str], None]) -> Iterator[None]:
    """Waits until no other command changes the archive. The lock is on its folder, and so takes no room."""
    durable.make_private_folder(paths.archive)
    descriptor = os.open(paths.archive, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            warn("waiting for another `tower clean` or `tower restore` to finish")
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def set_aside_path(file: Path) -> Path:
    """Returns the name that an original has just before it is removed, under which its runtime cannot find it."""
    return file.with_name(file.name + _SET_ASIDE)


def _restoring_path(file: Path) -> Path:
    return file.with_name(file.name + _RESTORING)


def _attributes(status: os.stat_result) -> Attributes:
    return Attributes(stat.S_IMODE(status.st_mode), status.st_atime_ns, status.st_mtime_ns)


def _apply(attributes: Attributes, path: Path) -> None:
    path.chmod(attributes.mode)
    os.utime(path, ns=(attributes.atime_ns, attributes.mtime_ns))


def _describe(file: Path, status: os.stat_result) -> FileEntry:
    with file.open("rb") as source:
        digest = _digest(source, status.st_size)
    mode = stat.S_IMODE(status.st_mode)
    return FileEntry(mode, status.st_atime_ns, status.st_mtime_ns, status.st_size, digest, not is_compressed(file))


def _digest(source: BinaryIO, size: int, keep: Callable[[bytes], object] | None = None) -> str:
    """Returns the digest of the next `size` bytes, and hands each chunk to `keep`."""
    digest = hashlib.sha256()
    while size > 0 and (chunk := source.read(min(size, _CHUNK_BYTES))):
        digest.update(chunk)
        size -= len(chunk)
        if keep:
            keep(chunk)
    return digest.hexdigest()


def _begins_with(file: Path, entry: FileEntry) -> bool:
    """Tells whether a file holds all the bytes that the entry describes. A link or a folder never does."""
    with suppress(FileNotFoundError):
        if stat.S_ISREG(file.lstat().st_mode):
            with file.open("rb") as source:
                return _digest(source, entry.size) == entry.sha256
    return False


def _is_intact(copy: Path, entry: FileEntry, keep: Callable[[bytes], object] | None = None) -> bool:
    """Tells whether a copy unpacks to exactly the bytes that the entry describes, which it hands to `keep`."""
    with copy.open("rb") as stored:
        source = zstandard.ZstdDecompressor().stream_reader(stored) if entry.compressed else stored
        try:
            return _digest(source, entry.size, keep) == entry.sha256 and not source.read(1)
        except zstandard.ZstdError:
            return False
