"""This module holds `tower review` and the commands that act on a thread's work: `accept`, `revert` and `recover`."""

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
from tower.ui.review.page import page
from tower.ui.theme import styles, theme_files

_ON_DISK_VALUES = {"there": "yes", "partly": "partly", "gone": "no", None: None}


def _print_themed(draw: Callable[[], Text]) -> None:
    """Loads the user's theme, and only then draws the text, since drawing looks its colours up."""
    found, _ = theme_files.find(Paths(os.environ).themes)
    styles.use(found.get(connections.settings().theme, found[theme_files.DEFAULT]))
    if text := draw():
        Console(highlight=False, force_terminal=sys.stdout.isatty()).print(text, soft_wrap=True)


def review(target: str, as_json: bool) -> None:
    reviewed = connections.ask(msg.Examine(line(target)), msg.Reviewed)
    found = reviewed.review
    if as_json:
        print_json({"threads": list(map(_thread_fields, found.threads)), "unattributed": found.unattributed})
    else:
        _print_themed(lambda: page(found))
    connections.report_missed(reviewed.missed)


def _thread_fields(thread: ThreadReview) -> dict[str, Any]:
    files = [
        {
            "path": file.path,
            "on_disk": _ON_DISK_VALUES[file.on_disk],
            "committed": file.committed,
            "diff": file.diff,
            "note": file.note,
            "inferred": file.is_inferred,
            "certain": not file.is_unsure,
            "ruling": file.ruling,
        }
        for file in thread.files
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
    # A path is always on this machine, so among several hosts it is marked as local.
    here = LOCAL if len(connections.fleet().hosts) > 1 else ""
    repair("recover", qualified(here, os.path.abspath(path)), yes)


def repair(action: msg.Action, target: str, yes: bool, file: str = "", force: bool = False) -> None:
    """Carries out an accept, a revert or a recovery. Its diff is shown once: before the question, or after the act."""
    folder = os.getcwd() if file else ""
    if not yes:
        preview = connections.ask(msg.Preview(action, prose(target), file=file, folder=folder), msg.TextReply)
        _print_themed(lambda: diffs.coloured(preview.diff))
        consent.ask(preview.lines)
        force = preview.grave
    done = connections.ask(msg.Perform(action, prose(target), file=file, force=force, folder=folder), msg.TextReply)
    if yes:
        _print_themed(lambda: diffs.coloured(done.diff))
        print(*done.lines, sep="\n")
    else:
        # The lines after the first repeat the notes of the preview.
        print(*done.lines[:1])
