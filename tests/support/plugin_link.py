"""This module runs the plugins' `link.mjs` under Node, without an agent around it."""

import json
import shutil
import subprocess

from tests.support.home import missing
from tests.support.manual import TOP
from tower.paths import Paths

LINK = TOP / "tower/runtimes/common/plugin/link.mjs"

_ASK_ONCE = """
import { link } from "./link.mjs"
const answer = await link.ask("t", JSON.parse(process.argv[2]))
if (Object.keys(answer).length) process.stdout.write(JSON.stringify(answer))
"""


def install_link(home, source=LINK):
    """Copies the link and points it at Codex's launcher, so that it can stand in for the hook of the same thread."""
    if not shutil.which("node"):
        missing("node is not installed")
    paths = Paths(home.env)
    values = {"runtime": "codex", "launcher": paths.launcher("codex"), "socket": paths.socket, "state": paths.state}
    settings = [f"export const {name} = {json.dumps(str(value))}\n" for name, value in values.items()]
    home.write("plugin/settings.mjs", "".join(settings))
    return home.write("plugin/link.mjs", source.read_text())


def plugin_call(home):
    """Makes the call that `hooks.hook` makes, through the installed link. It prints nothing if the thread may go on."""
    log = next(home.path.glob(".codex/**/*-t.jsonl"))
    fields = {"hook_event_name": "PreModelRequest", "session_id": "t", "transcript_path": str(log)}
    script = home.write("plugin/ask.mjs", _ASK_ONCE)
    return home.start("node", script, json.dumps(fields), stdout=subprocess.PIPE, stderr=subprocess.PIPE)
