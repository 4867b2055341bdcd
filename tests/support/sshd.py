"""This module runs a real OpenSSH server on loopback, behind a connection that a test can break."""

import getpass
import os
import shlex
import socket
import threading
from contextlib import suppress
from pathlib import Path

from tests.support.home import free_port, missing, until

SSHD = Path("/usr/sbin/sshd")


def keygen(home, path, passphrase=""):
    path.parent.mkdir(0o700, exist_ok=True)
    home.run("ssh-keygen", "-q", "-t", "ed25519", "-N", passphrase, "-f", path)
    return Path(f"{path}.pub").read_text()


class PortForwarder:
    """A PortForwarder relays a port. It can be cut, which both ends notice, or go silent, which they do not."""

    def __init__(self, port):
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._to = port
        self.port = self._listener.getsockname()[1]
        self.bytes = 0
        self.connections = 0
        self._ends = []
        self._is_cut = False
        self._flows = threading.Event()
        self._flows.set()
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with suppress(OSError):
            while near := self._listener.accept()[0]:
                if self._is_cut:
                    near.close()
                    continue
                far = socket.create_connection(("127.0.0.1", self._to))
                self._ends += [near, far]
                self.connections += 1
                for pair in ((near, far), (far, near)):
                    threading.Thread(target=self._carry, args=pair, daemon=True).start()

    def _carry(self, source, sink):
        with suppress(OSError):
            while (data := source.recv(1 << 16)) and self._flows.wait():
                self.bytes += len(data)
                sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_WR)

    def go_silent(self):
        self._flows.clear()

    def cut(self):
        self._is_cut = True
        while self._ends:
            with suppress(OSError), self._ends.pop() as end:
                end.shutdown(socket.SHUT_RDWR)

    def restore(self):
        self._is_cut = False
        self._flows.set()


class Sshd:
    """An Sshd is a server whose logins land in `home`. It is entered in the SSH config of the home `client`."""

    def __init__(self, name, client, home, with_tower=True, login="", settings=""):
        """`login` is shell code that runs before each command, as a profile would. `settings` are the server's."""
        if not SSHD.exists() or (os.geteuid() == 0 and not Path("/run/sshd").is_dir()):
            missing("openssh-server is not installed, or root lacks /run/sshd: see docs/development.md")
        self.name = name
        self.home = home
        self._client = client
        folder = home.top / "sshd"
        identity = client.path / ".ssh/id_ed25519"
        if not identity.exists():
            keygen(client, identity)
        self.key = keygen(home, folder / "key")
        self.authorized = folder / "authorized"
        self.authorized.write_text(Path(f"{identity}.pub").read_text())
        path = [part for part in home.env["PATH"].split(":") if with_tower or part != str(home.program.parent)]
        variables = shlex.join(f"{key}={value}" for key, value in (home.env | {"PATH": ":".join(path)}).items())
        command = f'cd {home.path}\n{login}\nexec env -i {variables} /bin/sh -c "$SSH_ORIGINAL_COMMAND"\n'
        (folder / "login").write_text(command)
        port = free_port()
        # The account's own shell runs first, and must find the scratch home too.
        (folder / "config").write_text(
            f"ListenAddress 127.0.0.1:{port}\nHostKey {folder}/key\nAuthorizedKeysFile {self.authorized}\n"
            f"PidFile none\nStrictModes no\nUsePAM no\nPasswordAuthentication no\nKbdInteractiveAuthentication no\n"
            f"PermitUserRC no\nSetEnv HOME={home.path}\nForceCommand exec /bin/sh {folder}/login\n{settings}"
        )
        home.start(SSHD, "-D", "-e", "-f", folder / "config")
        until(lambda: _listens(port), "sshd to listen")
        self.forwarder = PortForwarder(port)
        self.known_hosts = client.path / ".ssh/known_hosts"
        self.entry = f"[127.0.0.1]:{self.forwarder.port}"
        self.configure(
            f"HostName 127.0.0.1\nPort {self.forwarder.port}\nUser {getpass.getuser()}\nIdentityFile {identity}\n"
            f"IdentitiesOnly yes\nUserKnownHostsFile {self.known_hosts}\nGlobalKnownHostsFile /dev/null"
        )

    def configure(self, lines):
        with (self._client.path / ".ssh/config").open("a") as config:
            config.write(f"Host {self.name}\n{lines}\n")
        return self

    def trusted(self, key=None):
        """Adds the server's key, or another in its place, to the client's known hosts."""
        with self.known_hosts.open("a") as known:
            known.write(f"{self.entry} {key or self.key}")
        return self


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
