"""Random swarms run under random, changing orders, on the same model that the daemon uses.

`agents.py` has the swarms and the operator, `faults.py` what goes wrong, and `referee.py` the promises that must hold.
"""

from tests.support.simulation.agents import Simulation
from tests.support.simulation.faults import FaultySimulation

__all__ = ["FaultySimulation", "Simulation"]
