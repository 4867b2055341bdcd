"""Every tool of DeepSeek Harness that runs a shell counts as a command."""

import pytest

from tower.runtimes.dsh.tools import describe


@pytest.mark.parametrize(
    ("tool", "given", "command"),
    [
        ("bash", {"command": "git push"}, "git push"),
        ("pwsh", {"command": "git push"}, "git push"),
        ("terminal_send", {"sessionId": "pty-1", "text": "git push"}, "git push"),
        ("str_replace_editor", {"command": "view", "path": "/shop/a"}, None),
    ],
)
def test_the_command_of_a_call(tool, given, command):
    assert describe(tool, given).command == command
