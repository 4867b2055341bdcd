"""This module finds the shell command in a call of oh-my-openagent's `interactive_bash`, which drives tmux."""

import shlex

from tower.runtimes.common import shell

_SERVER_OPTIONS_WITH_VALUE = ("-L", "-S", "-f", "-c", "-T")
_OPTIONS_WITH_VALUE = ("-t", "-s", "-n", "-c", "-e", "-x", "-y", "-F", "-N")
_TYPING = ("send-keys", "send")
_STARTING = (
    "new-session", "new", "new-window", "neww", "split-window", "splitw", "respawn-pane", "respawnp",
    "respawn-window", "respawnw", "run-shell", "run",
)  # fmt: skip
_KEYS = {"Enter": "\n", "C-m": "\n", "C-j": "\n", "Space": " ", "Tab": "", "Escape": "", "C-c": "", "C-d": ""}


def shell_command(tmux_arguments: str) -> str:
    """Returns the text that the arguments type into a pane or start in one, or else the tmux command itself."""
    try:
        words = shlex.split(tmux_arguments)
    except ValueError:
        words = []
    while words and words[0].startswith("-"):
        del words[: 2 if words[0] in _SERVER_OPTIONS_WITH_VALUE else 1]
    subcommand = words[0] if words else ""
    operands = [word or "" for word in shell.split([*words[1:]], _OPTIONS_WITH_VALUE)[1]]
    text = ""
    if subcommand in _TYPING:
        text = "".join(_KEYS.get(word, word) for word in operands)
    elif subcommand in _STARTING:
        text = " ".join(operands)
    return text.strip() or f"tmux {tmux_arguments}"
