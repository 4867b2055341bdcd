"""This module gathers the screen's preferences from the config, the environment and the command line."""

import os

from tower.cli.common import connections, invocation, streams
from tower.core.errors import TowerError
from tower.paths import Paths
from tower.system import files
from tower.ui.preferences import Preferences

# This is read at import, since Textual later removes the variable from the environment.
_COLORLESS = bool(os.environ.get("NO_COLOR"))


def of_user() -> Preferences:
    settings = connections.settings()
    return Preferences(
        theme=settings.theme,
        own_themes=Paths(os.environ).themes,
        keep_theme=_keep_theme,
        keys=settings.keys,
        notify=settings.notify,
        read_only=invocation.read_only,
        ascii_only=streams.is_ascii_only(),
        colorless=_COLORLESS,
    )


def _keep_theme(name: str) -> None:
    """Saves the theme that the operator has picked in the config file."""
    from tower.config.editing import with_key

    path = Paths(os.environ).config
    if path.exists() and not os.access(path, os.W_OK):
        raise TowerError(f"{path} is read-only")
    try:
        files.replace(path, with_key(path, "theme", name))
    except OSError as error:
        raise TowerError(f"cannot write {path}: {error.strerror}") from None
    connections.settings.cache_clear()
