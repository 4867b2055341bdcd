"""The JSON file of command hooks, whose layout Codex and Claude Code share."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from tower.core.errors import TowerError
from tower.runtimes.base import Edit, Memo
from tower.runtimes.common import jsonedit
from tower.runtimes.common.jsonedit import Route

HOOK_TIMEOUT_S = 86_400
"""Seconds that a runtime waits for a hook, and so the longest hold."""

_EMPTY = "{\n}\n"


def read_text(path: Path) -> str | None:
    try:
        return path.read_bytes().decode()
    except FileNotFoundError:
        return None
    except OSError as error:
        raise TowerError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise TowerError(f"{path} is not UTF-8 text, so it was left as it is") from None


def handler(command: str) -> dict[str, Any]:
    return {"type": "command", "command": command, "timeout": HOOK_TIMEOUT_S}


class HookFile:
    """Edits are made on the text in memory. The memo records what was there before, so that only tower's part goes."""

    def __init__(self, path: Path, memo: Memo) -> None:
        self.path, self._memo = path, memo
        self._before = read_text(path)
        self._text = self._before if self._before and self._before.strip() else _EMPTY
        self._summary: list[str] = []
        try:
            self._expect((), dict)
        except json.JSONDecodeError as error:
            cause = f"{error.msg}, line {error.lineno}"
            raise TowerError(f"{path} is not valid JSON ({cause}), so it was left as it is") from None

    def get(self, route: Route) -> Any:
        value = jsonedit.parse(self._text)
        for key in route:
            value = value.get(key) if isinstance(value, dict) else None
        return value

    def _expect(self, route: Route, kind: type) -> None:
        if not isinstance(self.get(route), kind):
            what = f"{'.'.join(map(str, route)) or 'the top level'} is not {'an object' if kind is dict else 'a list'}"
            raise TowerError(f"{self.path}: {what}, so the file was left as it is")

    def _has(self, route: Route) -> bool:
        return route[-1] in (self.get(route[:-1]) or ())

    def add(self, route: Route, value: Any) -> None:
        """Sets a key, creating the objects on the way to it."""
        if len(route) > 1 and not self._has(route[:-1]):
            self.add(route[:-1], {route[-1]: value})
            return
        self._expect(route[:-1], dict)
        self._note_if_empty(route[:-1])
        self._text = jsonedit.append(self._text, route[:-1], value, str(route[-1]))

    def drop(self, route: Route) -> None:
        """Removes a value, and the containers that only it kept alive."""
        self._text = jsonedit.remove(self._text, route)
        outer = route[:-1]
        if outer and not self.get(outer) and f"empty {self.path.name} {outer}" not in self._memo:
            self.drop(outer)

    def _note_if_empty(self, route: Route) -> None:
        if not self.get(route):
            self._memo[f"empty {self.path.name} {route}"] = ""

    def position(self, event: str, command: str) -> tuple[int, int] | None:
        """The group and the place in it of tower's hook."""
        groups = self.get(("hooks", event))
        for index, group in enumerate(groups if isinstance(groups, list) else ()):
            hooks = group.get("hooks") if isinstance(group, dict) else None
            for place, hook in enumerate(hooks if isinstance(hooks, list) else ()):
                if isinstance(hook, dict) and hook.get("command") == command:
                    return index, place
        return None

    def shifts(self, event: str, command: str) -> Iterator[tuple[tuple[int, int], tuple[int, int]]]:
        """The old and new position of each hook that moves when tower's is taken out."""
        if (ours := self.position(event, command)) is None:
            return
        sizes = [len(group.get("hooks", ())) if isinstance(group, dict) else 0 for group in self.get(("hooks", event))]
        if sizes[ours[0]] > 1:
            yield from (((ours[0], place), (ours[0], place - 1)) for place in range(ours[1] + 1, sizes[ours[0]]))
        else:
            later = range(ours[0] + 1, len(sizes))
            yield from (((index, place), (index - 1, place)) for index in later for place in range(sizes[index]))

    def install(self, events: Iterable[str], command: str) -> None:
        """Entries go last, because Codex keys the user's trust in a hook by its position."""
        missing = [event for event in events if self.position(event, command) is None]
        if missing and self._has(("hooks",)):
            self._expect(("hooks",), dict)
        for event in missing:
            route, group = ("hooks", event), {"hooks": [handler(command)]}
            if self._has(route):
                self._expect(route, list)
                self._note_if_empty(route)
                self._text = jsonedit.append(self._text, route, group)
            else:
                self.add(route, [group])
        if missing:
            self.say(f"on {', '.join(missing)}, run: {command}")

    def uninstall(self, command: str) -> None:
        hooks = self.get(("hooks",))
        ours = [event for event in (hooks if isinstance(hooks, dict) else ()) if self.position(event, command)]
        for event in reversed(ours):
            while found := self.position(event, command):
                alone = len(self.get(("hooks", event))[found[0]]["hooks"]) == 1
                self.drop(("hooks", event, found[0]) if alone else ("hooks", event, found[0], "hooks", found[1]))
        if ours:
            self.say(f"remove tower's hooks on {', '.join(ours)}")

    def say(self, summary: str) -> None:
        self._summary.append(summary)

    def edits(self) -> list[Edit]:
        if not self._summary:
            return []
        blank = f"blank {self.path.name}"
        after: str | None = self._text
        if not (self._before or "").strip():
            self._memo[blank] = json.dumps(self._before)
        elif after == _EMPTY and blank in self._memo:
            after = json.loads(self._memo[blank])
        return [Edit(self.path, self._before, after, tuple(self._summary))]
