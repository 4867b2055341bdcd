"""This module runs programs on a tmux server that belongs to the scratch home."""

import re
import shlex
import shutil

from tests.support.home import missing, until

_NAME_COLUMNS = 28


class Pane:
    """A Pane is a real terminal with one program in it, which a test types into and reads from."""

    def __init__(self, home, name, command, size=(120, 32)):
        if not shutil.which("tmux"):
            missing("tmux is not installed")
        self._home, self._name = home, name
        # The shell outlasts the command, so that the last screen can be read after the command has ended.
        script = f"{shlex.join(map(str, command))}; echo exited $?; read"
        self._tmux("new-session", "-d", "-s", name, "-x", size[0], "-y", size[1], "bash", "-c", script)

    def _tmux(self, *arguments):
        return self._home.run("tmux", "-u", "-f", "/dev/null", *arguments).stdout

    def screen(self, *flags):
        return self._tmux("capture-pane", "-p", *flags, "-t", self._name)

    def record(self, path):
        """Appends to the file every byte that the program writes from now on."""
        self._tmux("pipe-pane", "-t", self._name, f"cat >> {path}")

    def resize(self, width, height):
        self._tmux("resize-window", "-t", self._name, "-x", width, "-y", height)

    def press(self, *keys):
        self._tmux("send-keys", "-t", self._name, *keys)

    def shows(self, *words):
        """Waits for a line that holds all these words, and returns it."""

        def found():
            return next((line for line in self.screen().splitlines() if all(word in line for word in words)), None)

        return until(found, lambda: f"{words} in\n{self.screen()}")

    def select(self, label):
        """Moves tower's cursor to the row of a thread."""
        # The label of a session is followed by a colon and its title.
        name = re.compile(f" {re.escape(label)}:? ")
        until(lambda: name.search(self.screen()), lambda: f"{label} in\n{self.screen()}")
        self.press("g")
        self.shows("> all swarms")
        while not name.search(row := self._selected()[:_NAME_COLUMNS]):
            self.press("j")
            until(lambda: self._selected()[:_NAME_COLUMNS] != row, lambda: f"{label} in\n{self.screen()}")

    def _selected(self):
        return until(lambda: next((line for line in self.screen().splitlines() if line.startswith(">")), None))
