"""A field of a recorded event declares here what an export without `--with-text` may hold of it.

The declaration is part of the field's type, as in `path: Public` or `text: Annotated[str, replaced_by("a question")]`.
Text in a field with no declaration is withheld, however deep in an event it is. Numbers, flags and the values of a
`Literal` need no declaration. `tower.core.replay.redaction` carries the declarations out.
"""

import re
from collections.abc import Callable
from typing import Annotated, Any, Protocol

from msgspec import Struct

WITHHELD = "(not exported)"


class ExportContext(Protocol):
    """An ExportContext answers what a policy cannot tell from one event, because it takes the whole recording."""

    def safe_label(self, thread: str, label: str) -> str:
        """Returns the label if it is only a name for the thread, and otherwise a harmless or empty one."""

    def thread_name(self, thread: str) -> str:
        """Returns the name under which the export shows the thread with this id."""

    def pseudonym(self, value: int | str) -> int:
        """Returns a number that is the same for equal values, and tells nothing else about them."""


class ExportPolicy(Struct, frozen=True, eq=False):
    """An ExportPolicy gives the value that an export holds in place of a field's own.

    `rewrite` takes the value, the struct that has the field, and the context. It is not called for an empty value.
    """

    rewrite: Callable[[Any, Any, ExportContext], Any]


KEPT = ExportPolicy(lambda value, owner, context: value)
"""The field's own text is exported. A struct inside the field still follows its own declarations."""

Public = Annotated[str, KEPT]
"""Public text is an id, a path, or the name of a tool, a model or the like. It is never something that was said."""


def replaced_by(placeholder: object) -> ExportPolicy:
    return ExportPolicy(lambda value, owner, context: placeholder)


def kept_if_matches(pattern: str, otherwise: str = WITHHELD) -> ExportPolicy:
    """Keeps a phrase that tower itself composes, but only for as long as it has this form and so quotes nothing."""
    compiled = re.compile(pattern)
    return ExportPolicy(lambda text, owner, context: text if compiled.fullmatch(text) else otherwise)


def _pseudonymize(value: int | str | frozenset[int], owner: object, context: ExportContext) -> object:
    if isinstance(value, frozenset):
        return frozenset(map(context.pseudonym, value))
    number = context.pseudonym(value)
    return f"#{number}" if isinstance(value, str) else number


PSEUDONYMIZED = ExportPolicy(_pseudonymize)
"""An export tells only which values are equal. Even a checksum would let a short line be guessed."""

ThreadLabel = Annotated[str, ExportPolicy(lambda label, event, context: context.safe_label(event.thread, label))]
"""A ThreadLabel names the thread of its event. It is exported unless it may be a title or a piece of a prompt."""
