"""This module asks a runtime for its version, and makes versions comparable."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache

_TIMEOUT_S = 60


def installed(program: str, environ: Mapping[str, str], variables: Iterable[str]) -> str:
    """Returns the program's version, or nothing if it gives none. `variables` are those that move its files."""
    import subprocess
    import tempfile

    try:
        # dsh will not start without its variable, and none of them should write to its real folder for this.
        with tempfile.TemporaryDirectory() as scratch:
            moved = {**environ, **dict.fromkeys(variables, scratch)}
            done = subprocess.run([program, "--version"], env=moved, input=b"", capture_output=True, timeout=_TIMEOUT_S)
    except (OSError, subprocess.TimeoutExpired):
        return ""
    found = re.search(r"\d+\.\d+[\w.+-]*", done.stdout.decode(errors="replace"))
    return found.group() if found else ""


@lru_cache(maxsize=16)
def numbers(version: str) -> tuple[int, ...]:
    """Returns the numbers at the start of a version, which sort as the versions do."""
    found = re.search(r"\d{1,9}(?:\.\d{1,9})*", version)
    return tuple(map(int, found.group().split("."))) if found else ()
