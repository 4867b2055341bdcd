"""Several live tests share these scripts and parameters."""

import threading

import pytest

from tests.live.model import Join, Shell, Spawn
from tests.support.home import until

ALL = ("Codex", "Claude", "OpenCode", "OpenCode2", "Dsh", "Copilot")
with_and_without = pytest.mark.parametrize("ordered", [True, False], ids=["ordered", "control"])


def on(*agents):
    """Runs a test once on each of these classes of the `agents` package, as its `agent` fixture."""
    return pytest.mark.parametrize("agent", agents, indirect=True)


def outside_ci(*agents):
    """Marks these arguments of `on` as cases that only the whole matrix runs."""
    return [pytest.param(agent, marks=pytest.mark.matrix_only) for agent in agents]


def fan_out(*names, background=False):
    """Returns a script that spawns these children and waits for them."""

    def script():
        yield [Spawn(name, background) for name in names]
        yield Join(list(names))

    return script


def steps(number):
    """Returns a script that runs a trivial command this many times."""
    return lambda: ([Shell("true")] for _ in range(number))


class Ticking:
    """A Ticking is a script that takes one small step after another, until the test sets `over`."""

    def __init__(self, model):
        self._model = model
        self.over = threading.Event()

    def __call__(self):
        while not self.over.wait(0.1):
            yield [Shell("true")]

    def outlast(self, name, more=5):
        """Waits until this agent has sent more requests. That is the clock by which another's silence is measured."""
        goal = len(self._model.requests(name)) + more
        until(lambda: len(self._model.requests(name)) >= goal, f"{name} to go on")
