"""This module holds what all agents under test have in common."""

from pathlib import Path

from tests.live.model import Model, marker
from tests.support.home import missing, until
from tests.support.tmux import Pane

INSTALLED = Path(__file__).parents[1] / "clis"
KEY = "dummy-key-for-the-scripted-model"


class Agent:
    """An Agent is a real CLI that is set up in a scratch home to call a scripted model.

    A subclass writes the CLI's settings (`configure`) and gives its command lines (`headless`, `interactive`). It also
    tells the model which thread sent a request (`identify`), and writes a reply in the provider's protocol (`reply`).
    After `make_ask`, a write and a `Shell` with `escalate` need the user's permission.
    """

    folder = "node_modules/.bin"
    logs_side_calls = False

    def __init__(self, home, model=None):
        """With a `model`, it calls the same provider as an agent on another machine."""
        self.home = home
        self.program = INSTALLED / self.folder / self.name
        if not self.program.exists():
            missing(f"{self.name} is not installed: see docs/development.md")
        self.model = model or Model(self)
        # Anything that is not for the model goes to it as a proxy, and is refused there.
        home.env |= {"HTTPS_PROXY": self.model.url, "HTTP_PROXY": self.model.url, "NO_PROXY": "127.0.0.1,localhost"}
        home.git("init", "-q")
        self.configure()

    def launch(self, root="root"):
        """Starts a headless run whose root thread follows the script of this name."""
        return self.home.start(*self.headless(marker(root)))

    def open(self, root="root"):
        """Starts the CLI's own interface in a tmux pane named `agent`, and returns that pane."""
        return Pane(self.home, "agent", self.interactive(marker(root)))

    def list_models(self):
        """Makes the CLI know which models its provider has. Most always do."""

    def interrupt(self, pane):
        """Presses what stops the turn in the CLI's own interface."""
        pane.press("Escape")

    def id(self, name):
        """Returns the id of the thread that follows this script, once it has reached the model."""
        return until(lambda: self.model.ids.get(name), f"{name} to reach the model")
