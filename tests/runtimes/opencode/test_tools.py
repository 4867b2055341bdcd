"""Every tool of OpenCode and of oh-my-openagent that runs a shell counts as a command."""

import pytest

from tower.runtimes.opencode.tools import describe


@pytest.mark.parametrize(
    ("tool", "given", "command"),
    [
        ("bash", {"command": "git push"}, "git push"),
        ("shell", {"command": "git push", "background": True}, "git push"),
        ("monitor_start", {"command": "npm run dev"}, "npm run dev"),
        ("interactive_bash", {"tmux_command": "send-keys -t omo-1 'git push' Enter"}, "git push"),
        ("interactive_bash", {"tmux_command": "-L own send -t a git Space push C-m ls Enter"}, "git push\nls"),
        ("interactive_bash", {"tmux_command": 'new-session -d -s omo-1 "make deploy"'}, "make deploy"),
        ("interactive_bash", {"tmux_command": "kill-session -t omo-1"}, "tmux kill-session -t omo-1"),
        ("interactive_bash", {"tmux_command": "send-keys 'unclosed"}, "tmux send-keys 'unclosed"),
        ("opencode_schedule_create", {"until": {"run": "./deploy.sh"}, "prompt": "Go on."}, "./deploy.sh"),
        ("opencode_schedule_create", {"if": {"code": "return true"}}, None),
        ("opencode_schedule_create", None, None),
        ("grep", {"command": "no shell"}, None),
    ],
)
def test_the_command_of_a_call(tool, given, command):
    assert describe(tool, given).command == command
