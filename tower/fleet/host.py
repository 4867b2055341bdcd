"""What a fleet needs of each of its hosts."""

from abc import abstractmethod

from tower.core.events import Event
from tower.link.client import Requester


class Host(Requester):
    name: str

    @property
    def ahead(self) -> float:
        """By how much its clock is ahead of ours."""
        return 0.0

    @abstractmethod
    async def recording(self, target: str) -> list[Event]: ...

    async def close(self) -> None:
        pass
