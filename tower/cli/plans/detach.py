"""This module starts a run in a session of its own, where it outlives the terminal and the SSH link."""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import IO

import msgspec

from tower.cli.common.output import print_json
from tower.cli.plans.setting import open_setting
from tower.paths import Paths

_FOLLOW_INTERVAL_S = 0.1


class _Started(msgspec.Struct):
    """A _Started is what a detached run tells the command that started it, once its checks have passed."""

    run: str
    branch: str | None


def report_start(descriptor: int, run: str, branch: str | None) -> None:
    with suppress(OSError), open(descriptor, "wb") as pipe:
        pipe.write(msgspec.json.encode(_Started(run, branch)))


def start(path: Path, folder: Path | None, flags: list[str], as_json: bool, follows: bool) -> int:
    """Returns once the run has started, or with `follows` once it has ended. What it prints is kept in a file."""
    setting = open_setting(path, folder, must_have_run="--note" in flags)
    Paths(os.environ).prepare()
    setting.progress.folder.mkdir(0o700, parents=True, exist_ok=True)
    descriptor, log = tempfile.mkstemp(".log", "output-", setting.progress.folder)
    started_read, started_write = os.pipe()
    words = ["run", str(path.resolve()), "--in", str(setting.folder), "--started-fd", str(started_write), *flags]
    with open(descriptor, "ab") as written, open(log, "rb") as printed, tempfile.TemporaryFile() as document:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "tower", *words, "--json"],
            cwd=setting.folder,
            stdin=subprocess.DEVNULL,
            stdout=document,
            stderr=written,
            pass_fds=[started_write],
            start_new_session=True,
        )
        os.close(started_write)
        with open(started_read, "rb") as pipe:
            message = pipe.read()
        if not message:
            status = process.wait()
            _copy(printed, sys.stderr.buffer)
            os.unlink(log)
            return status
        started = msgspec.json.decode(message, type=_Started)
        prose = sys.stderr.buffer if as_json else sys.stdout.buffer
        if follows:
            status = _follow(process, printed, prose)
            document.seek(0)
            if as_json:
                _copy(document, sys.stdout.buffer)
            return status
        _copy(printed, prose)
    prose.write(f"It runs on by itself, and prints to {log}. `tower kill {started.run}` stops it.\n".encode())
    if as_json:
        print_json({"id": started.run, "branch": started.branch, "pid": process.pid, "log": log})
    return 0


def _copy(source: IO[bytes], target: IO[bytes]) -> None:
    target.write(source.read())
    target.flush()


def _follow(process: "subprocess.Popen[bytes]", printed: IO[bytes], target: IO[bytes]) -> int:
    """Relays what the run prints, and returns its exit status. An interrupt ends only this command."""
    while process.poll() is None:
        _copy(printed, target)
        time.sleep(_FOLLOW_INTERVAL_S)
    _copy(printed, target)
    return process.returncode if process.returncode >= 0 else 1
