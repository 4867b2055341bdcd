"""What every agent under test has: a program, a scratch home and a scripted model."""

from pathlib import Path

from tests.live.model import Model, marker
from tests.support.home import missing, until

INSTALLED = Path(__file__).parents[1] / "clis"
KEY = "dummy-key-for-the-scripted-model"


class Agent:
    folder = "node_modules/.bin"
    logs_side_calls = False

    def __init__(self, home):
        self.home, self.program = home, INSTALLED / self.folder / self.name
        if not self.program.exists():
            missing(f"{self.name} is not installed: see docs/development.md")
        self.model = Model(self)
        # Anything that is not for the model goes to it as a proxy, and is refused there.
        home.env |= {"HTTPS_PROXY": self.model.url, "HTTP_PROXY": self.model.url, "NO_PROXY": "127.0.0.1,localhost"}
        home.git("init", "-q")
        self.configure()

    def launch(self, root="root"):
        return self.home.start(*self.headless(marker(root)))

    def id(self, name):
        return until(lambda: self.model.ids.get(name), f"{name} to reach the model")
