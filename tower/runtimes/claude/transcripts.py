"""This module tells whose a transcript is, from its place in the projects folder and the meta file beside it."""

import os
import re
from contextlib import suppress
from pathlib import Path

from tower.core import events as ev
from tower.core.text import line
from tower.runtimes.base import Log
from tower.runtimes.common.records import READ_ERRORS, beside, loose, open_log, parse_time, plain_path, text_at

SIDE_CALLS = "calls.jsonl.record"
PROVIDER = "anthropic"

_BACKGROUND_HOLD_COST = "`claude -p` gives up on background children 10 minutes after its last turn"
_HEADLESS = re.compile(r'"entrypoint"\s*:\s*"sdk-cli"')
_HEAD_BYTES = 1 << 16
_FIELD = r'"{}"\s*:\s*"([^"\\]+)"'
_TIME = re.compile(_FIELD.format("timestamp"))
_SESSION = re.compile(_FIELD.format("sessionId"))
_CWD = re.compile(_FIELD.format("cwd"))


def is_transcript(path: Path, projects: Path) -> bool:
    path = plain_path(path)
    if path.name == SIDE_CALLS:
        return "subagents" in path.parts
    return path.suffix == ".jsonl" and (path.name.startswith("agent-") or path.parent.parent.name == projects.name)


def home_of(transcript: str | None) -> Path | None:
    """Returns the folder of the profile that a session's transcript belongs to."""
    folders = Path(transcript or "").parents
    return folders[2] if len(folders) > 2 and folders[1].name == "projects" else None


def child_path(transcript: Path, agent: str) -> Path:
    return beside(transcript, plain_path(transcript).with_suffix("") / "subagents" / f"agent-{agent}.jsonl")


def side_files(log: Log) -> list[Path]:
    """Returns the files and folders that may go with a transcript: meta files, stored tool results and workflows."""
    session_folders = [folder.parent for folder in log.path.parents[:3] if folder.name == "subagents"]
    if session_folders:
        return session_folders[:1]
    plain = plain_path(log.path)
    return [plain.with_suffix(".meta.json" if plain.name.startswith("agent-") else "")]


def identify(path: Path, runtime: str) -> Log | None:
    plain = plain_path(path)
    with open_log(path) as file:
        head = file.read(_HEAD_BYTES).decode(errors="replace")
    stamp = _TIME.search(head)
    if stamp is None and len(head) < _HEAD_BYTES:
        # A session that was opened and never used holds only settings.
        return None
    born = parse_time(stamp and stamp.group(1), path.stat().st_mtime)
    if "subagents" in path.parts[-4:]:
        session = next(folder.parent.name for folder in path.parents if folder.name == "subagents")
    elif path.name.startswith("agent-") and (named := _SESSION.search(head)):
        # In the oldest layout children lie beside their session.
        session = named.group(1)
    else:
        session = plain.stem
    if path.name.startswith("agent-"):
        about = _describe_child(path, runtime, session, born, headless=bool(_HEADLESS.search(head)))
    else:
        cwd = _CWD.search(head)
        label = line(os.path.basename(cwd.group(1)), 80) if cwd and plain.name != SIDE_CALLS else None
        about = ev.ThreadDescribed(session, born, runtime, label=label, provider=PROVIDER, woken_by_children=True)
    return Log(path, f"{session}/{plain.name}", about, session)


def _describe_child(path: Path, runtime: str, session: str, at: float, headless: bool) -> ev.ThreadDescribed:
    meta: dict[str, object] = {}
    plain = plain_path(path)
    with suppress(*READ_ERRORS), open_log(beside(path, plain.with_suffix(".meta.json"))) as file:
        meta = loose(file.read())
    parent = text_at(meta, "parentAgentId")
    return ev.ThreadDescribed(
        plain.stem.removeprefix("agent-"),
        at,
        runtime,
        parent=parent or (session if meta else None),
        root=session,
        label=line(text_at(meta, "name", "description", "agentType"), 80),
        provider=PROVIDER,
        hold_cost=_BACKGROUND_HOLD_COST if headless and text_at(meta, "requestShape") == "background" else None,
        spawn_call=text_at(meta, "toolUseId") or None,
        woken_by_children=True,
    )
