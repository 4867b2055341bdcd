"""Installs this version of tower on a host, and takes it off again."""

import asyncio
import io
import json
import re
import zipfile
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from importlib import metadata
from pathlib import Path

import tower
from tower.core.errors import TowerError
from tower.core.text import line
from tower.fleet import installer
from tower.fleet.remote import ENVIRONMENT
from tower.link.ssh.base import Channel, Shell

_MARKER = b"tower-python "
_PYTHONS = "python3 python3.15 python3.14 python3.13 python3.12 python3.11 python $(uv python find 2>/dev/null)"
_BOOTSTRAP = (
    f'PATH="$PATH:$HOME/.local/bin:/usr/local/bin:/opt/homebrew/bin"; for p in {_PYTHONS}; do '
    '"$p" -c "import sys, venv, sqlite3; sys.exit(sys.version_info < (3, 11))" </dev/null >/dev/null 2>&1 || continue; '
    'echo tower-python found; exec "$p" -I -c "import sys; i = sys.stdin.buffer; exec(i.read(int(i.readline())))" '
    f'"{ENVIRONMENT}"; done; echo tower-python "$(python3 -V 2>/dev/null || echo no python3)"'
)


class Installation:
    def __init__(self, channel: Channel, facts: dict[str, str]) -> None:
        self._channel = channel
        self.python, self.place = line(f"Python {facts['version']} at {facts['python']}"), line(facts["place"], 1000)
        self.can_copy = facts["kind"] == installer.kind_of_python()
        """The libraries here fit there, so the host needs no package index."""

    async def carry_out(self) -> None:
        # A copy can still fail to load, as on an older C library.
        for with_libraries in (True, False) if self.can_copy else (False,):
            archive = await asyncio.to_thread(pack, with_libraries)
            order = {"size": len(archive), "requirements": [] if with_libraries else requirements()}
            self._channel.writer.write(json.dumps(order).encode() + b"\n" + archive)
            if not (trouble := (await _heard(self._channel))["trouble"]):
                return
        raise TowerError(f"the install failed, and changed nothing: {line(trouble, 600)}")


async def _heard(channel: Channel) -> dict[str, str]:
    if (said := await channel.after(installer.MARKER.encode())) is None:
        raise TowerError(f"the installer broke off: {channel.last_error or 'the link was lost'}")
    return dict(json.loads(said))


@asynccontextmanager
async def prepared(shell: Shell) -> AsyncIterator[Installation]:
    """Nothing on the host is changed until it is carried out."""
    channel, said = await shell.start(_BOOTSTRAP, _MARKER)
    try:
        if said is None:
            raise TowerError(f"its login runs no commands ({channel.last_error or 'it said nothing'})")
        if said != b"found":
            raise TowerError(f"tower needs Python 3.11 or later, and it has {line(said.decode(errors='replace'))}")
        source = Path(installer.__file__).read_bytes()
        channel.writer.write(b"%d\n%s" % (len(source), source))
        yield Installation(channel, await _heard(channel))
    finally:
        await channel.close()


async def remove(shell: Shell) -> None:
    channel, said = await shell.start(f'rm -rf "{ENVIRONMENT}" && echo tower-removed', b"tower-removed")
    await channel.close()
    if said is None:
        raise TowerError(f"its environment could not be deleted: {channel.last_error}")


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
