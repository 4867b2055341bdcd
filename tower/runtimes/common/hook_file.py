"""This module edits the JSON file of command hooks, whose layout Codex and Claude Code share."""

import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from tower.core.errors import TowerError
from tower.runtimes.base import Edit, Memo
from tower.runtimes.common import json_edit
from tower.runtimes.common.json_edit import Route

HOOK_TIMEOUT_S = 86_400
"""A runtime waits this long for a hook, so no hold can last longer."""

_STATUS_KEY = "statusMessage"
_EMPTY_OBJECT = "{\n}\n"


def read_text(path: Path) -> str | None:
    """Returns the text of one of the user's files, or None if the file does not exist."""
    try:
        return path.read_bytes().decode()
    except FileNotFoundError:
        return None
    except OSError as error:
        raise TowerError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise TowerError(f"{path} is not UTF-8 text, so it was left as it is") from None


def handler(command: str, status: str | None = None) -> dict[str, Any]:
    """The runtime shows `status` while the hook runs."""
    plain = {"type": "command", "command": command, "timeout": HOOK_TIMEOUT_S}
    return plain | {_STATUS_KEY: status} if status else plain


def _hooks_in(group: Any) -> list[Any]:
    hooks = group.get("hooks") if isinstance(group, dict) else None
    return hooks if isinstance(hooks, list) else []


class HookFile:
    """A HookFile is a settings file that is being edited in memory.

    The memo records what was there before an attach, so that a detach removes only tower's part.
    """

    def __init__(self, path: Path, memo: Memo) -> None:
        self.path = path
        self._memo = memo
        self._before = read_text(path)
        self._text = self._before if self._before and self._before.strip() else _EMPTY_OBJECT
        self._summary: list[str] = []
        try:
            self._expect((), dict)
        except json.JSONDecodeError as error:
            cause = f"{error.msg}, line {error.lineno}"
            raise TowerError(f"{path} is not valid JSON ({cause}), so it was left as it is") from None

    def get(self, route: Route) -> Any:
        value = json_edit.parse(self._text)
        for key in route:
            value = value.get(key) if isinstance(value, dict) else None
        return value

    def _expect(self, route: Route, kind: type) -> None:
        if not isinstance(self.get(route), kind):
            where = ".".join(map(str, route)) or "the top level"
            expected = "an object" if kind is dict else "a list"
            raise TowerError(f"{self.path}: {where} is not {expected}, so the file was left as it is")

    def _has(self, route: Route) -> bool:
        return route[-1] in (self.get(route[:-1]) or ())

    def add(self, route: Route, value: Any) -> None:
        """Sets a key, creating the objects on the way to it."""
        if len(route) > 1 and not self._has(route[:-1]):
            self.add(route[:-1], {route[-1]: value})
            return
        self._expect(route[:-1], dict)
        self._note_if_empty(route[:-1])
        self._text = json_edit.append(self._text, route[:-1], value, str(route[-1]))

    def drop(self, route: Route) -> None:
        """Removes a value, and each container that this leaves empty and that was not empty before the attach."""
        self._text = json_edit.remove(self._text, route)
        outer = route[:-1]
        if outer and not self.get(outer) and f"empty {self.path.name} {outer}" not in self._memo:
            self.drop(outer)

    def _note_if_empty(self, route: Route) -> None:
        if not self.get(route):
            self._memo[f"empty {self.path.name} {route}"] = ""

    def position(self, event: str, command: str) -> tuple[int, int] | None:
        """Returns the index of the group that holds tower's hook, and the hook's index in that group."""
        groups = self.get(("hooks", event))
        if not isinstance(groups, list):
            return None
        for index, group in enumerate(groups):
            for place, hook in enumerate(_hooks_in(group)):
                if isinstance(hook, dict) and hook.get("command") == command:
                    return index, place
        return None

    def status(self, event: str, command: str) -> str | None:
        """Returns the words that the runtime shows while tower's hook runs. Earlier releases installed none."""
        position = self.position(event, command)
        if position is None:
            return None
        index, place = position
        status = self.get(("hooks", event))[index]["hooks"][place].get(_STATUS_KEY)
        return status if isinstance(status, str) else None

    def add_statuses(self, statuses: Mapping[str, str], command: str) -> None:
        """Gives a status to each of tower's hooks that has none, by its event."""
        added = []
        for event, status in statuses.items():
            position = self.position(event, command)
            if position and _STATUS_KEY not in self.get(("hooks", event))[position[0]]["hooks"][position[1]]:
                route = ("hooks", event, position[0], "hooks", position[1])
                self._text = json_edit.append(self._text, route, status, _STATUS_KEY)
                added.append(event)
        if added:
            self.summarize(f"say so in the agent's pane while tower holds {', '.join(added)}")

    def shifts(self, event: str, command: str) -> Iterator[tuple[tuple[int, int], tuple[int, int]]]:
        """Yields the old and the new position of each hook that moves when tower's is taken out."""
        ours = self.position(event, command)
        if ours is None:
            return
        our_index, our_place = ours
        sizes = [len(_hooks_in(group)) for group in self.get(("hooks", event))]
        if sizes[our_index] > 1:
            for place in range(our_place + 1, sizes[our_index]):
                yield (our_index, place), (our_index, place - 1)
        else:
            for index in range(our_index + 1, len(sizes)):
                for place in range(sizes[index]):
                    yield (index, place), (index - 1, place)

    def install(self, events: Iterable[str], command: str) -> None:
        """Adds tower's hook to each event. It goes last, because Codex ties the trust in a hook to its position."""
        missing = [event for event in events if self.position(event, command) is None]
        if missing and self._has(("hooks",)):
            self._expect(("hooks",), dict)
        for event in missing:
            route = ("hooks", event)
            group = {"hooks": [handler(command)]}
            if self._has(route):
                self._expect(route, list)
                self._note_if_empty(route)
                self._text = json_edit.append(self._text, route, group)
            else:
                self.add(route, [group])
        if missing:
            self.summarize(f"on {', '.join(missing)}, run: {command}")

    def uninstall(self, command: str) -> None:
        hooks = self.get(("hooks",))
        if not isinstance(hooks, dict):
            return
        ours = [event for event in hooks if self.position(event, command)]
        for event in reversed(ours):
            while found := self.position(event, command):
                index, place = found
                if len(self.get(("hooks", event))[index]["hooks"]) == 1:
                    self.drop(("hooks", event, index))
                else:
                    self.drop(("hooks", event, index, "hooks", place))
        if ours:
            self.summarize(f"remove tower's hooks on {', '.join(ours)}")

    def summarize(self, summary: str) -> None:
        """Adds a line to the description of the edit, which the operator sees before agreeing to it."""
        self._summary.append(summary)

    def edits(self) -> list[Edit]:
        if not self._summary:
            return []
        blank = f"blank {self.path.name}"
        after: str | None = self._text
        if not (self._before or "").strip():
            self._memo[blank] = json.dumps(self._before)
        elif after == _EMPTY_OBJECT and blank in self._memo:
            after = json.loads(self._memo[blank])
        return [Edit(self.path, self._before, after, tuple(self._summary))]
