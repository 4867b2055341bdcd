"""`tower review`, and the commands that act on a thread's work."""

import os
import sys
from collections.abc import Callable
from typing import Any

from rich.console import Console
from rich.text import Text

from tower.cli.common import connections, consent
from tower.cli.common.output import host_field, print_json
from tower.core.text import line, prose
from tower.core.view.hosts import LOCAL, qualified
from tower.core.view.review import ThreadReview
from tower.link import messages as msg
from tower.paths import Paths
from tower.ui.dialogs import diffs
from tower.ui.dialogs.review import page
from tower.ui.theme import styles, theme_files

_ON_DISK = {"there": "yes", "partly": "partly", "gone": "no", None: None}


def _show(draw: Callable[[], Text]) -> None:
    found, _ = theme_files.find(Paths(os.environ).themes)
    styles.use(found.get(connections.settings().theme, found[theme_files.DEFAULT]))
    if text := draw():
        Console(highlight=False, force_terminal=sys.stdout.isatty()).print(text, soft_wrap=True)


def review(target: str, as_json: bool) -> None:
    reviewed = connections.ask(msg.Examine(line(target)), msg.Reviewed)
    found = reviewed.review
    if as_json:
        print_json({"threads": list(map(_thread, found.threads)), "unattributed": found.unattributed})
    else:
        _show(lambda: page(found))
    connections.report_missed(reviewed.missed)


def _thread(thread: ThreadReview) -> dict[str, Any]:
    files = [
        {"path": f.path, "on_disk": _ON_DISK[f.on_disk], "committed": f.committed, "diff": f.diff, "note": f.note}
        for f in thread.files
    ]
    return {
        **host_field(thread.host),
        "id": thread.thread,
        "label": thread.label,
        "state": thread.state,
        "verdict": next(iter(thread.verdicts), None),
        "verdicts": thread.verdicts,
        "check": thread.check and {"command": thread.check.command, "exit_code": thread.check.exit_code},
        "answer": thread.answer,
        "files": files,
    }


def recover(path: str, yes: bool) -> None:
    here = LOCAL if len(connections.fleet().hosts) > 1 else ""
    repair("recover", qualified(here, os.path.abspath(path)), yes)


def repair(action: msg.Action, target: str, yes: bool) -> None:
    if not yes:
        preview = connections.ask(msg.Preview(action, prose(target)), msg.Said)
        _show(lambda: diffs.coloured(preview.diff))
        consent.ask(preview.lines)
    done = connections.ask(msg.Perform(action, prose(target)), msg.Said)
    if yes:
        _show(lambda: diffs.coloured(done.diff))
    print(*done.lines[: None if yes else 1], sep="\n")
