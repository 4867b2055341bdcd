"""These tests hold tower to OpenSSH: with each config, both connect or both refuse, and they keep the same keys."""

import asyncio
import getpass
import sys

import pytest

from tests.support.sshd import Sshd, keygen
from tower.link import ssh
from tower.link.client import Unreachable

RELAY = """\
import os, socket, sys, threading
far = socket.create_connection(("127.0.0.1", int(sys.argv[1])))
def send():
    while data := os.read(0, 65536):
        far.sendall(data)
    os._exit(0)
threading.Thread(target=send, daemon=True).start()
while data := far.recv(65536):
    os.write(1, data)
"""
KNOWN = "{entry} {key}"
ACCEPT_NEW = "StrictHostKeyChecking accept-new"
# Each case has its lines of config, its known hosts, and whether OpenSSH connects.
CASES = {
    "known": ("", KNOWN, True),
    "unknown": ("", "", False),
    "changed": (ACCEPT_NEW, "{entry} {other}", False),
    "alias known": ("HostKeyAlias pet", "pet {key}", True),
    "alias changed": (f"HostKeyAlias pet\n{ACCEPT_NEW}", "pet {other}\n[pet]:{port} {key}", False),
    "alias new": (f"HostKeyAlias pet\n{ACCEPT_NEW}", "", True),
    "revoked by file": ("RevokedHostKeys {home}/revoked", KNOWN, False),
    "revoked by marker": ("", "@revoked {entry} {key}\n127.0.0.1 {key}", False),
    "only its address known": ("HostName localhost\nAddressFamily any", "[localhost]:{port} {other}\n" + KNOWN, False),
    "proxy with a variable": ("Port 1\nProxyCommand {python} $HOME/relay.py {port}", "[127.0.0.1]:1 {key}", True),
    "proxy with a tilde": ("Port 1\nProxyCommand {python} ~/relay.py {port}", "[127.0.0.1]:1 {key}", True),
    "keys from a command": ("KnownHostsCommand /bin/echo {entry} {key}", "", True),
    "keys not kept": ("UserKnownHostsFile /dev/null\nStrictHostKeyChecking no", "", True),
    "hashed": (f"HashKnownHosts yes\n{ACCEPT_NEW}", "", True),
    "no new hosts": ("StrictHostKeyChecking yes", "", False),
    "key type not allowed": ("HostKeyAlgorithms rsa-sha2-512", KNOWN, False),
    "one key exchange": ("KexAlgorithms sntrup761x25519-sha512@openssh.com", KNOWN, True),
    "a setting that ssh lacks": ("TrustEveryone yes", KNOWN, False),
}


def connects(name, answer=None):
    async def ask(question, is_secret):
        return answer

    async def attempt():
        shell = await ssh.shell(name, ask, use_system=False)
        try:
            channel, rest = await shell.start("echo ready: now", b"ready:")
            await channel.close()
            return rest == b"now"
        except Unreachable:
            return False
        finally:
            await shell.aclose()

    return asyncio.run(attempt())


@pytest.fixture
def laptop(homes, monkeypatch):
    made = homes()
    monkeypatch.setenv("HOME", str(made.path))
    monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)
    return made


def test_tower_and_openssh_agree_on_each_config(home, laptop):
    box = Sshd("box2", laptop, home)
    config = laptop.path / ".ssh/config"
    usual = config.read_text()
    laptop.write("relay.py", RELAY)
    laptop.write("revoked", box.key)
    facts = {"entry": box.entry, "port": box.forwarder.port, "home": laptop.path, "python": sys.executable}
    facts |= {"key": " ".join(box.key.split()[:2]), "other": keygen(home, home.top / "sshd/other").strip()}

    def openssh_connects(name):
        return laptop.run("ssh", "-F", config, "-oBatchMode=yes", name, "true", check=False).returncode == 0

    def outcome(client, lines, known):
        config.write_text(f"Host box2\n{lines.format(**facts)}\n{usual}")
        box.known_hosts.write_text(known.format(**facts) + "\n")
        has_connected = client("box2")
        kept = [entry.split()[0] for entry in box.known_hosts.read_text().splitlines() if entry]
        return has_connected, ["hashed" if name.startswith("|1|") else name for name in kept]

    for case, (lines, known, is_allowed) in CASES.items():
        expected = outcome(openssh_connects, lines, known)
        assert (case, expected[0]) == (case, is_allowed)
        assert (case, outcome(connects, lines, known)) == (case, expected)


def test_a_plain_config_needs_no_ssh_process_for_its_link(home, laptop, monkeypatch):
    Sshd("box2", laptop, home).trusted().configure(f"ForwardAgent yes\nServerAliveInterval 9\nUser {getpass.getuser()}")
    monkeypatch.delattr(ssh.system, "SystemShell")
    assert connects("box2")


def test_a_server_with_a_key_exchange_that_asyncssh_lacks_is_left_to_ssh(home, laptop):
    Sshd("box2", laptop, home, settings="KexAlgorithms sntrup761x25519-sha512@openssh.com\n").trusted()
    assert connects("box2")


def test_with_no_ssh_an_unknown_key_asks_and_a_changed_one_is_refused(home, laptop, monkeypatch):
    box = Sshd("box2", laptop, home)
    other = keygen(home, home.top / "sshd/other")
    monkeypatch.setenv("PATH", str(laptop.path))
    assert (connects("box2", "no"), connects("box2", "yes"), connects("box2")) == (False, True, True)
    box.known_hosts.unlink()
    box.trusted(other)
    assert not connects("box2", "yes")
