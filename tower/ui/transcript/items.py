"""An item is what the screen shows of one entry. A call and its result make one item."""

from collections.abc import Iterable
from typing import NamedTuple

from tower.core.transcript import Entry

Key = tuple[int, int]


class Item(NamedTuple):
    """An Item is an entry together with its result, if it is a call that has one."""

    entry: Entry
    result: Entry | None = None

    @property
    def key(self) -> Key:
        return self.entry.key

    @property
    def text(self) -> str:
        return f"{self.entry.full_text}\n{self.result.full_text}".rstrip() if self.result else self.entry.full_text

    def matches(self, query: str) -> bool:
        return self.entry.matches(query) or (self.result is not None and self.result.matches(query))


def paired(entries: Iterable[Entry]) -> list[Item]:
    """Puts each result with its call. Calls that run at once are logged together, and their results after them."""
    items: list[Item] = []
    open_calls: dict[str, int] = {}
    for entry in entries:
        if entry.kind == "result" and entry.call in open_calls:
            index = open_calls.pop(entry.call)
            items[index] = Item(items[index].entry, entry)
            continue
        if entry.kind == "call" and entry.call:
            open_calls[entry.call] = len(items)
        items.append(Item(entry))
    return items
