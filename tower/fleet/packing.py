"""Packs the running installation, since tower is on no package index."""

import io
import re
import zipfile
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path

import tower

_DISTRIBUTION = "swarm-tower"
_REQUIREMENT = re.compile(r"([\w.-]+)\s*(?:\[([^\]]*)\])?")
_EXTRA = re.compile(r"""extra\s*==\s*["']([^"']+)""")


def requirements() -> list[str]:
    return metadata.requires(_DISTRIBUTION) or []


def pack(with_libraries: bool) -> bytes:
    """A zip file to unpack in site-packages."""
    own, buffer = metadata.distribution(_DISTRIBUTION), io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        archive.writestr(f"swarm_tower-{own.version}.dist-info/METADATA", own.read_text("METADATA") or "")
        for name, path in dict([*_own_files(), *(_libraries() if with_libraries else ())]).items():
            if path.is_file() and "__pycache__" not in name:
                archive.write(path, name)
    return buffer.getvalue()


def _own_files() -> Iterator[tuple[str, Path]]:
    package = Path(tower.__file__).parent
    # In a checkout the themes lie beside the package.
    themes = package / "themes" if (package / "themes").is_dir() else package.with_name("themes")
    for prefix, folder in (("tower", package), ("tower/themes", themes)):
        yield from ((f"{prefix}/{path.relative_to(folder)}", path) for path in folder.rglob("*"))


def _libraries() -> Iterator[tuple[str, Path]]:
    wanted, seen = requirements(), set()
    while wanted:
        if (found := _REQUIREMENT.match(wanted.pop())) is None or found[0] in seen:
            continue
        seen.add(found[0])
        try:
            library = metadata.distribution(found[1])
        except metadata.PackageNotFoundError:
            # It is for another platform or Python.
            continue
        extras = {extra.strip() for extra in (found[2] or "").split(",")}
        wanted += [need for need in library.requires or () if not (of := _EXTRA.search(need)) or of[1] in extras]
        yield from ((str(file), Path(str(file.locate()))) for file in library.files or () if ".." not in file.parts)
