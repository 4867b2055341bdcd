"""This module edits the trust records in config.toml. Codex runs only the hooks that have one."""

import json
import re
from pathlib import Path
from typing import Any

from tower.core.errors import TowerError
from tower.runtimes.base import Edit, Memo
from tower.runtimes.common.hook_file import handler, read_text


def _snake(event: str) -> str:
    return re.sub(r"(?<!^)(?=[A-Z])", "_", event).lower()


def _quoted(name: str) -> str:
    return json.dumps(name, ensure_ascii=False)


def key(hooks: Path, event: str, position: tuple[int, int]) -> str:
    """Returns the name of a hook's trust record, which Codex makes from its file, its event and its position."""
    return f"{hooks}:{_snake(event)}:{position[0]}:{position[1]}"


def digest(event: str, command: str, status: str | None = None) -> str:
    """Returns the hash that Codex expects in the trust record of a hook."""
    # This loads OpenSSL, and `tower search` and `tower spend` never come here.
    import hashlib

    identity = {"event_name": _snake(event), "hooks": [handler(command, status) | {"async": False}]}
    text = json.dumps(identity, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return "sha256:" + hashlib.sha256(text.encode()).hexdigest()


class TrustFile:
    """A TrustFile is Codex's config while its trust records are being edited in memory.

    It edits the text, not a parsed copy, so that taking a record out restores the bytes around it.
    """

    def __init__(self, path: Path, memo: Memo) -> None:
        self._path = path
        self._memo = memo
        self._before = read_text(path)
        self._text = self._before or ""
        self._newline = "\r\n" if "\r\n" in self._text else "\n"
        self._records = self._parse("is not valid TOML")

    def _parse(self, complaint: str) -> dict[str, Any]:
        import tomllib

        try:
            records = tomllib.loads(self._text.removeprefix("\ufeff")).get("hooks", {}).get("state", {})
            return {name: dict(record) for name, record in records.items()}
        except (AttributeError, TypeError, ValueError) as error:
            raise TowerError(f"{self._path} {complaint} ({error}), so it was left as it is") from None

    def trusts(self, name: str, value: str) -> bool:
        record = self._records.get(name, {})
        return record.get("trusted_hash") == value and record.get("enabled") is not False

    def _table(self, name: str) -> re.Match[str] | None:
        header = rf"^\[hooks\.state\.{re.escape(_quoted(name))}\]"
        return re.search(header + r"(?:\r?\n(?:trusted_hash|enabled) *=[^\r\n]*)*", self._text, re.MULTILINE)

    def grant(self, name: str, value: str, replaces: str) -> None:
        """`replaces` is the hash of the same hook as an earlier release installed it."""
        if self.trusts(name, value):
            return
        table = f'[hooks.state.{_quoted(name)}]{self._newline}trusted_hash = "{value}"'
        if stale := self._table(name):
            # A hook that once stood in this position left its record behind. A detach puts it back.
            if self._records.get(name, {}).get("trusted_hash") != replaces:
                self._memo[f"table {name}"] = stale.group()
            self._text = self._text[: stale.start()] + table + self._text[stale.end() :]
        else:
            self._text += self._newline + table + self._newline

    def revoke(self, values: set[str]) -> None:
        """Removes the records that hold one of these hashes."""
        names = [name for name, record in self._records.items() if record.get("trusted_hash") in values]
        for name in reversed(names):
            table = self._table(name)
            if table is None:
                continue
            head = self._text[: table.start()]
            tail = self._text[table.end() :]
            if f"table {name}" in self._memo:
                self._text = head + self._memo[f"table {name}"] + tail
                continue
            # `grant` added a line break on each side. One must stay if two lines would otherwise be joined.
            head = head.removesuffix(self._newline)
            rest = tail.removeprefix(self._newline)
            would_join_lines = head and rest and not head.endswith("\n")
            self._text = head + (tail if would_join_lines else rest)

    def move(self, old: str, new: str) -> None:
        """Renames a record. A hook of the user's moves up when tower's is taken out, and must stay trusted."""
        if (table := self._table(old)) and not self._table(new):
            moved = table.group().replace(_quoted(old), _quoted(new), 1)
            self._text = self._text[: table.start()] + moved + self._text[table.end() :]

    def edits(self, summary: str) -> list[Edit]:
        if self._text == (self._before or ""):
            return []
        self._parse("sets `hooks` in a form that tower cannot add to")
        if self._before is None:
            self._memo["no config"] = ""
        after = None if not self._text and "no config" in self._memo else self._text
        return [Edit(self._path, self._before, after, (summary,))]
