"""This module speaks SSH through asyncssh, with the user's config, agent, keys and known hosts."""

import asyncio
import os
import re
import socket
import warnings
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from tower.core.text import line
from tower.link.client import Unreachable
from tower.link.ssh import agreement, system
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

with warnings.catch_warnings():
    # Importing asyncssh warns of ciphers that cryptography has deprecated.
    warnings.simplefilter("ignore")
    import asyncssh

_OWN_KNOWN_HOSTS = ("~/.ssh/known_hosts", "~/.ssh/known_hosts2")
_GLOBAL_KNOWN_HOSTS = ("/etc/ssh/ssh_known_hosts", "/etc/ssh/ssh_known_hosts2")
_MARKED_LINE = re.compile(rb"^\s*@", re.MULTILINE)
_MAX_JUMP_DEPTH = 8
_MAX_ATTEMPTS = 3


class UnsupportedConfig(Exception):
    """An UnsupportedConfig error says that the user's SSH config holds something that only OpenSSH understands."""


class _LeftToOpenSSH(Exception):
    """A _LeftToOpenSSH error says that a host's key is not plainly known, or that asyncssh lacks its ciphers."""


class _Hop(NamedTuple):
    """A _Hop is one login on the way to a host: either a jump host or the host itself."""

    name: str
    arguments: dict[str, Any]
    known_hosts: list[Path]
    identities: list[Path]


def _hops(name: str, follow_jumps: bool = True, depth: int = 0) -> list[_Hop]:
    """Returns the jump hosts and then the host itself.

    asyncssh could follow the jumps by itself, but it could then not ask for a passphrase or a host key on the way.
    """
    user, host, port = Address.parse(name)
    folder = Path.home() / ".ssh"
    config = [folder / "config"] if (folder / "config").exists() else None
    arguments: dict[str, Any] = {"host": host, "port": port or (), "username": user or (), "config": config}
    # Keys with a passphrase wait until the agent and the others have failed.
    arguments |= {"ignore_encrypted": True, "agent_forwarding": False, "x509_trusted_certs": None, "request_pty": False}
    # Views are JSON, and shrink to a tenth.
    arguments["compression_algs"] = ["zlib@openssh.com", "none"]
    options = asyncssh.SSHClientConnectionOptions(**arguments)
    settings: Any = options.config
    own_files = [Path(file).expanduser() for file in settings.get("UserKnownHostsFile") or _OWN_KNOWN_HOSTS]
    global_files = [Path(file) for file in settings.get("GlobalKnownHostsFile") or _GLOBAL_KNOWN_HOSTS]
    reading = {
        "hostname": options.host,
        "port": str(options.port),
        "user": options.username,
        "proxyjump": options.tunnel if isinstance(options.tunnel, str) else "",
        # OpenSSH gives this command to a shell and asyncssh does not, so no spelling of it counts as the same.
        "proxycommand": "without a shell" if options.proxy_command else "",
        "userknownhostsfile": " ".join(map(str, own_files)),
        "globalknownhostsfile": " ".join(map(str, global_files)),
    }
    if setting := agreement.difference(name, reading):
        raise ValueError(f"it has {setting}")
    files = own_files + global_files
    # A file that asyncssh cannot parse raises here, while there is still time to fall back on `ssh`.
    _read_known_hosts(files)
    if system.is_installed() and any(file.is_file() and _MARKED_LINE.search(file.read_bytes()) for file in files):
        raise ValueError("a known host is revoked, or is a certificate authority")
    default_keys = [folder / key for key in DEFAULT_KEY_FILES]
    identities = [Path(key).expanduser() for key in settings.get("IdentityFile") or default_keys]
    jumps = options.tunnel.split(",") if follow_jumps and isinstance(options.tunnel, str) else []
    if depth > _MAX_JUMP_DEPTH:
        raise ValueError("ProxyJump forms a loop")
    before = [hop for index, jump in enumerate(jumps) for hop in _hops(jump, index == 0, depth + 1)]
    return [*before, _Hop(name, arguments, files, identities)]


def _read_known_hosts(files: list[Path]) -> asyncssh.SSHKnownHosts:
    return asyncssh.read_known_hosts([str(file) for file in files if file.is_file()])


def _trusted_keys(known: asyncssh.SSHKnownHosts, host: str, address: str, port: int | None) -> Any:
    """Looks a host up as OpenSSH does: by its name and never by its address, and with no DSA key."""
    keys, authorities, revoked, *_ = known.match(host, "", port)
    return [key for key in keys if key.get_algorithm() != "ssh-dss"], authorities, revoked


class _LoginHandler(asyncssh.SSHClient):
    """A _LoginHandler passes the questions of one host's login on to the operator. It keeps no answer."""

    def __init__(self, hop: _Hop, ask: AskOperator) -> None:
        self._hop = hop
        self._ask = ask
        self._untried_keys = list(hop.identities)
        self._attempts_left = {"password": _MAX_ATTEMPTS, "code": _MAX_ATTEMPTS}
        self.unknown_key: tuple[str, int, asyncssh.SSHKey] | None = None

    def validate_host_public_key(self, host: str, addr: str, port: int, key: asyncssh.SSHKey) -> bool:
        self.unknown_key = host, port or 22, key
        return False

    async def public_key_auth_requested(self) -> asyncssh.SSHKeyPair | None:
        while self._untried_keys:
            path = self._untried_keys.pop(0)
            if path.is_file() and _needs_passphrase(path):
                for _ in range(_MAX_ATTEMPTS):
                    if not (phrase := await self._ask(f"Passphrase for {path}:", True)):
                        break
                    with suppress(asyncssh.KeyImportError, asyncssh.KeyEncryptionError):
                        return (await asyncio.to_thread(asyncssh.load_keypairs, [path], phrase))[0]
        return None

    def _use_attempt(self, method: str) -> bool:
        self._attempts_left[method] -= 1
        return self._attempts_left[method] >= 0

    async def _answer(self, question: str, secret: bool) -> str | None:
        answer = await self._ask(question, secret)
        if answer is None:
            # An operator who cancels one question is not asked another.
            self._attempts_left = dict.fromkeys(self._attempts_left, 0)
        return answer

    async def password_auth_requested(self) -> str | None:
        return await self._answer(f"Password on {self._hop.name}:", True) if self._use_attempt("password") else None

    def kbdint_auth_requested(self) -> str | None:
        return "" if self._use_attempt("code") else None

    async def kbdint_challenge_received(
        self, name: str, instructions: str, lang: str, prompts: Sequence[tuple[str, bool]]
    ) -> list[str] | None:
        answers = []
        for prompt, is_shown in prompts:
            question = line(f"{self._hop.name} asks: {name} {instructions} {prompt}", 600)
            if (answer := await self._answer(question, not is_shown)) is None:
                return None
            answers.append(answer)
        return answers


def _needs_passphrase(path: Path) -> bool:
    try:
        asyncssh.read_private_key(path)
    except (asyncssh.KeyImportError, OSError) as error:
        return "passphrase" in str(error).lower()
    return False


class NativeShell(Shell):
    """A NativeShell is a shell that connects with asyncssh. All its commands share one connection.

    It trusts only a key that is known already. For any other it hands over to `ssh`, which asks, accepts or refuses.
    """

    def __init__(self, name: str, ask: AskOperator, hops: list[_Hop]) -> None:
        super().__init__(name, ask)
        self._hops = hops
        self._connections: list[asyncssh.SSHClientConnection] = []
        self._openssh: system.SystemShell | None = None

    @classmethod
    async def configured(cls, name: str, ask: AskOperator) -> "NativeShell":
        try:
            return cls(name, ask, await asyncio.to_thread(_hops, name))
        except (ValueError, OSError, ImportError) as error:
            raise UnsupportedConfig(line(str(error))) from None

    async def start(self, script: str, marker: bytes) -> tuple[Channel, bytes | None]:
        if self._openssh is None:
            try:
                return await super().start(script, marker)
            except _LeftToOpenSSH:
                await self.aclose()
                self._openssh = system.SystemShell(self.name, self._ask_operator)
        return await self._openssh.start(script, marker)

    async def _start(self, remote_command: str) -> Channel:
        for hop in self._hops[len(self._connections) :]:
            self._connections.append(await self._connect(hop))
        self._restart_timeout(3 * CONNECT_TIMEOUT_S)
        try:
            process: asyncssh.SSHClientProcess[bytes] = await self._connections[-1].create_process(
                remote_command, encoding=None
            )
        except (asyncssh.Error, OSError) as error:
            raise Unreachable(f"it would not run a command: {_cause(error)}") from None

        async def close() -> None:
            process.close()

        return Channel(process.stdout, process.stderr, process.stdin, close)

    async def _connect(self, hop: _Hop) -> asyncssh.SSHClientConnection:
        client = _LoginHandler(hop, self._ask)
        where = "" if hop is self._hops[-1] else f"jump host {hop.name}: "
        through = {"tunnel": self._connections[-1], "proxy_command": None} if self._connections else {"tunnel": None}
        self._restart_timeout(CONNECT_TIMEOUT_S)
        try:
            known = partial(_trusted_keys, _read_known_hosts(hop.known_hosts))
            return await asyncssh.connect(
                **hop.arguments, **through, known_hosts=known, client_factory=lambda: client, login_timeout=0
            )
        except (asyncssh.HostKeyNotVerifiable, asyncssh.KeyExchangeFailed) as error:
            if system.is_installed():
                raise _LeftToOpenSSH from None
            if client.unknown_key is None:
                cause = "its host key has changed or is revoked, or it shares no cipher with us"
                raise PermanentlyUnreachable(f"{where}{cause}: {_cause(error)}") from None
        except asyncssh.PermissionDenied:
            raise PermanentlyUnreachable(f"{where}the login was refused: check that `ssh {hop.name}` works") from None
        except (asyncssh.Error, OSError, ValueError) as error:
            raise Unreachable(f"{where}cannot connect: {_cause(error)}") from None
        await self._add_host_key(hop, *client.unknown_key)
        return await self._connect(hop)

    async def _add_host_key(self, hop: _Hop, host: str, port: int, key: asyncssh.SSHKey) -> None:
        """Adds a new host's key to the known hosts if the operator accepts it, on a machine that has no `ssh`."""
        entry = host if port == 22 else f"[{host}]:{port}"
        file = hop.known_hosts[0]
        if any(_read_known_hosts(hop.known_hosts).match(entry, "", None)[:2]):
            raise changed_key_error(entry)
        about = f"{entry} is not a known host. Its {key.get_algorithm()} key is {key.get_fingerprint()}"
        answer = await self._ask(f"{about}. Trust it, and add it to {file}? (yes/no)", False)
        if (answer or "").strip().lower() not in ("y", "yes"):
            raise PermanentlyUnreachable(f"{about}, and it was not accepted")
        record = f"{entry} {key.export_public_key().decode()}"
        if not file.exists() or file.is_file():
            try:
                file.parent.mkdir(0o700, parents=True, exist_ok=True)
                with file.open("a+b") as known:
                    known.seek(max(0, known.tell() - 1))
                    lacks_final_newline = known.read(1) not in (b"", b"\n")
                    separator = b"\n" if lacks_final_newline else b""
                    known.write(separator + record.encode())
                return
            except OSError as error:
                raise PermanentlyUnreachable(f"cannot add its host key to {file}: {error.strerror}") from None
        raise PermanentlyUnreachable(f"its host key cannot be kept in {file}")

    async def aclose(self) -> None:
        while self._connections:
            self._connections.pop().abort()
        if self._openssh:
            await self._openssh.aclose()


def _cause(error: Exception) -> str:
    if isinstance(error, OSError) and error.errno and not isinstance(error, socket.gaierror):
        return os.strerror(error.errno)
    return line(getattr(error, "strerror", None) or str(error) or type(error).__name__)
