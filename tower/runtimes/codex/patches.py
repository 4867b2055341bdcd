"""This module finds the patch that a call applies. Older rollouts have no other record of what was written."""

import os
import re
from typing import Any, NamedTuple

from tower.runtimes.common.records import loose, text_at

_BEGIN = "*** Begin Patch"
_APPLY = re.compile(r"""\s*(?:cd\s+["']?(?P<folder>[^"'&;\n]+?)["']?\s*&&\s*)?apply_?patch\b""")
SUCCESS = re.compile(rb"Success\. Updated the following files|^\W*Done!")


class Patch(NamedTuple):
    """A Patch is the text of a patch that a call applies, and the folder that its paths are relative to."""

    text: str
    folder: str


def in_call(name: str, given: Any) -> Patch | None:
    """Finds the patch in a call of `apply_patch`, as a tool of either kind or as a shell command."""
    if name == "apply_patch" and isinstance(given, str) and given.lstrip().startswith(_BEGIN):
        return Patch(given, "")
    if isinstance(given, str) and _BEGIN not in given:
        return None
    fields = loose(given) if isinstance(given, str) else given
    if name == "apply_patch":
        return Patch(text_at(fields, "input", "patch"), "")
    words = fields.get("command") or fields.get("cmd") if isinstance(fields, dict) else None
    texts = [word for word in words if isinstance(word, str)] if isinstance(words, list) else [str(words)]
    applied = next(filter(None, map(_APPLY.match, texts)), None)
    if applied is None or _BEGIN not in texts[-1]:
        return None
    return Patch(texts[-1], os.path.join(text_at(fields, "workdir", "working_directory"), applied["folder"] or ""))
