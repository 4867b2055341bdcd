"""These fixtures apply to the tests of archiving that run in this process."""

import pytest

from tower.system import processes


@pytest.fixture
def quiet_machine(monkeypatch):
    """Hides the processes of this machine, since to look at each one's open files would take most of a test's time."""
    monkeypatch.setattr(processes, "of_this_user", lambda: iter(()))
