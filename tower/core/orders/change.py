"""This module defines one act of the operator, in the form in which it is stored and undone."""

from collections.abc import Iterable

from msgspec import Struct

from tower.core.orders.types import Kill, Order


class OrderChange(Struct, frozen=True):
    """An OrderChange is the orders that one act placed and lifted, or else the repair of files that it made."""

    placed: tuple[Order, ...] = ()
    lifted: tuple[Order, ...] = ()
    repair: str = ""
    """This is the name under which an accept, a revert or a recovery is stored."""
    about: str = ""
    """This names the thread or the file that was repaired."""
    id: str = ""
    """The daemon sets this when it records the change, so that a client can ask to undo this very one."""

    def overlaps(self, other: "OrderChange") -> bool:
        """Says whether undoing one of the two changes could disturb the other."""
        if self.repair and other.repair:
            return True
        keys = {order.key for order in (*self.placed, *self.lifted)}
        return any(order.key in keys for order in (*other.placed, *other.lifted))

    def reverse(self) -> "OrderChange":
        """Returns the change that undoes this one. It never kills a thread, since a kill must be confirmed."""
        restored = tuple(order for order in self.lifted if not self._would_kill(order))
        unrestored = {order.key for order in self.lifted} - {order.key for order in restored}
        lifted = tuple(order for order in self.placed if order.key not in unrestored)
        return OrderChange(restored, lifted, self.repair, self.about)

    def _would_kill(self, lifted: Order) -> bool:
        """Says whether to restore the order would kill a thread that this change left alive."""
        if not isinstance(lifted, Kill):
            return False
        still_killed: set[str] = set()
        for order in self.placed:
            if isinstance(order, Kill) and order.key == lifted.key:
                still_killed.update(order.victims)
        return not still_killed.issuperset(lifted.victims)

    def onto(self, orders: Iterable[Order]) -> list[Order]:
        """Returns the orders that stand after this change."""
        replaced = {order.key for order in (*self.placed, *self.lifted)}
        return [*(order for order in orders if order.key not in replaced), *self.placed]

    def __str__(self) -> str:
        if self.repair:
            return f"the {self.repair.split()[0]} of {self.about}"
        placed_keys = {order.key for order in self.placed}
        parts = [f"{order} is lifted" for order in self.lifted if order.key not in placed_keys]
        parts += [f"{order} stands" for order in self.placed]
        return "; ".join(parts) or "nothing changes, since a kill is never given by undoing"
