"""This module finds what OpenSSH would do differently from asyncssh for a host, by asking `ssh -G`."""

import os
import subprocess
from collections.abc import Mapping

from tower.link.ssh import system

_NO_BEARING = frozenset({
    "addkeystoagent", "compression", "connecttimeout", "dynamicforward", "forwardagent", "forwardx11",
    "forwardx11timeout", "forwardx11trusted", "gssapiauthentication", "localforward", "loglevel", "remotecommand",
    "remoteforward", "requesttty", "sendenv", "serveralivecountmax", "serveraliveinterval", "setenv", "tcpkeepalive",
    "updatehostkeys", "usekeychain", "visualhostkey", "xauthlocation",
})  # fmt: skip
"""These settings bear neither on which host is reached nor on which key is trusted."""
_FOR_LOGIN = frozenset({"identitiesonly", "identityfile"})
_FOR_NEW_KEYS = frozenset({"hashknownhosts", "stricthostkeychecking"})
"""These matter only for a key that is not known yet, and such a key is left to `ssh`."""
_ALWAYS_COMPARED = frozenset({"hostname", "port", "user"})
_TIMEOUT_S = 10.0


def difference(name: str, reading: Mapping[str, str]) -> str | None:
    """Names a setting that asyncssh reads otherwise, or not at all. `reading` holds those that it acts on. This blocks.

    Any setting that is not known to be harmless counts, so one from a later OpenSSH does too.
    """
    try:
        configured = _settings(system.command(name, "-G"))
        defaults = _settings(system.command(name, "-G", config=os.devnull))
    except FileNotFoundError:
        return None
    except (subprocess.SubprocessError, OSError):
        return "a setting that `ssh -G` does not take"
    changed = {key for key in configured.keys() | defaults.keys() if configured.get(key) != defaults.get(key)}
    routes = {key for key in ("proxyjump", "proxycommand") if reading.get(key)}
    for key in sorted((changed | routes | _ALWAYS_COMPARED) - _NO_BEARING - _FOR_LOGIN - _FOR_NEW_KEYS):
        if configured.get(key) != reading.get(key):
            return key
    return None


def _settings(command: list[str]) -> dict[str, str]:
    done = subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, errors="replace", timeout=_TIMEOUT_S, check=True
    )
    pairs = (entry.partition(" ") for entry in done.stdout.splitlines())
    return {key: value for key, _, value in pairs}
