"""These hosts need no SSH server: `ssh` is a script that runs its command in another scratch home."""

import shlex

import pytest


class Network:
    def __init__(self, home, homes):
        self._home, self.box2, self.gpu1 = home, homes(), homes()
        self._script = home.write("bin/ssh", "")
        home.env["PATH"] = f"{self._script.parent}:{home.env['PATH']}"
        home.write(".config/tower/config.toml", 'ssh = "system"\nhosts = ["box2", "gpu1"]\n')
        self.connect("box2", "gpu1")

    def connect(self, *names, cases=""):
        """Only these hosts can be reached from now on. `cases` are branches of the script's `case` for others."""
        for name in names:
            far = getattr(self, name)
            variables = shlex.join(f"{key}={value}" for key, value in far.env.items())
            cases += f'{name}) cd {far.path}; echo Welcome; exec env -i {variables} /bin/sh -c "$2";; '
        # A daemon may run the script at any moment, so it is replaced whole.
        draft = self._script.with_suffix(".new")
        draft.write_text(
            f'#!/bin/sh\nshift $(($# - 2))\ncase $1 in {cases} esac\necho "ssh: $1: No route to host" >&2; exit 255\n'
        )
        draft.chmod(0o700)
        draft.replace(self._script)


@pytest.fixture
def network(home, homes):
    return Network(home, homes)
