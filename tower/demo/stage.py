"""Sets the demo up and clears it away.

A stagehand process does both, and clears up when its input closes. That happens however the screen ends, so even a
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

_FILES = {
    "src/models.py": "TAX = 0.10\n",
    "src/cart.py": "ITEMS = []\n",
    "README.md": "# shop\n",
    "package.json": "{}\n",
}
_TOOLS = {"pytest": 9, "npm": 4, "make": 3}
"""Stand-ins for the agents' commands, and the seconds that each sleeps."""


def environment(home: Path) -> dict[str, str]:
    """None of the user's own variables, which could point the demo at their real agents."""
    kept = {name: os.environ[name] for name in ("LANG", "LC_ALL", "TZ", "PYTHONPATH") if name in os.environ}
    return kept | {"HOME": str(home), "PATH": os.pathsep.join([str(home / "bin"), os.environ.get("PATH", os.defpath)])}


def spawn(home: Path, *role: str) -> "subprocess.Popen[bytes]":
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "tower.demo", *role],
        env=environment(home), cwd=home, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
        start_new_session=True,
    )  # fmt: skip


@contextmanager
def staged() -> Iterator[dict[str, str]]:
    """The environment in which the demo's daemon is found."""
    home = Path(tempfile.mkdtemp(prefix="tower-demo-")).resolve()
    with spawn(home, "stagehand") as stagehand:
        assert stagehand.stdout
        if (said := stagehand.stdout.readline()) != b"ready\n":
            last = (said + stagehand.stdout.read()).decode(errors="replace").strip().rpartition("\n")[2]
            raise TowerError(f"the demo did not start: {last}")
        yield environment(home)


def stagehand(home: Path, players: list[str]) -> None:
    from tower.system import processes, signals

    started = []
    try:
        _furnish(home)
        asyncio.run(_attach(players))
        started = [spawn(home, player) for player in players]
        print("ready", flush=True)
        sys.stdin.read()
    finally:
        # Stopped first, so that none starts another process while they are being listed.
        hosts = [command.process for command in processes.commands() if command.pid in {p.pid for p in started}]
        signals.freeze(hosts)
        signals.end([member for host in hosts for member in processes.family(host)])
        with suppress(TowerError):
            asyncio.run(lifecycle.stop(Paths(os.environ)))
        shutil.rmtree(home, ignore_errors=True)


def _furnish(home: Path) -> None:
    scripts = {f"../bin/{name}": f"#!/bin/sh\nsleep {seconds}\n" for name, seconds in _TOOLS.items()}
    for name, content in (_FILES | scripts).items():
        path = home / "shop" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content)
        path.chmod(0o700 if name in scripts else 0o600)
    try:
        import git
    except ImportError:
        raise TowerError("it needs git, which is not installed") from None
    with git.Repo.init(home / "shop") as repository:
        repository.index.add(list(_FILES))
        author = git.Actor("tower demo", "demo@example.invalid")
        repository.index.commit("Open the shop", author=author, committer=author, skip_hooks=True)


async def _attach(runtimes: list[str]) -> None:
    from tower.actions.attach import Attachments
    from tower.runtimes import registry

    attachments = Attachments(Paths(os.environ), registry.load(os.environ))
    for plan in attachments.plan(runtimes, attach=True):
        await attachments.carry_out(plan)
    await lifecycle.start(os.environ)
