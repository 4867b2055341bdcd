"""`tower review`, and the commands that act on a thread's work."""

import sys
from typing import Any

from rich.console import Console
from rich.text import Text

from tower.cli import consent, serving
from tower.cli.output import HOST, print_json
from tower.core.reviews import ThreadReview
from tower.core.text import line, prose
from tower.link import messages as msg
from tower.ui import diffs
from tower.ui.review import page

_ON_DISK = {"there": "yes", "partly": "partly", "gone": "no", None: None}


def _show(text: Text) -> None:
    if text:
        Console(highlight=False, force_terminal=sys.stdout.isatty()).print(text, soft_wrap=True)


def review(target: str, as_json: bool) -> None:
    found = serving.ask(msg.Examine(line(target)), msg.Reviewed).review
    if as_json:
        print_json({"threads": list(map(_thread, found.threads)), "unattributed": found.unattributed})
    else:
        _show(page(found))


def _thread(thread: ThreadReview) -> dict[str, Any]:
    files = [
        {"path": f.path, "on_disk": _ON_DISK[f.on_disk], "committed": f.committed, "diff": f.diff, "note": f.note}
        for f in thread.files
    ]
    return {
        "host": HOST,
        "id": thread.thread,
        "label": thread.label,
        "state": thread.state,
        "verdict": next(iter(thread.verdicts), None),
        "verdicts": thread.verdicts,
        "check": thread.check and {"command": thread.check.command, "exit_code": thread.check.exit_code},
        "answer": thread.answer,
        "files": files,
    }


def repair(action: msg.Action, target: str, yes: bool) -> None:
    if not yes:
        preview = serving.ask(msg.Preview(action, prose(target)), msg.Said)
        _show(diffs.coloured(preview.diff))
        consent.ask(preview.lines)
    done = serving.ask(msg.Perform(action, prose(target)), msg.Said)
    if yes:
        _show(diffs.coloured(done.diff))
    print(*done.lines[: None if yes else 1], sep="\n")
