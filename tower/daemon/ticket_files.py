"""This module gives a ticket the files of its call, under their real paths. It looks at the disk."""

import os

from msgspec.structs import replace

from tower.core.statements import UNKNOWN_FILE, SetText, Statement
from tower.core.tickets import Ticket, Touch
from tower.ingest import real_paths
from tower.runtimes.common.statements import statements
from tower.runtimes.common.tool_call import ToolCall


def with_files(ticket: Ticket, tool_call: ToolCall, cwd: str) -> Ticket:
    files: list[tuple[str, Touch]] = []
    names: dict[str, _Names] = {}
    for path, touch in tool_call.touches(cwd):
        if os.path.isabs(path):
            names[path] = found = _Names(path)
            files.append((found.target, touch))
            if touch != "read" and found.entry != found.target:
                # `rm`, `mv` and `sed -i` change a link itself, and a redirection changes what it points to.
                files.append((found.entry, "edit"))
    stated: dict[str, Statement] = {}
    for path, statement in statements(tool_call, cwd):
        if path in names:
            changes_entry = statement.moved_with or SetText(None) in statement.operations
            name = names[path].entry if changes_entry else names[path].target
            stated[name] = stated.get(name, Statement()) + _with_real_paths(statement)
    folder = real_paths.real(os.path.join(cwd, tool_call.workdir)) if tool_call.command else ""
    return replace(ticket, files=tuple(files), statements=stated, command_folder=folder)


class _Names:
    """_Names are the real path of a file, and that of its entry in its folder. They differ if it is a link."""

    def __init__(self, path: str) -> None:
        self.target = real_paths.real(path)
        self.entry = self.target
        if os.path.islink(path):
            folder, name = os.path.split(path)
            self.entry = os.path.join(real_paths.real(folder), name)


def _with_real_paths(statement: Statement) -> Statement:
    return replace(
        statement,
        moved_with=frozenset(path if path == UNKNOWN_FILE else _Names(path).entry for path in statement.moved_with),
        copied_from=frozenset(map(real_paths.real, statement.copied_from)),
    )
