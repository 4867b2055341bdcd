"""Runs on a remote host, with only the standard library, and makes tower's private environment there.

It says what the host is like. Then, for each line of JSON and the archive that follows it, it tries to install, and
says what went wrong, if anything. The environment is built beside the old one, which a failure leaves as it was.
"""

import io
import json
import os
import platform
import shlex
import shutil
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

MARKER = "tower-installer "
_WORKS = "import tower.cli.main, tower.daemon.main, tower.fleet.bridge, tower.config.schema, tower.archive"


def kind_of_python() -> str:
    """Compiled packages can be copied between two that are of one kind."""
    return f"{sysconfig.get_config_var('EXT_SUFFIX')} {platform.machine()} {platform.libc_ver()[0]}"


def _say(**fields: str) -> None:
    print(f"\n{MARKER}{json.dumps(fields)}", flush=True)


def _run(*command: object) -> str:
    """What went wrong, if anything did."""
    done = subprocess.run(list(map(str, command)), stdin=subprocess.DEVNULL, capture_output=True, text=True, cwd="/")
    said = [text.strip() for text in done.stderr.splitlines() if text.strip() and not text.startswith("hint:")]
    return "" if done.returncode == 0 else said[-1] if said else f"exit {done.returncode}"


def _fetch(python: Path, requirements: list[str]) -> str:
    # pip can succeed where uv fails, since only pip reads a mirror or a certificate from pip.conf.
    uv, trouble = shutil.which("uv"), ""
    if uv and not (trouble := _run(uv, "pip", "install", "--quiet", "--python", python, *requirements)):
        return ""
    # Debian leaves ensurepip out of its Python, and may have pip all the same.
    own = not _run(python, "-m", "ensurepip")
    if not own and _run(sys.executable, "-m", "pip", "--version"):
        return trouble or f"{sys.executable} has neither pip nor ensurepip: install python3-venv or uv there"
    pip = [python, "-m", "pip"] if own else [sys.executable, "-m", "pip", "--python", python]
    return _run(*pip, "install", "--quiet", "--retries=2", "--disable-pip-version-check", *requirements)


def _install(place: Path, archive: bytes, requirements: list[str]) -> str:
    new, old = place.with_suffix(".new"), place.with_suffix(".old")
    python = new / "bin/python"
    try:
        place.parent.mkdir(0o700, parents=True, exist_ok=True)
        venv.create(new, clear=True, symlinks=True)
        zipfile.ZipFile(io.BytesIO(archive)).extractall(next(new.glob("lib/*/site-packages")))
        if trouble := (requirements and _fetch(python, requirements)) or _run(python, "-P", "-c", _WORKS):
            return trouble
        (new / "bin/tower").write_text(f'#!/bin/sh\nexec {shlex.quote(f"{place}/bin/python")} -P -m tower "$@"\n')
        (new / "bin/tower").chmod(0o755)
        shutil.rmtree(old, ignore_errors=True)
        if place.exists():
            place.rename(old)
        new.rename(place)
    except OSError as error:
        return f"{error.filename or place}: {error.strerror}"
    finally:
        for leftover in (new, old) if place.exists() else (new,):
            shutil.rmtree(leftover, ignore_errors=True)
    return ""


if __name__ == "__main__":
    _place = Path(os.path.abspath(sys.argv[1]))
    _say(python=sys.executable, version=platform.python_version(), kind=kind_of_python(), place=str(_place))
    for _line in sys.stdin.buffer:
        _order = json.loads(_line)
        _say(trouble=_install(_place, sys.stdin.buffer.read(_order["size"]), _order["requirements"]))
