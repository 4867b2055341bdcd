"""This module defines what a fleet needs of each of its hosts."""

from abc import abstractmethod

from tower.core.errors import TowerError
from tower.core.events import Event
from tower.link import messages as msg
from tower.link.client import Requester


class Host(Requester):
    """A Host is one machine on which agents run. It answers requests, and hands out the recordings of its swarms."""

    name: str

    @property
    def clock_offset(self) -> float:
        """The host's clock is this many seconds ahead of ours."""
        return 0.0

    @abstractmethod
    async def recording(self, target: str) -> list[Event]:
        """Returns the events of the swarm that holds the target."""

    async def close(self) -> None:
        """Closes the link to the host, if there is one."""


Outcomes = dict[Host, msg.Message | TowerError]
"""This maps each host that was asked to its reply, or to the error that came instead."""
