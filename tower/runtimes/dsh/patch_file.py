"""This module edits `cordis.patch.yml`, a YAML list of changes to the plugins that dsh loads.

The file is edited as text, so that it keeps its comments and its form.
"""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tower.core.errors import TowerError
from tower.core.text import line
from tower.runtimes.base import Edit, Memo
from tower.runtimes.common.hook_file import read_text

if TYPE_CHECKING:
    from yaml import Node, SequenceNode

_ROW_ID = "tower"
_MAX_DEPTH = 6


def _parse(path: Path, text: str) -> "SequenceNode | None":
    """Parses only the structure, so that tags such as `!!js` need no meaning. Returns None for an empty file."""
    import yaml

    try:
        root = yaml.compose(text, yaml.SafeLoader)
    except yaml.YAMLError as error:
        raise TowerError(f"{path} is not valid YAML ({line(str(error), 120)}), so it was left as it is") from None
    if root is not None and not isinstance(root, yaml.SequenceNode):
        raise TowerError(f"{path} is not a list, so it was left as it is")
    return root


def _to_python(node: Any, depth: int = 0) -> Any:
    """Converts a node, with every scalar as text. The depth is bounded, since an alias can make a cycle."""
    if depth > _MAX_DEPTH or node.id == "scalar":
        return node.value if isinstance(node.value, str) else None
    if node.id == "sequence":
        return [_to_python(item, depth + 1) for item in node.value]
    return {str(key.value): _to_python(value, depth + 1) for key, value in node.value}


def configs(path: Path, text: str) -> dict[str, Any]:
    """Returns each row's config, by the row's id."""
    try:
        root = _parse(path, text)
    except TowerError as error:
        raise ValueError(str(error)) from None
    rows = _to_python(root) if root else []
    return {str(row.get("id")): row["config"] for row in rows if isinstance(row, dict) and "config" in row}


def _row(stub: Path) -> dict[str, Any]:
    return {"insert": [{"id": _ROW_ID, "name": str(stub)}]}


def install(path: Path, stub: Path, memo: Memo) -> list[Edit]:
    before = read_text(path)
    text = before or ""
    root = _parse(path, text)
    if root and _row(stub) in _to_python(root):
        return []
    row = json.dumps(_row(stub), ensure_ascii=False)
    if root and root.flow_style:
        at = root.value[-1].end_mark.index if root.value else root.start_mark.index + 1
        added = f", {row}" if root.value else row
    else:
        at = root.end_mark.index if root else len(text)
        indent = " " * root.start_mark.column if root else ""
        newline = "\r\n" if "\r\n" in text else "\n"
        added = f"{indent}- {row}{newline}"
        if at and text[at - 1] != "\n":
            added = newline + added
    after = text[:at] + added + text[at:]
    # This raises rather than let a broken file be written.
    _parse(path, after)
    memo["row"] = added
    if before is None:
        memo["no patch file"] = ""
    return [Edit(path, before, after, (f"add a row that loads {stub}",))]


def uninstall(path: Path, stub: Path, memo: Memo) -> list[Edit]:
    before = read_text(path)
    root = _parse(path, before or "")
    rows = _to_python(root) if root else []
    if not before or not root or _row(stub) not in rows:
        return []
    index = rows.index(_row(stub))
    if index == len(rows) - 1 and "row" in memo and memo["row"] in before:
        after = before.replace(memo["row"], "", 1)
    else:
        after = _without_row(before, root, index)
    _parse(path, after)
    should_delete = not after and "no patch file" in memo
    return [Edit(path, before, None if should_delete else after, ("remove tower's row",))]


def _without_row(text: str, root: "SequenceNode", index: int) -> str:
    """Cuts one row out of the text. This is for a file that has been edited since the attach."""
    rows: list[Node] = root.value
    start = rows[index].start_mark.index
    end = rows[index].end_mark.index
    if root.flow_style:
        # One comma goes with the row.
        if index > 0:
            start = rows[index - 1].end_mark.index
        elif len(rows) > 1:
            end = rows[1].start_mark.index
        return text[:start] + text[end:]
    if text[start] == "{":
        # A row in flow style ends before its line break.
        line_break = text.find("\n", end)
        end = len(text) if line_break < 0 else line_break + 1
    else:
        # A row in block style ends at the dash of the next one.
        end = text.rfind("\n", 0, end) + 1
    dash = text.rfind("-", 0, start)
    line_start = text.rfind("\n", 0, dash) + 1
    return text[:line_start] + text[end:]
