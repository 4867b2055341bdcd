"""Where tower keeps its own files. They follow from the environment alone."""

import os
from collections.abc import Mapping
from hashlib import sha256
from pathlib import Path

from tower.core.errors import TowerError

_LONGEST_SOCKET = 100
"""Bytes in a Unix socket's path: macOS allows 104 and Linux 108."""


class Paths:
    def __init__(self, environ: Mapping[str, str]) -> None:
        if not environ.get("HOME"):
            raise TowerError("HOME is not set, so tower cannot tell where agents keep their logs")
        self.home = Path(environ["HOME"]).resolve()
        self.config = self._base(environ, "XDG_CONFIG_HOME", ".config") / "tower" / "config.toml"
        self.themes = self.config.with_name("themes")
        self.state = self._base(environ, "XDG_STATE_HOME", ".local/state") / "tower"
        if not self.state.is_relative_to(self.home):
            # Two homes may share one state folder, but never a daemon.
            self.state /= f"home-{_digest(self.home)}"
        self.database = self.state / "tower.db"
        self.copy_store = self.state / "copies.db"
        self.recordings = self.state / "recordings.db"
        self.index = self.state / "index"
        self.plans = self.state / "plans"
        self.worktrees = self.state / "worktrees"
        self.log = self.state / "daemon.log"
        self.lock = self.state / "daemon.lock"
        self.armed = self.state / "armed"
        self.armed_next_boot = self.state / "armed-next-boot"
        self.unresponsive = self.state / "unresponsive"
        self.interpreter = self.state / "interpreter"
        self.restart_lock = self.state / "revive.lock"
        self.last_good_config = self.state / "last-good-config.toml"
        self.abandoned = self.state / "abandoned"
        self.hook_client = self.state / "hooks" / "hook_client.py"
        self.socket = self.state / "daemon.sock"
        if len(os.fsencode(self.socket)) > _LONGEST_SOCKET:
            # Not TMPDIR, which may differ between the shell of an agent and that of its operator.
            self.socket = Path(f"/tmp/tower-{os.getuid()}-{_digest(self.state)}", "daemon.sock")

    def _base(self, environ: Mapping[str, str], variable: str, default: str) -> Path:
        moved = environ.get(variable, "")
        usual = self.home / default
        return Path(moved).resolve() if os.path.isabs(moved) and Path(moved).resolve() != usual.resolve() else usual

    def launcher(self, runtime: str) -> Path:
        return self.state / "hooks" / f"{runtime}.sh"

    def memo(self, runtime: str) -> Path:
        return self.state / "hooks" / f"{runtime}.json"

    def prepare(self) -> None:
        """Creates the folders, private to the user."""
        for folder in (self.state, self.socket.parent):
            try:
                folder.mkdir(0o700, parents=True, exist_ok=True)
                if (folder.stat() if folder == self.state else folder.lstat()).st_uid != os.getuid():
                    raise TowerError(f"{folder} belongs to another user")
                folder.chmod(0o700)
            except OSError as error:
                raise TowerError(f"cannot use {folder}: {error.strerror}") from None


def _digest(path: Path) -> str:
    return sha256(os.fsencode(path)).hexdigest()[:16]
