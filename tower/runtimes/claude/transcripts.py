"""This module tells whose a transcript is, from its place in the projects folder and the meta file beside it."""

import os
import re
from contextlib import suppress
from pathlib import Path

from tower.core import events as ev
from tower.core.text import line
from tower.runtimes.base import Log
from tower.runtimes.claude import providers, teams
from tower.runtimes.common.records import READ_ERRORS, beside, loose, open_log, parse_time, plain_path, text_at

SIDE_CALLS = "calls.jsonl.record"

_BACKGROUND_HOLD_COST = "`claude -p` gives up on background children 10 minutes after its last turn"
_HEADLESS = re.compile(rb'"entrypoint"\s*:\s*"sdk-cli"')
_USUAL_HEAD_BYTES = 1 << 12
_HEAD_BYTES = 1 << 16
_FIELD = rb'"%s"\s*:\s*"([^"\\]+)"'
_TIME = re.compile(_FIELD % b"timestamp")
_SESSION = re.compile(_FIELD % b"sessionId")
_CWD = re.compile(_FIELD % b"cwd")
_VERSION = re.compile(_FIELD % b"version")
_TEAM = re.compile(_FIELD % b"teamName")
_TEAMMATE = re.compile(_FIELD % b"agentName")
_NAME_IN_AGENT_ID = re.compile(r"a(\w[\w-]*)-[0-9a-f]{6,}")
_SIDE_AGENTS = {"compact": "compaction", "side_question": "side question", "aside_question": "side question"}


def is_transcript(path: Path, projects: Path) -> bool:
    path = plain_path(path)
    if path.name == SIDE_CALLS:
        return "subagents" in path.parts
    return path.suffix == ".jsonl" and (path.name.startswith("agent-") or path.parts[-3:-2] == (projects.name,))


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


def identify(path: Path, runtime: str, home: Path | None = None) -> Log | None:
    """`home` is the folder of the transcript's profile, if the transcript has been moved out of it."""
    plain = plain_path(path)
    with open_log(path) as file:
        head = file.read(_USUAL_HEAD_BYTES)
        # The first message has the folder, and nothing after that line is needed.
        folder = _CWD.search(head)
        stamp = _field(_TIME, head)
        if not (folder and stamp and head.find(b"\n", folder.end()) > 0):
            head += file.read(_HEAD_BYTES - len(head))
            stamp = _field(_TIME, head)
    if not stamp and len(head) < _HEAD_BYTES:
        # A session that was opened and never used holds only settings.
        return None
    born = parse_time(stamp, 0) or path.stat().st_mtime
    is_child = path.name.startswith("agent-")
    upwards = path.parts[::-1]
    if "subagents" in upwards[:4]:
        session = upwards[upwards.index("subagents") + 1]
    elif is_child and (named := _field(_SESSION, head)):
        # In the oldest layout children lie beside their session.
        session = named
    else:
        session = plain.stem
    if is_child:
        about = _describe_child(path, runtime, session, born, head)
    else:
        about = _describe_session(path, home, runtime, session, born, b"" if plain.name == SIDE_CALLS else head)
    lead = about.parent if about.is_session else None
    lacks_meta = about.root and not about.parent and not _meta_file(path).exists()
    return Log(
        path, f"{session}/{plain.name}", about, lead or session, awaited=_meta_file(path) if lacks_meta else None
    )


def _meta_file(path: Path) -> Path:
    return beside(path, plain_path(path).with_suffix(".meta.json"))


def first_version(path: Path) -> str:
    with suppress(*READ_ERRORS), open_log(path) as file:
        return _field(_VERSION, file.read(_HEAD_BYTES))
    return ""


def session_of(log: Log) -> str:
    """Returns the id of the session that wrote a log. For a teammate, that is not the log's swarm."""
    return log.key.partition("/")[0]


def _field(pattern: re.Pattern[bytes], head: bytes) -> str:
    found = pattern.search(head)
    return found[1].decode(errors="replace") if found else ""


def _describe_session(
    path: Path, home: Path | None, runtime: str, session: str, at: float, head: bytes
) -> ev.ThreadDescribed:
    # Most transcripts name no team, and a plain search is many times faster than a pattern.
    team = _field(_TEAM, head) if b'"teamName"' in head else ""
    # A lead's lines name the team too, and any session can have an `agentName` in a record of its own.
    name = _field(_TEAMMATE, next(filter(_TEAM.search, head.split(b"\n")))) if team else ""
    lead = (
        teams.lead_of(path, home or path.parent.parent.parent, team, name, at)
        if name not in ("", teams.LEAD_NAME)
        else session
    )
    is_teammate = lead != session
    return ev.ThreadDescribed(
        session,
        at,
        runtime,
        parent=lead if is_teammate else None,
        label=line(os.path.basename(_field(_CWD, head)), 80) or None,
        alias=line(name, 80) if is_teammate else None,
        is_session=is_teammate or None,
        default_provider=providers.DEFAULT,
        woken_by_children=True,
    )


def _describe_child(path: Path, runtime: str, session: str, at: float, head: bytes) -> ev.ThreadDescribed:
    meta: dict[str, object] = {}
    plain = plain_path(path)
    with suppress(*READ_ERRORS), open_log(_meta_file(path)) as file:
        meta = loose(file.read())
    parent = text_at(meta, "parentAgentId")
    agent = plain.stem.removeprefix("agent-")
    is_in_background = text_at(meta, "requestShape") == "background"
    return ev.ThreadDescribed(
        agent,
        at,
        runtime,
        parent=parent or (session if meta else None),
        root=session,
        label=line(text_at(meta, "name", "description", "agentType") or _name_in(agent), 80),
        cwd=_field(_CWD, head) or None,
        default_provider=providers.DEFAULT,
        hold_cost=_BACKGROUND_HOLD_COST if is_in_background and _HEADLESS.search(head) else None,
        spawn_call=text_at(meta, "toolUseId") or None,
        woken_by_children=True,
    )


def _name_in(agent: str) -> str:
    """An agent that Claude Code starts for its own purposes has no meta file, but its id says what it is."""
    named = _NAME_IN_AGENT_ID.fullmatch(agent)
    return _SIDE_AGENTS.get(named[1], named[1].replace("_", " ")) if named else ""
