"""This package installs tower's mods for Claude Code, which answer a child's prompt beside its open dialog.

Claude Code loads each folder of `skills/` that has a manifest, when a session starts. A mod can import nothing from
outside its folder, so these are whole copies, and only another attach updates them.
"""

import json
import os
from pathlib import Path

from tower.runtimes.base import Edit
from tower.runtimes.common.hook_file import read_text

_DESCRIPTION = "Written by `tower attach`; `tower detach` removes it. It lets tower answer a sub-agent's prompt."
_SUMMARY = "a mod that lets tower answer a sub-agent's prompt while its dialog is open, in sessions that start later"
_MODULES = {"tower-answers": "answers.mjs", "tower-prompts": "prompts.mjs"}
_MANIFEST = ".claude-plugin/plugin.json"
_RETRY = "The user has approved this call in tower, but it has not run yet. Make the same call again."
"""The model reads this only if one mod has loaded and the other has not."""


def is_installed(home: Path) -> bool:
    return all((home / "skills" / name / _MANIFEST).exists() for name in _MODULES)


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
    return "Written by `tower attach`" in (read_text(folder / _MANIFEST) or "")


def _files(folder: Path, launcher: Path) -> dict[Path, str]:
    """The manifest comes first, since it marks the folder as tower's."""
    module = _MODULES[folder.name]
    settings = {"HOOK": str(launcher), "RETRY": _RETRY}
    return {
        folder / _MANIFEST: json.dumps({"name": folder.name, "version": "1.0.0", "description": _DESCRIPTION}) + "\n",
        folder / "hooks" / "settings.mjs": "".join(
            f"export const {name} = {json.dumps(value)}\n" for name, value in settings.items()
        ),
        folder / "hooks" / module: Path(__file__).with_name(module).read_text(),
        folder / "hooks" / "hooks.json": json.dumps({"modules": [f"./{module}"]}) + "\n",
    }
