"""Redaction takes out of a recording what was said and written, and leaves what happened.

It knows no list of events or fields. It follows what each field declares, in the terms of `tower.core.export_policy`.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from pathlib import PurePosixPath
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, TypeVar, Union, get_args, get_origin, get_type_hints

from msgspec import Struct
from msgspec.structs import replace

from tower.core import events as ev
from tower.core.export_policy import KEPT, WITHHELD, ExportPolicy

_MAX_NAME_WORDS = 3
"""A label of more words than this is a phrase, and can be a piece of a prompt."""

_S = TypeVar("_S", bound=Struct)


def redact(events: list[ev.Event]) -> list[ev.Event]:
    """Returns the events as an export without `--with-text` holds them."""
    context = _RecordingContext(events)
    return [_redact_struct(event, context) for event in events if event.is_recorded()]


class _RecordingContext:
    """A _RecordingContext is the `ExportContext` of one recording."""

    def __init__(self, events: list[ev.Event]) -> None:
        self._pseudonyms: dict[int | str, int] = {}
        self._tasks: defaultdict[str, list[str]] = defaultdict(list)
        self._folder_names: dict[str, str] = {}
        self._named_on_purpose: set[str] = set()
        """These threads are children and plans. The label of any other thread is a title made from its prompt."""
        descriptions = [event for event in events if isinstance(event, ev.ThreadDescribed | ev.SpawnRequested)]
        for event in descriptions:
            self._learn(event)
        self._names = self._exported_names(descriptions)

    def _learn(self, event: ev.ThreadDescribed | ev.SpawnRequested) -> None:
        if event.task:
            self._tasks[event.thread].append(" ".join(event.task.split()))
        if event.parent:
            self._named_on_purpose.add(event.thread)
        if isinstance(event, ev.ThreadDescribed):
            if event.root not in (None, event.thread) or event.planned_wave is not None:
                self._named_on_purpose.add(event.thread)
            if event.cwd:
                self._folder_names.setdefault(event.thread, PurePosixPath(event.cwd).name)

    def _exported_names(self, descriptions: list[ev.ThreadDescribed | ev.SpawnRequested]) -> dict[str, str]:
        labels: dict[str, str] = {}
        aliases: dict[str, str] = {}
        for event in descriptions:
            if event.label and (label := self.safe_label(event.thread, event.label)):
                labels[event.thread] = label
            alias = event.alias if isinstance(event, ev.ThreadDescribed) else None
            if alias and (label := self.safe_label(event.thread, alias)):
                aliases[event.thread] = label
        return labels | aliases

    def safe_label(self, thread: str, label: str) -> str:
        """A root is named after its folder. A child keeps its name, unless that is the start of its task."""
        if thread not in self._named_on_purpose:
            return self._folder_names.get(thread, "")
        if label.endswith("…"):
            return ""
        is_phrase = len(label.split()) > _MAX_NAME_WORDS
        quotes_task = any(task.startswith(label) for task in self._tasks[thread])
        return "" if is_phrase and quotes_task else label

    def thread_name(self, thread: str) -> str:
        return self._names.get(thread) or thread[-8:]

    def pseudonym(self, value: int | str) -> int:
        return self._pseudonyms.setdefault(value, len(self._pseudonyms) + 1)


class _Field(NamedTuple):
    """A _Field is what the type of one field of a struct says about exporting it."""

    name: str
    policy: ExportPolicy | None
    literals: frozenset[object]
    """The type itself spells these values out, so they tell nothing that the source code does not."""


def _redact_struct(struct: _S, context: _RecordingContext) -> _S:
    changes = {}
    for field in _fields_to_redact(type(struct)):
        value = getattr(struct, field.name)
        if not value:
            continue
        if field.policy is None or field.policy is KEPT:
            changes[field.name] = _redact_value(value, field, context)
        else:
            changes[field.name] = field.policy.rewrite(value, struct, context)
    return replace(struct, **changes) if changes else struct


def _redact_value(value: Any, field: _Field, context: _RecordingContext) -> Any:
    if value is None or isinstance(value, int | float):
        return value
    if isinstance(value, str):
        return value if not value or field.policy is KEPT or value in field.literals else WITHHELD
    if isinstance(value, bytes):
        return b""
    if isinstance(value, Struct):
        return _redact_struct(value, context)
    if isinstance(value, dict):
        return dict(_redact_value(item, field, context) for item in value.items())
    if isinstance(value, tuple | list | set | frozenset):
        items = [_redact_value(item, field, context) for item in value]
        is_named_tuple = hasattr(value, "_fields")
        return type(value)(*items) if is_named_tuple else type(value)(items)
    # Failing is safer than exporting a value whose parts are unknown.
    raise TypeError(f"the field {field.name} holds a {type(value).__name__}, and must declare how to export it")


@cache
def _fields_to_redact(kind: type[Struct]) -> list[_Field]:
    hints = get_type_hints(kind, include_extras=True)
    return [
        _Field(name, _declared_policy(hints[name]), frozenset(_literals(hints[name])))
        for name in kind.__struct_fields__
        if hints[name] not in (int, float, bool)
    ]


def _declared_policy(hint: Any) -> ExportPolicy | None:
    """A declaration counts only on the whole type, or on the `X` of `X | None`, so that it covers no other text."""
    if get_origin(hint) in (Union, UnionType):
        members = [member for member in get_args(hint) if member is not NoneType]
        return _declared_policy(members[0]) if len(members) == 1 else None
    if get_origin(hint) is Annotated:
        return next((mark for mark in hint.__metadata__ if isinstance(mark, ExportPolicy)), None)
    return None


def _literals(hint: Any) -> Iterator[object]:
    if get_origin(hint) is Literal:
        yield from get_args(hint)
    else:
        for argument in get_args(hint):
            yield from _literals(argument)
