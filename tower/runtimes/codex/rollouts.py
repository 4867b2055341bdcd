"""This module tells whose a rollout file is, from its name and its first line."""

import os
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from glob import escape
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from tower.core import events as ev
from tower.core.text import line
from tower.runtimes.base import BrokenRecord, Log
from tower.runtimes.codex.records import RECORD, Payload, Usage
from tower.runtimes.common.records import (
    MAX_FIRST_LINE_BYTES,
    READ_ERRORS,
    decode,
    first_line,
    lines,
    loose,
    parse_time,
    text_at,
)

CHILD_HOLD_COST = "a Codex parent, unless paused too, spends a request each time its wait times out"
_FIRST_LINE_TIMEOUT_S = 10.0
"""A first line without a line break may still be completed for this long."""
_UUID_7 = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-7.{21}$")
_NAME = re.compile(r"rollout-(?:\d{4}-\d\d-\d\dT\d\d-\d\d-\d\d-)?([^_]+).*\.jsonl(?:\.zst)?")


def is_rollout(path: Path) -> bool:
    return _NAME.fullmatch(path.name) is not None


def thread_in_name(path: Path) -> str | None:
    named = _NAME.fullmatch(path.name)
    return named.group(1) if named else None


def creation_time(uuid: str | None) -> float | None:
    """Returns the time in a UUIDv7, which is the form of Codex's thread ids and turn ids."""
    if uuid is None or not _UUID_7.match(uuid):
        return None
    return int(uuid[:13].replace("-", ""), 16) / 1000


def identify(path: Path, runtime: str, titles: Mapping[str, str]) -> Log | None:
    head = first_line(path)
    meta = Payload()
    stamp = None
    try:
        record = decode(RECORD, head)
        stamp = record.timestamp
        if record.type == "session_meta":
            meta = record.payload
    except BrokenRecord:
        is_unfinished = not head.endswith(b"\n") and len(head) < MAX_FIRST_LINE_BYTES
        if not head or (is_unfinished and time.time() - path.stat().st_mtime < _FIRST_LINE_TIMEOUT_S):
            return None
    born = parse_time(stamp, 0) or path.stat().st_mtime
    # A fork has its parent's session_meta on line 2, so with line 1 damaged only the name can be trusted.
    thread = meta.id or thread_in_name(path) or path.name
    parent = parent_of(meta)
    about = ev.ThreadDescribed(
        thread,
        born,
        runtime,
        parent,
        line(_label(meta, parent), 80),
        cwd=meta.cwd,
        provider=meta.model_provider,
        branch=line(text_at(meta.git, "branch")) or None,
        hold_cost=CHILD_HOLD_COST if parent else None,
    )
    if thread in titles:
        about = titled(about, titles[thread])
    return Log(path, path.name.removesuffix(".zst"), about, parent or thread)


def history_base(path: Path) -> str | None:
    """Returns the thread whose rollout holds the earlier history of this one. A user's fork copies none of it."""
    payload = loose(first_line(path)).get("payload")
    base = payload.get("history_base") if isinstance(payload, dict) else None
    return text_at(base, "thread_id") or None


def titled(about: ev.ThreadDescribed, name: str) -> ev.ThreadDescribed:
    """Gives a thread the name that Codex shows for it. A root's label has its folder too."""
    project = "" if about.parent else os.path.basename(about.cwd or "")
    label = line(f"{project}: {name}" if project and name else name, 80)
    return replace(about, label=label, title=line(name))


def _subagent(meta: Payload) -> Any:
    return meta.source.get("subagent") if isinstance(meta.source, dict) else None


def _spawn(meta: Payload) -> Any:
    subagent = _subagent(meta)
    return subagent.get("thread_spawn") if isinstance(subagent, dict) else None


def parent_of(meta: Payload) -> str | None:
    """Returns the parent's id. A `forked_from_id` alone marks a user's fork, which is a new root."""
    return meta.parent_thread_id or text_at(_spawn(meta), "parent_thread_id") or None


def _label(meta: Payload, parent: str | None) -> str:
    spawn = _spawn(meta)
    subagent = _subagent(meta)
    task = os.path.basename(meta.agent_path or text_at(spawn, "agent_path"))
    nickname = meta.agent_nickname or text_at(spawn, "agent_nickname")
    role = meta.agent_role or text_at(spawn, "agent_role", "agent_type")
    # Codex starts threads for its own purposes too, such as a review, and names the purpose as their source.
    purpose = subagent if isinstance(subagent, str) else text_at(subagent, "other") or text_at(meta.source, "internal")
    name = task or (f"{nickname} ({role})" if nickname and role else nickname or role) or purpose.replace("_", " ")
    if parent:
        return name
    project = os.path.basename(meta.cwd or "")
    if name and name != "root":
        return f"{project} {name}"
    return f"{project} (fork)" if project and meta.forked_from_id else project


def totals_of(folders: list[Path], thread: str) -> set[Usage] | None:
    """Returns the running totals in a thread's rollouts, or None if it has none that can be read."""
    with suppress(*READ_ERRORS, ValueError):
        pattern = f"rollout-*-{escape(thread)}*"
        if paths := [path for folder in folders for path in folder.rglob(pattern)]:
            return set().union(*map(_running_totals, paths))
    return None


def _running_totals(path: Path) -> set[Usage]:
    """Returns every running total in a legacy rollout, so that copies of them can be recognised in its forks."""
    totals: set[Usage] = set()
    for text in lines(path):
        try:
            info = decode(RECORD, text).payload.info if b"token_count" in text else None
        except BrokenRecord:
            continue
        if info and info.total_token_usage:
            totals.add(info.total_token_usage)
    return totals
