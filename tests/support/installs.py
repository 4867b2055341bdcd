"""This module builds tower and installs it into a scratch home, as a user would."""

import os
import shutil
import sys
from pathlib import Path

from tests.support.home import TOWER
from tests.support.manual import TOP

# Only the installers get the contributor's own settings, for the sake of their package index and cache.
INSTALLER_ENVIRONMENT = dict(os.environ)
OLDEST = str(Path(sys.executable).resolve())
NEWEST = os.environ.get("NEWEST_PYTHON", OLDEST)
UV = shutil.which("uv")


def installer(home, *command):
    places = {"UV_TOOL_DIR": str(home.path / "tools"), "UV_TOOL_BIN_DIR": str(home.path / "bin")}
    home.run(*command, env=INSTALLER_ENVIRONMENT | places, timeout=900)


def build_current_wheel(home):
    """Copies the files as they are now, committed or not, into the home's project, and builds them."""
    for name in ("tower", "themes"):
        shutil.copytree(TOP / name, home.project / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(TOP / name, home.project)
    installer(home, UV, "build", "--python", OLDEST, "--out-dir", home.top / "dist")
    return next(home.top.glob("dist/*.whl"))


class Installed:
    """An Installed is a tower in a home's `bin`, which the home then runs in place of the checkout's."""

    def __init__(self, home):
        self.home = home
        self.tower = home.path / "bin/tower"
        home.env["PATH"] = home.env["PATH"].replace(str(TOWER.parent), str(self.tower.parent))
        home.tower = lambda *words, **options: home.run(self.tower, *words, **options)

    def uv(self, source, python):
        installer(self.home, UV, "tool", "install", "--reinstall", "--python", python, source)

    def pip(self, source, python):
        installer(self.home, python, "-m", "venv", self.home.path)
        installer(self.home, self.tower.with_name("pip"), "install", "--quiet", "--no-compile", source)

    def leave(self):
        """Makes the home run the checkout's tower again. This one stays installed."""
        del self.home.tower
