"""This module says where tower keeps its own files."""

import os
from collections.abc import Mapping
from pathlib import Path

from tower.core.errors import TowerError

_MAX_SOCKET_PATH_BYTES = 100
"""macOS allows 104 bytes in a Unix socket's path and Linux 108. A plugin's socket may have a longer name."""


class Paths:
    """Paths are the locations of tower's files for one home. They follow from the environment alone."""

    def __init__(self, environ: Mapping[str, str]) -> None:
        if not environ.get("HOME"):
            raise TowerError("HOME is not set, so tower cannot tell where agents keep their logs")
        self.home = Path(environ["HOME"]).resolve()
        self.config = self._xdg_folder(environ, "XDG_CONFIG_HOME", ".config") / "tower" / "config.toml"
        self.themes = self.config.with_name("themes")
        self.state = self._xdg_folder(environ, "XDG_STATE_HOME", ".local/state") / "tower"
        if not self.state.is_relative_to(self.home):
            # Two homes may share one state folder, but never a daemon.
            self.state /= f"home-{_digest(self.home)}"
        # The archive holds the only copy of some logs, so it must outlive a state folder that is deleted.
        self.archive = self._xdg_folder(environ, "XDG_DATA_HOME", ".local/share") / "tower" / "archive"
        if not self.archive.is_relative_to(self.home):
            self.archive /= f"home-{_digest(self.home)}"
        self.database = self.state / "tower.db"
        self.copy_store = self.state / "copies.db"
        self.recordings = self.state / "recordings.db"
        self.index = self.state / "index"
        self.text_indexes = self.state / "search"
        self.plans = self.state / "plans"
        self.sdk = self.state / "sdk"
        self.worktrees = self.state / "worktrees"
        self.log = self.state / "daemon.log"
        self.lock = self.state / "daemon.lock"
        self.armed = self.state / "armed"
        self.armed_next_boot = self.state / "armed-next-boot"
        self.unresponsive = self.state / "unresponsive"
        self.interpreter = self.state / "interpreter"
        self.restart_lock = self.state / "revive.lock"
        self.last_good_config = self.state / "last-good-config.toml"
        self.dismissals = self.state / "dismissals.json"
        self.shared_memory = self.state / "shared.json"
        self.abandoned = self.state / "abandoned"
        self.hook_client = self.state / "hooks" / "hook_client.py"
        self.socket = self.state / "daemon.sock"
        if len(os.fsencode(self.socket)) > _MAX_SOCKET_PATH_BYTES:
            # TMPDIR is not used, because it may differ between the shell of an agent and that of its operator.
            self.socket = Path(f"/tmp/tower-{os.getuid()}-{_digest(self.state)}", "daemon.sock")

    def _xdg_folder(self, environ: Mapping[str, str], variable: str, default: str) -> Path:
        """Returns the folder that a variable names. The default folder has one spelling, however it was named."""
        moved = environ.get(variable, "")
        usual = self.home / default
        if os.path.isabs(moved) and Path(moved).resolve() != usual.resolve():
            return Path(moved).resolve()
        return usual

    def launcher(self, runtime: str) -> Path:
        """Returns the script that a runtime's hooks run."""
        return self.state / "hooks" / f"{runtime}.sh"

    def memo(self, runtime: str) -> Path:
        """Returns the file in which attach records what detach has to restore."""
        return self.state / "hooks" / f"{runtime}.json"

    def archive_of(self, runtime: str, profile: Path) -> Path:
        """Returns the folder for the archived logs of one profile of a runtime, such as that in `~/.codex`."""
        if profile.resolve() == (self.home / f".{runtime}").resolve():
            return self.archive / runtime
        return self.archive / f"{runtime}-{_digest(profile.resolve())}"

    def prepare(self) -> None:
        """Creates the state folder and the socket's folder, and makes them private to the user."""
        for folder in (self.state, self.socket.parent):
            try:
                folder.mkdir(0o700, parents=True, exist_ok=True)
                # The state folder may be the user's own link. A link under /tmp could be anyone's.
                owner = folder.stat(follow_symlinks=folder == self.state).st_uid
                if owner != os.getuid():
                    raise TowerError(f"{folder} belongs to another user")
                folder.chmod(0o700)
            except OSError as error:
                raise TowerError(f"cannot use {folder}: {error.strerror}") from None


def _digest(path: Path) -> str:
    # Few homes need this, and the import loads OpenSSL.
    from hashlib import sha256

    return sha256(os.fsencode(path)).hexdigest()[:16]
