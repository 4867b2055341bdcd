"""`cordis.patch.yml`: a YAML list of changes to the plugins that dsh loads. It is edited as text, to keep its form."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tower.core.errors import TowerError
from tower.core.text import line
from tower.runtimes.base import Edit, Memo
from tower.runtimes.common.hookfile import read_text

if TYPE_CHECKING:
    from yaml import Node, SequenceNode

ROW = "tower"


def _compose(path: Path, text: str) -> "SequenceNode | None":
    """Only the structure, so that tags such as `!!js` need no meaning."""
    import yaml

    try:
        top = yaml.compose(text, yaml.SafeLoader)
    except yaml.YAMLError as error:
        raise TowerError(f"{path} is not valid YAML ({line(str(error), 120)}), so it was left as it is") from None
    if top is not None and not isinstance(top, yaml.SequenceNode):
        raise TowerError(f"{path} is not a list, so it was left as it is")
    return top


def _plain(node: Any, depth: int = 0) -> Any:
    """Every scalar as text. An alias can make a node contain itself, so the depth is bounded."""
    if depth > 6 or node.id == "scalar":
        return node.value if isinstance(node.value, str) else None
    if node.id == "sequence":
        return [_plain(item, depth + 1) for item in node.value]
    return {str(key.value): _plain(value, depth + 1) for key, value in node.value}


def configs(path: Path, text: str) -> dict[str, Any]:
    """Each row's config, by the row's id."""
    try:
        rows = _plain(top) if (top := _compose(path, text)) else []
    except TowerError as error:
        raise ValueError(str(error)) from None
    return {str(row.get("id")): row["config"] for row in rows if isinstance(row, dict) and "config" in row}


def _row(stub: Path) -> dict[str, Any]:
    return {"insert": [{"id": ROW, "name": str(stub)}]}


def install(path: Path, stub: Path, memo: Memo) -> list[Edit]:
    before = read_text(path)
    text = before or ""
    top = _compose(path, text)
    if top and _row(stub) in _plain(top):
        return []
    row, newline = json.dumps(_row(stub), ensure_ascii=False), "\r\n" if "\r\n" in text else "\n"
    if top and top.flow_style:
        at = top.value[-1].end_mark.index if top.value else top.start_mark.index + 1
        added = f", {row}" if top.value else row
    else:
        at, indent = top.end_mark.index if top else len(text), " " * (top.start_mark.column if top else 0)
        added = ("" if not at or text[at - 1] == "\n" else newline) + f"{indent}- {row}{newline}"
    after = text[:at] + added + text[at:]
    _compose(path, after)
    memo["row"] = added
    if before is None:
        memo["no patch file"] = ""
    return [Edit(path, before, after, (f"add a row that loads {stub}",))]


def uninstall(path: Path, stub: Path, memo: Memo) -> list[Edit]:
    before = read_text(path)
    top = _compose(path, before or "")
    rows = _plain(top) if top else []
    if not before or not top or _row(stub) not in rows:
        return []
    index = rows.index(_row(stub))
    if index == len(rows) - 1 and memo.get("row", "\0") in before:
        after = before.replace(memo["row"], "", 1)
    else:
        after = _without(before, top, index)
    _compose(path, after)
    return [Edit(path, before, None if not after and "no patch file" in memo else after, ("remove tower's row",))]


def _without(text: str, top: "SequenceNode", index: int) -> str:
    """For a file that has been edited since the attach."""
    rows: list[Node] = top.value
    start, end = rows[index].start_mark.index, rows[index].end_mark.index
    if top.flow_style:
        start = rows[index - 1].end_mark.index if index else start
        end = rows[1].start_mark.index if not index and len(rows) > 1 else end
        return text[:start] + text[end:]
    # A row in block style ends where the next one's dash is; one in flow style, before its line break.
    end = text.rfind("\n", 0, end) + 1 if text[start] != "{" else text.find("\n", end) + 1 or len(text)
    return text[: text.rfind("\n", 0, text.rfind("-", 0, start)) + 1] + text[end:]
