"""SSH through the system's own client. Its questions come to tower by way of an askpass program."""

import asyncio
import os
import pwd
import re
import shlex
import signal
import sys
import tempfile
from asyncio.subprocess import DEVNULL, PIPE
from contextlib import AsyncExitStack, suppress
from pathlib import Path

from tower.core.text import prose
from tower.link.client import Unreachable
from tower.link.ssh.base import CONNECT, Address, Ask, Channel, Refused, Shell, changed_key

_ASKPASS = """\
import socket, sys
tower = socket.socket(socket.AF_UNIX)
tower.connect(sys.argv[1])
tower.sendall(" ".join(sys.argv[2:]).encode(errors="replace"))
tower.shutdown(socket.SHUT_WR)
answer = tower.makefile("rb").read()
sys.stdout.buffer.write(answer)
sys.exit(not answer)
"""
_OPTIONS = (
    f"ConnectTimeout={CONNECT:.0f}", "RemoteCommand=none", "RequestTTY=no", "ClearAllForwardings=yes",
    "ForwardAgent=no", "ForwardX11=no", "Compression=yes",
)  # fmt: skip
_CHANGED = re.compile(r"Host key for (\S+) has changed|ssh-keygen .*-R ['\"]?([^'\"\s]+)")
_FAILED = re.compile(r"^(?:ssh: |kex_exchange|channel \d+: open failed|Connection (?:closed|reset|timed out)).*", re.M)


def _command(name: str, *options: str) -> list[str]:
    user, host, port = Address.of(name)
    words = ["ssh", *options, *(["-l", user] if user else []), *(["-p", str(port)] if port else [])]
    with suppress(KeyError):
        # OpenSSH goes by the password file, and tower by HOME.
        if Path.home() != Path(pwd.getpwuid(os.getuid()).pw_dir):
            config = Path.home() / ".ssh/config"
            words += ["-F", str(config) if config.exists() else os.devnull]
    return [*words, "--", host]


async def setting(name: str, key: str) -> str | None:
    """As OpenSSH reads the config, if it is installed."""
    try:
        ssh = await asyncio.create_subprocess_exec(*_command(name, "-G"), stdin=DEVNULL, stdout=PIPE, stderr=DEVNULL)
    except OSError:
        return None
    pairs = (entry.partition(" ") for entry in (await ssh.communicate())[0].decode(errors="replace").splitlines())
    return next((value for found, _, value in pairs if found == key), None)


class SystemShell(Shell):
    def __init__(self, name: str, ask: Ask) -> None:
        super().__init__(name, ask)
        self._stack = AsyncExitStack()

    async def _askpass(self) -> Path:
        # Not TMPDIR, which can be too long for a socket.
        folder = Path(self._stack.enter_context(tempfile.TemporaryDirectory(prefix="tower-ssh-", dir="/tmp")))
        server = await asyncio.start_unix_server(self._relay, folder / "sock")
        self._stack.callback(server.close)
        client = shlex.join([sys.executable, "-I", "-S", "-c", _ASKPASS, str(folder / "sock")])
        (program := folder / "askpass").write_text(f'#!/bin/sh\nexec {client} "$@"\n')
        program.chmod(0o700)
        return program

    async def _relay(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        question = prose((await reader.read()).decode(errors="replace"))
        is_choice = "yes/no" in question or "'yes'" in question
        if (answer := await self._ask(question, not is_choice)) is not None or is_choice:
            writer.write((answer or "no" * is_choice).encode() + b"\n")
        writer.close()

    async def _start(self, command: str) -> Channel:
        asking = {"SSH_ASKPASS": str(await self._askpass()), "SSH_ASKPASS_REQUIRE": "force"}
        ssh = await asyncio.create_subprocess_exec(
            *_command(self.name, *(f"-o{option}" for option in _OPTIONS)), command,
            stdin=PIPE, stdout=PIPE, stderr=PIPE, env={"DISPLAY": ":0", **os.environ, **asking},
            # Away from the terminal, which the screen may be using.
            start_new_session=True,
        )  # fmt: skip
        assert ssh.stdin
        assert ssh.stdout
        assert ssh.stderr
        into = ssh.stdin

        async def close() -> None:
            into.close()
            with suppress(TimeoutError):
                await asyncio.wait_for(ssh.wait(), 0.3)
            if ssh.returncode is None:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(ssh.pid, signal.SIGTERM)
                with suppress(TimeoutError):
                    await asyncio.wait_for(ssh.wait(), 1)

        return Channel(ssh.stdout, ssh.stderr, into, close)

    def _explain(self, channel: Channel) -> Unreachable | None:
        said = channel.errors
        if changed := _CHANGED.search(said):
            return changed_key(changed[1] or changed[2])
        if "Host key verification failed" in said:
            return Refused(f"its host key is not known, and was not accepted: `ssh {self.name}` shows it")
        if "Permission denied (" in said or "Too many authentication failures" in said:
            return Refused(f"the login was refused: check that `ssh {self.name}` works")
        if "Bad configuration option" in said or "bad configuration options" in said:
            return Refused(f"ssh cannot use its config: {prose(said).splitlines()[0]}")
        failed = _FAILED.search(said)
        return failed and Unreachable(f"cannot connect: {prose(failed[0]).removeprefix('ssh: ')}")

    async def aclose(self) -> None:
        await self._stack.aclose()
