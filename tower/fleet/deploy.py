"""This module installs this version of tower on a remote host, and removes it again.

Tower is on no package index, so the running installation is packed and sent over the SSH channel.
"""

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
from tower.fleet.remote import INSTALL_FOLDER
from tower.link.ssh.base import Channel, Shell

_MARKER = b"tower-python "
_PYTHON_NAMES = "python3 python3.15 python3.14 python3.13 python3.12 python3.11 python $(uv python find 2>/dev/null)"
# The script finds a recent Python and runs `installer.py` on it, whose source comes on standard input.
_BOOTSTRAP_SCRIPT = (
    f'PATH="$PATH:$HOME/.local/bin:/usr/local/bin:/opt/homebrew/bin"; for p in {_PYTHON_NAMES}; do '
    '"$p" -c "import sys, venv, sqlite3; sys.exit(sys.version_info < (3, 11))" </dev/null >/dev/null 2>&1 || continue; '
    'echo tower-python found; exec "$p" -I -c "import sys; i = sys.stdin.buffer; exec(i.read(int(i.readline())))" '
    f'"{INSTALL_FOLDER}"; done; echo tower-python "$(python3 -V 2>/dev/null || echo no python3)"'
)


class Installation:
    """An Installation is an installer that is waiting on a remote host, and has not changed anything there yet."""

    def __init__(self, channel: Channel, facts: dict[str, str]) -> None:
        self._channel = channel
        self.python = line(f"Python {facts['version']} at {facts['python']}")
        self.folder = line(facts["folder"], 1000)
        self.can_copy_libraries = facts["abi"] == installer.python_abi()
        """This is true if this machine's libraries fit the host's Python, so that the host needs no package index."""

    async def install(self) -> None:
        # Copied libraries can still fail to load, as with an older C library. The host then fetches its own.
        if self.can_copy_libraries and not await self._attempt(with_libraries=True):
            return
        if error := await self._attempt(with_libraries=False):
            raise TowerError(f"the install failed, and changed nothing: {line(error, 600)}")

    async def _attempt(self, with_libraries: bool) -> str:
        """Sends one archive to the installer. Returns what went wrong, or an empty string."""
        archive = await asyncio.to_thread(_pack, with_libraries)
        header = {"size": len(archive), "requirements": [] if with_libraries else _requirements()}
        self._channel.writer.write(json.dumps(header).encode() + b"\n" + archive)
        report = await _read_report(self._channel)
        return report["error"]


async def _read_report(channel: Channel) -> dict[str, str]:
    report = await channel.read_after(installer.MARKER.encode())
    if report is None:
        raise TowerError(f"the installer broke off: {channel.last_error or 'the link was lost'}")
    return dict(json.loads(report))


@asynccontextmanager
async def prepared(shell: Shell) -> AsyncIterator[Installation]:
    """Starts the installer on a host. Nothing there changes until `install` is called."""
    channel, answer = await shell.start(_BOOTSTRAP_SCRIPT, _MARKER)
    try:
        if answer is None:
            raise TowerError(
                f"its login shell did not run tower's command ({channel.last_error or 'it printed nothing'})"
            )
        if answer != b"found":
            raise TowerError(f"tower needs Python 3.11 or later, and it has {line(answer.decode(errors='replace'))}")
        source = Path(installer.__file__).read_bytes()
        channel.writer.write(b"%d\n%s" % (len(source), source))
        yield Installation(channel, await _read_report(channel))
    finally:
        await channel.close()


async def remove(shell: Shell) -> None:
    channel, answer = await shell.start(f'rm -rf "{INSTALL_FOLDER}" && echo tower-removed', b"tower-removed")
    await channel.close()
    if answer is None:
        raise TowerError(f"its environment could not be deleted: {channel.last_error}")


_DISTRIBUTION = "swarm-tower"
_REQUIREMENT_PATTERN = re.compile(r"([\w.-]+)\s*(?:\[([^\]]*)\])?")
_EXTRA_PATTERN = re.compile(r"""extra\s*==\s*["']([^"']+)""")


def _requirements() -> list[str]:
    return metadata.requires(_DISTRIBUTION) or []


def _pack(with_libraries: bool) -> bytes:
    """Returns a zip archive of tower, to be unpacked in site-packages."""
    own = metadata.distribution(_DISTRIBUTION)
    files = dict(_own_files())
    if with_libraries:
        files.update(_library_files())
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        archive.writestr(f"swarm_tower-{own.version}.dist-info/METADATA", own.read_text("METADATA") or "")
        for name, path in files.items():
            if path.is_file() and "__pycache__" not in name:
                archive.write(path, name)
    return buffer.getvalue()


def _own_files() -> Iterator[tuple[str, Path]]:
    package = Path(tower.__file__).parent
    # In a checkout the themes lie beside the package.
    themes = package / "themes" if (package / "themes").is_dir() else package.with_name("themes")
    for prefix, folder in (("tower", package), ("tower/themes", themes)):
        yield from ((f"{prefix}/{path.relative_to(folder)}", path) for path in folder.rglob("*"))


def _library_files() -> Iterator[tuple[str, Path]]:
    """Yields the name in the archive and the path of each file of the libraries that tower needs, at any depth."""
    wanted = _requirements()
    seen: set[str] = set()
    while wanted:
        requirement = _REQUIREMENT_PATTERN.match(wanted.pop())
        if requirement is None or requirement[0] in seen:
            continue
        seen.add(requirement[0])
        try:
            library = metadata.distribution(requirement[1])
        except metadata.PackageNotFoundError:
            # A requirement that is not installed is meant for another platform or Python.
            continue
        extras = {extra.strip() for extra in (requirement[2] or "").split(",")}
        for dependency in library.requires or ():
            needed_extra = _EXTRA_PATTERN.search(dependency)
            if needed_extra is None or needed_extra[1] in extras:
                wanted.append(dependency)
        for file in library.files or ():
            # Files outside site-packages are the libraries' own scripts, which tower does not run.
            if ".." not in file.parts:
                yield str(file), Path(str(file.locate()))
