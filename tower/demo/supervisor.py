"""This module sets the demo up and removes it again.

A supervisor process does both, and cleans up when its input closes. That happens however the screen ends, so even a
closed terminal or a SIGKILL leaves nothing behind.
"""

import asyncio
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tower.core.errors import TowerError
from tower.daemon import lifecycle
from tower.paths import Paths

_PROJECT_FILES = {
    "src/models.py": "TAX = 0.10\n",
    "src/cart.py": "ITEMS = []\n",
    "README.md": "# shop\n",
    "package.json": "{}\n",
}
_PROJECTS = "shop", "billing"
_COMMANDS = {
    "pytest": 'sleep 6; echo "$1 ............ [100%]"; echo "12 passed in 5.84s"',
    "npm": 'sleep 4; echo "checked 212 packages"',
    "make": 'sleep 3; echo "$1: done"',
}
"""The agents' commands are replaced by these scripts."""
_RUNTIMES = ["claude", "codex"]


def environment(home: Path) -> dict[str, str]:
    """Returns the demo's environment. It leaves out any variable that could lead to the user's real agents."""
    kept = {name: os.environ[name] for name in ("LANG", "LC_ALL", "TZ", "PYTHONPATH") if name in os.environ}
    return kept | {"HOME": str(home), "PATH": os.pathsep.join([str(home / "bin"), os.environ.get("PATH", os.defpath)])}


def spawn(home: Path, *role: str) -> "subprocess.Popen[bytes]":
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "tower.demo", *role],
        env=environment(home), cwd=home, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
        start_new_session=True,
    )  # fmt: skip


@contextmanager
def running_demo() -> Iterator[dict[str, str]]:
    """Runs the demo for the length of the block, and yields the environment in which its daemon is found."""
    home = Path(tempfile.mkdtemp(prefix="tower-demo-")).resolve()
    with spawn(home, "supervisor") as supervisor:
        assert supervisor.stdout
        if (output := supervisor.stdout.readline()) != b"ready\n":
            last = (output + supervisor.stdout.read()).decode(errors="replace").strip().rpartition("\n")[2]
            raise TowerError(f"the demo did not start: {last}")
        yield environment(home)


def supervise(home: Path, sessions: list[str]) -> None:
    """Starts the daemon and one simulated process for each session, and removes everything when the input closes."""
    from tower.system import processes, signals

    started = []
    try:
        _create_commands(home / "bin")
        for name in _PROJECTS:
            _create_project(home / name)
        asyncio.run(_attach(_RUNTIMES))
        started = [spawn(home, *session.split()) for session in sessions]
        print("ready", flush=True)
        sys.stdin.read()
    finally:
        # The agents are frozen first, so that none starts another process while they are being listed.
        pids = {process.pid for process in started}
        agents = [command.process for command in processes.commands() if command.pid in pids]
        signals.freeze(agents)
        signals.end([member for agent in agents for member in processes.with_descendants(agent)])
        with suppress(TowerError):
            asyncio.run(lifecycle.stop(Paths(os.environ)))
        shutil.rmtree(home, ignore_errors=True)


def _create_commands(folder: Path) -> None:
    folder.mkdir()
    for name, script in _COMMANDS.items():
        (folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / name).chmod(0o700)


def _create_project(folder: Path) -> None:
    for name, content in _PROJECT_FILES.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content)
    try:
        import git
    except ImportError:
        raise TowerError("it needs git, which is not installed") from None
    with git.Repo.init(folder) as repository:
        repository.index.add(list(_PROJECT_FILES))
        author = git.Actor("tower demo", "demo@example.invalid")
        repository.index.commit("Begin the project", author=author, committer=author, skip_hooks=True)


async def _attach(runtimes: list[str]) -> None:
    from tower.actions.attach import Attachments
    from tower.runtimes import registry

    attachments = Attachments(Paths(os.environ), registry.load(os.environ))
    for change in attachments.prepare(runtimes, attach=True):
        await attachments.carry_out(change)
    await lifecycle.start(os.environ)
