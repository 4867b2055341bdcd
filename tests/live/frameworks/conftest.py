"""The tests of the adapters get their program here."""

import pytest

from tests.live.frameworks import swarms


@pytest.fixture
def swarm(request, home):
    """Sets up the program whose class is named, with a scripted model of its own."""
    running = getattr(swarms, request.param)(home)
    yield running
    print([request.agent for request in running.model.ledger])
    running.model.close()
