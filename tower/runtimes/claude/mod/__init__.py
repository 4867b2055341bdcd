"""This package installs tower's mods for Claude Code, which do what its hooks cannot. Each module says what.

Claude Code loads each folder of `skills/` that has a manifest, when a session starts. A mod can import nothing from
outside its folder, so these are whole copies, and only another attach updates them.
"""

import json
import os
import time
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

from tower.runtimes.base import PANE_NOTICE_LIFE_S, Edit, PaneNotice
from tower.runtimes.common.hook_file import read_text

_DESCRIPTION = "Written by `tower attach`; `tower detach` removes it. It does what a hook of tower's cannot."
_SUMMARY = "mods that let tower answer a sub-agent, send a reply, explain a hold and see the quota, in later sessions"
_MODULES = {f"tower-{name}": f"{name}.mjs" for name in ("answers", "pane", "prompts", "usage")}
_MANIFEST = ".claude-plugin/plugin.json"
_RETRY = "The user has approved this call in tower, but it has not run yet. Make the same call again."
"""The model reads this only if one mod has loaded and the other has not."""


def is_installed(home: Path) -> bool:
    return all((home / "skills" / name / _MANIFEST).exists() for name in _MODULES)


def pane_installed_at(home: Path) -> float | None:
    """Returns the time after which a session must have started to take replies."""
    with suppress(OSError):
        return (home / "skills" / "tower-pane" / _MANIFEST).stat().st_mtime
    return None


def leave_notice(launcher: Path, session: str, notice: PaneNotice) -> None:
    """Writes the file that `pane.mjs` looks for. A failure costs only the notice."""
    path = _notices(launcher) / f"{quote(session, safe='')}.json"
    with suppress(OSError):
        if notice == PaneNotice():
            path.unlink()
            return
        path.parent.mkdir(exist_ok=True)
        # The mod may read half of this. It then looks again a moment later.
        path.write_text(json.dumps(notice._asdict() | {"until": time.time() + PANE_NOTICE_LIFE_S}))


def _notices(launcher: Path) -> Path:
    return launcher.with_suffix(".notices")


def install(home: Path, launcher: Path) -> list[Edit]:
    """Returns no edit if the mods have no place. The hooks work without them, so that must not fail an attach."""
    folders = [home / "skills" / name for name in _MODULES]
    if not all(map(_can_write, folders)):
        return []
    edits = []
    for folder in folders:
        for path, text in _files(folder, launcher).items():
            before = read_text(path)
            if before != text:
                edits.append(Edit(path, before, text, (_SUMMARY,), folder))
    return edits


def remove(home: Path, launcher: Path) -> list[Edit]:
    folders = [folder for name in _MODULES if _is_ours(folder := home / "skills" / name)]
    found = [(folder, path, read_text(path)) for folder in folders for path in _files(folder, launcher)]
    return [Edit(path, before, None, (_SUMMARY,), folder) for folder, path, before in found if before is not None]


def _can_write(folder: Path) -> bool:
    if any(path.is_file() for path in folder.rglob("*")) and not _is_ours(folder):
        return False
    nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    return nearest.is_dir() and os.access(nearest, os.W_OK)


def _is_ours(folder: Path) -> bool:
    with suppress(OSError):
        return b"Written by `tower attach`" in (folder / _MANIFEST).read_bytes()
    return False


def _files(folder: Path, launcher: Path) -> dict[Path, str]:
    """The manifest comes first, since it marks the folder as tower's."""
    module = _MODULES[folder.name]
    settings = {"HOOK": str(launcher), "NOTICES": str(_notices(launcher)), "RETRY": _RETRY}
    return {
        folder / _MANIFEST: json.dumps({"name": folder.name, "version": "1.0.0", "description": _DESCRIPTION}) + "\n",
        folder / "hooks" / "settings.mjs": "".join(
            f"export const {name} = {json.dumps(value)}\n" for name, value in settings.items()
        ),
        folder / "hooks" / module: Path(__file__).with_name(module).read_text(),
        folder / "hooks" / "hooks.json": json.dumps({"modules": [f"./{module}"]}) + "\n",
    }
