"""This script runs on a remote host, with only the standard library, and makes tower's private environment there.

It first reports which Python it runs on. Then it reads a line of JSON and the zip archive that follows it, tries to
install that, and reports what went wrong, if anything. It repeats this until its input ends. The new environment is
built beside the old one, so a failure leaves the old one as it was.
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
_IMPORT_CHECK = "import tower.cli.main, tower.daemon.main, tower.fleet.bridge, tower.config.schema, tower.archive"


def python_abi() -> str:
    """Describes this Python. Compiled packages can be copied between two Pythons whose descriptions are equal."""
    return f"{sysconfig.get_config_var('EXT_SUFFIX')} {platform.machine()} {platform.libc_ver()[0]}"


def _report(**fields: str) -> None:
    print(f"\n{MARKER}{json.dumps(fields)}", flush=True)


def _run(*command: object) -> str:
    """Runs a command. Returns its last line of errors if it failed, and otherwise an empty string."""
    done = subprocess.run(list(map(str, command)), stdin=subprocess.DEVNULL, capture_output=True, text=True, cwd="/")
    if done.returncode == 0:
        return ""
    errors = [text.strip() for text in done.stderr.splitlines() if text.strip() and not text.startswith("hint:")]
    return errors[-1] if errors else f"exit {done.returncode}"


def _fetch_requirements(python: Path, requirements: list[str]) -> str:
    """Installs libraries from the host's package index. Returns what went wrong, or an empty string."""
    uv_error = ""
    if uv := shutil.which("uv"):
        uv_error = _run(uv, "pip", "install", "--quiet", "--python", python, *requirements)
        if not uv_error:
            return ""
    # pip can succeed where uv fails, since only pip reads a mirror or a certificate from pip.conf.
    # Debian leaves ensurepip out of its Python, and may have pip all the same.
    has_own_pip = not _run(python, "-m", "ensurepip")
    if not has_own_pip and _run(sys.executable, "-m", "pip", "--version"):
        return uv_error or f"{sys.executable} has neither pip nor ensurepip: install python3-venv or uv there"
    pip = [python, "-m", "pip"] if has_own_pip else [sys.executable, "-m", "pip", "--python", python]
    return _run(*pip, "install", "--quiet", "--retries=2", "--disable-pip-version-check", *requirements)


def _install(folder: Path, archive: bytes, requirements: list[str]) -> str:
    """Replaces the environment in a folder. Returns what went wrong, or an empty string."""
    new = folder.with_suffix(".new")
    old = folder.with_suffix(".old")
    python = new / "bin/python"
    try:
        folder.parent.mkdir(0o700, parents=True, exist_ok=True)
        venv.create(new, clear=True, symlinks=True)
        zipfile.ZipFile(io.BytesIO(archive)).extractall(next(new.glob("lib/*/site-packages")))
        if requirements and (problem := _fetch_requirements(python, requirements)):
            return problem
        if problem := _run(python, "-P", "-c", _IMPORT_CHECK):
            return problem
        (new / "bin/tower").write_text(f'#!/bin/sh\nexec {shlex.quote(f"{folder}/bin/python")} -P -m tower "$@"\n')
        (new / "bin/tower").chmod(0o755)
        shutil.rmtree(old, ignore_errors=True)
        if folder.exists():
            folder.rename(old)
        new.rename(folder)
    except OSError as error:
        return f"{error.filename or folder}: {error.strerror}"
    finally:
        shutil.rmtree(new, ignore_errors=True)
        # If the swap failed halfway, the old environment is the only one left.
        if folder.exists():
            shutil.rmtree(old, ignore_errors=True)
    return ""


def _main() -> None:
    folder = Path(os.path.abspath(sys.argv[1]))
    _report(python=sys.executable, version=platform.python_version(), abi=python_abi(), folder=str(folder))
    for header_line in sys.stdin.buffer:
        header = json.loads(header_line)
        archive = sys.stdin.buffer.read(header["size"])
        _report(error=_install(folder, archive, header["requirements"]))


if __name__ == "__main__":
    _main()
