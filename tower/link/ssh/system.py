"""This module speaks SSH through the system's own `ssh`, whose questions reach tower through an askpass program."""

import asyncio
import os
import pwd
import re
import shlex
import shutil
import signal
import sys
import tempfile
from asyncio.subprocess import PIPE
from contextlib import AsyncExitStack, suppress
from pathlib import Path

from tower.core.text import prose
from tower.link.client import Unreachable
from tower.link.ssh.base import (
    CONNECT_TIMEOUT_S,
    DEFAULT_KEY_FILES,
    Address,
    AskOperator,
    Channel,
    PermanentlyUnreachable,
    Shell,
    changed_key_error,
)

_ASKPASS_SOURCE = """\
import socket, sys
tower = socket.socket(socket.AF_UNIX)
tower.connect(sys.argv[1])
tower.sendall(" ".join(sys.argv[2:]).encode(errors="replace"))
tower.shutdown(socket.SHUT_WR)
answer = tower.makefile("rb").read()
sys.stdout.buffer.write(answer)
sys.exit(not answer)
"""
_SSH_OPTIONS = (
    f"ConnectTimeout={CONNECT_TIMEOUT_S:.0f}", "RemoteCommand=none", "RequestTTY=no", "ClearAllForwardings=yes",
    "ForwardAgent=no", "ForwardX11=no", "Compression=yes",
)  # fmt: skip
_CHANGED_KEY_PATTERN = re.compile(r"Host key for (\S+) has changed|ssh-keygen .*-R ['\"]?([^'\"\s]+)")
_NO_COMMON_METHOD_PATTERN = re.compile(r"no matching [\w ]+ found")
_CONNECT_FAILURE_PATTERN = re.compile(
    r"^(?:ssh: |kex_exchange|channel \d+: open failed|Connection (?:closed|reset|timed out)).*", re.M
)


def is_installed() -> bool:
    return shutil.which("ssh") is not None


def command(name: str, *options: str, config: str | None = None) -> list[str]:
    """Returns the command line of `ssh` for a destination, by default with the user's config."""
    user, host, port = Address.parse(name)
    words = ["ssh", *options]
    if user:
        words += ["-l", user]
    if port:
        words += ["-p", str(port)]
    if config := config or _config_in_other_home():
        words += ["-F", config]
    return [*words, "--", host]


def _has_other_home() -> bool:
    """OpenSSH finds the home folder in the password file, whereas tower takes it from HOME."""
    with suppress(KeyError):
        return Path.home() != Path(pwd.getpwuid(os.getuid()).pw_dir)
    return False


def _config_in_other_home() -> str | None:
    if not _has_other_home():
        return None
    config = Path.home() / ".ssh/config"
    return str(config) if config.exists() else os.devnull


def _write_defaults_of_other_home(folder: Path) -> str | None:
    """Writes a config that is the user's own, followed by the usual files of HOME in place of the account's."""
    if not _has_other_home():
        return None
    own = Path.home() / ".ssh"
    lines = [f'Include "{own / "config"}"', f'UserKnownHostsFile "{own / "known_hosts"}" "{own / "known_hosts2"}"']
    lines += [f'IdentityFile "{own / name}"' for name in DEFAULT_KEY_FILES]
    with suppress(OSError):
        own.mkdir(0o700, exist_ok=True)
    (folder / "config").write_text("\n".join(lines) + "\n")
    return str(folder / "config")


class SystemShell(Shell):
    """A SystemShell is a shell that starts one `ssh` process for each command."""

    def __init__(self, name: str, ask: AskOperator) -> None:
        super().__init__(name, ask)
        self._stack = AsyncExitStack()

    async def _write_askpass(self, folder: Path) -> Path:
        server = await asyncio.start_unix_server(self._relay_question, folder / "sock")
        self._stack.callback(server.close)
        client = shlex.join([sys.executable, "-I", "-S", "-c", _ASKPASS_SOURCE, str(folder / "sock")])
        program = folder / "askpass"
        program.write_text(f'#!/bin/sh\nexec {client} "$@"\n')
        program.chmod(0o700)
        return program

    async def _relay_question(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        question = prose((await reader.read()).decode(errors="replace"))
        is_choice = "yes/no" in question or "'yes'" in question
        answer = await self._ask(question, not is_choice)
        if is_choice and (answer or "").strip().lower() == "y":
            answer = "yes"
        if is_choice and not answer:
            answer = "no"
        if answer is not None:
            writer.write(answer.encode() + b"\n")
        writer.close()

    async def _start(self, remote_command: str) -> Channel:
        # The folder is not under TMPDIR, whose path can be too long for a socket.
        folder = Path(self._stack.enter_context(tempfile.TemporaryDirectory(prefix="tower-ssh-", dir="/tmp")))
        askpass_variables = {"SSH_ASKPASS": str(await self._write_askpass(folder)), "SSH_ASKPASS_REQUIRE": "force"}
        options = [f"-o{option}" for option in _SSH_OPTIONS]
        ssh = await asyncio.create_subprocess_exec(
            *command(self.name, *options, config=_write_defaults_of_other_home(folder)), remote_command,
            stdin=PIPE, stdout=PIPE, stderr=PIPE, env={"DISPLAY": ":0", **os.environ, **askpass_variables},
            # A session of its own keeps `ssh` away from the terminal, which the screen may be using.
            start_new_session=True,
        )  # fmt: skip
        assert ssh.stdin
        assert ssh.stdout
        assert ssh.stderr
        stdin = ssh.stdin

        async def close() -> None:
            stdin.close()
            with suppress(TimeoutError):
                await asyncio.wait_for(ssh.wait(), 0.3)
            if ssh.returncode is None:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(ssh.pid, signal.SIGTERM)
                with suppress(TimeoutError):
                    await asyncio.wait_for(ssh.wait(), 1)

        return Channel(ssh.stdout, ssh.stderr, stdin, close)

    def _explain_failure(self, channel: Channel) -> Unreachable | None:
        errors = channel.errors
        if changed := _CHANGED_KEY_PATTERN.search(errors):
            return changed_key_error(changed[1] or changed[2])
        if "revoked" in errors.lower():
            return PermanentlyUnreachable("its host key is revoked, so tower will not connect")
        if "Host key verification failed" in errors:
            return PermanentlyUnreachable(
                f"its host key is not known, and was not accepted: `ssh {self.name}` shows it"
            )
        if mismatch := _NO_COMMON_METHOD_PATTERN.search(errors):
            return PermanentlyUnreachable(f"ssh and the host have {prose(mismatch[0])}")
        if "Permission denied (" in errors or "Too many authentication failures" in errors:
            return PermanentlyUnreachable(f"the login was refused: check that `ssh {self.name}` works")
        if "Bad configuration option" in errors or "bad configuration options" in errors:
            return PermanentlyUnreachable(f"ssh cannot use its config: {prose(errors).splitlines()[0]}")
        if failure := _CONNECT_FAILURE_PATTERN.search(errors):
            return Unreachable(f"cannot connect: {prose(failure[0]).removeprefix('ssh: ')}")
        return None

    async def aclose(self) -> None:
        await self._stack.aclose()
