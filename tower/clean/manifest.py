"""This module defines the manifest of an archived swarm, which says how to put each of its files back."""

import json
from pathlib import Path, PurePosixPath

import msgspec

from tower.core.errors import TowerError
from tower.runtimes.common.records import COMPRESSED
from tower.system import files

VERSION = 1
FILE_NAME = "manifest.json"


class Attributes(msgspec.Struct, frozen=True):
    """Attributes are the permissions and the times that a file or a folder had."""

    mode: int
    atime_ns: int
    mtime_ns: int


class FileEntry(Attributes, frozen=True):
    """A FileEntry describes the original of one archived file."""

    size: int
    sha256: str
    compressed: bool
    """This is false for a file that its runtime had compressed already. Such a file is stored as it was."""

    def stored_name(self, name: str) -> str:
        return name + COMPRESSED if self.compressed else name


class Manifest(msgspec.Struct):
    """A Manifest is the content of `manifest.json`. It names files and folders relative to the runtime's home."""

    version: int = VERSION
    swarm: str = ""
    label: str = ""
    threads: list[str] = []
    origins: list[str] = []
    """The runtime needs the logs of these threads too, to resume a fork of them."""
    files: dict[str, FileEntry] = {}
    """These are in the order in which they are removed. They are put back in the opposite order."""
    folders: dict[str, Attributes] = {}


class _Versioned(msgspec.Struct):
    """A _Versioned is the one field that every version of the manifest has."""

    version: int


def load(path: Path) -> Manifest:
    """Returns an empty manifest if there is no file, and raises TowerError for one that cannot be used."""
    try:
        # Unlike msgspec, the standard module can carry a file name that is not valid UTF-8.
        fields = json.loads(path.read_bytes())
        if msgspec.convert(fields, _Versioned).version > VERSION:
            raise TowerError(f"{path} is from a newer tower, so that swarm was left as it is")
        manifest = msgspec.convert(fields, Manifest)
    except (FileNotFoundError, NotADirectoryError):
        return Manifest()
    except OSError as error:
        raise TowerError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        raise TowerError(f"{path} is damaged ({error}): `zstd -d` still unpacks the files beside it") from None
    for name in map(PurePosixPath, [*manifest.files, *manifest.folders]):
        if name.is_absolute() or ".." in name.parts or not name.parts:
            raise TowerError(f"{path} is damaged: it names {name}, which is not in the runtime's folder")
    return manifest


def save(path: Path, manifest: Manifest) -> None:
    files.replace(path, json.dumps(msgspec.to_builtins(manifest)).encode())
