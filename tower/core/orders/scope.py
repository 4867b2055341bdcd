"""A scope is the set of threads that an order covers."""

from typing import Literal

from msgspec import Struct

from tower.core.export_policy import Public
from tower.core.thread import Thread
from tower.core.tree import Tree


class Scope(Struct, frozen=True):
    """A Scope is a subtree, or all threads of a host, or those of one provider or model."""

    kind: Literal["thread", "all", "provider", "model"]
    name: Public = ""

    def __str__(self) -> str:
        """Returns the scope as it is typed on the command line."""
        if self.kind == "thread":
            return self.name
        if self.kind == "all":
            return "all"
        return f"{self.kind}:{self.name}"

    def top(self, tree: Tree) -> Thread | None:
        """Returns the thread that is named, by its own id or by the id of the spawn call that it came from."""
        if self.kind != "thread":
            return None
        return tree.threads.get(self.name) or tree.spawned_by(self.name)

    def members(self, tree: Tree) -> list[Thread]:
        if self.kind == "thread":
            top = self.top(tree)
            return tree.subtree(top) if top else []
        if self.kind == "all":
            return list(tree.threads.values())
        return [thread for thread in tree.threads.values() if self.includes(tree, thread, set())]

    def includes(self, tree: Tree, thread: Thread, lineage: set[str]) -> bool:
        """`lineage` holds every id under which the thread and its ancestors can be named."""
        match self.kind:
            case "thread":
                return self.name in lineage
            case "provider":
                return (thread.provider or "").casefold() == self.name.casefold()
            case "model":
                return (tree.model(thread) or "").casefold() == self.name.casefold()
            case "all":
                return True


EVERYTHING = Scope("all")
