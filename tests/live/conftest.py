import pytest

from tests.live import agents


@pytest.fixture
def agent(request, home):
    """Parametrized with the name of a class in the agents package."""
    running = getattr(agents, request.param)(home)
    yield running
    print([request.agent for request in running.model.ledger])
    running.model.close()
