"""These types make up a transcript: what one thread was told, what it said, and what it did."""

from typing import Literal

from msgspec import Struct

Kind = Literal["prompt", "said", "thought", "call", "result", "note"]
Form = Literal["", "command", "diff", "message"]
"""A Form refines a kind. A call may run a `command` or make a `diff`, and a note may be the operator's `message`."""

_LAST_TIME_S = 2e11


class Entry(Struct, gc=False, omit_defaults=True):
    """An Entry is one item of a transcript. Its texts are harmless, and a very long one has its middle cut out."""

    at: float
    kind: Kind
    text: str
    """For a call this is the whole command, or else the tool and what it works on."""
    call: str = ""
    """A call and its result share this id."""
    detail: str = ""
    """This is the rest of a call: its diff, the task of its child, or its other arguments."""
    form: Form = ""
    outcome: str = ""
    """This is a word or two on a result that was no plain success, or on how far a message has come."""
    position: int = 0
    """A page that is read from this position holds the entry again."""
    index: int = 0
    """This tells apart the entries that have the same position, and puts them in order."""

    def __post_init__(self) -> None:
        # A damaged log may give a time that no calendar can show.
        self.at = min(max(self.at, 0.0), _LAST_TIME_S)

    @property
    def key(self) -> tuple[int, int]:
        return self.position, self.index

    @property
    def full_text(self) -> str:
        """Returns all that the entry says, as one text."""
        outcome = f"[{self.outcome}]" if self.outcome else ""
        return "\n".join(filter(None, [self.text, self.detail, outcome]))

    def matches(self, query: str) -> bool:
        """Says whether the entry holds the query, in any case."""
        return query.lower() in self.full_text.lower()


class Excerpt(Struct, frozen=True):
    """An Excerpt is one page of a transcript. It has no entries if its part of the log holds only bookkeeping.

    The page before it ends at `start`, and the page after it begins at `end`. In a database a reply changes until it
    is complete, so `end` stays before it, and the next page repeats the entries that it has so far, with their keys.
    """

    entries: list[Entry]
    start: int
    end: int
    has_earlier: bool
    has_later: bool
