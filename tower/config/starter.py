"""The config file as it would be with every default written out."""

import json
import re
import tomllib
from typing import Any

from tower.keymap import REMAPPABLE

_SETTINGS = """\
theme = "dark"            # or light, high-contrast, colorblind, or one in themes/ beside this file
recent = "1h"             # how long an ended swarm stays in view
default_budget = true     # 200 spawns, depth 5 and 20 GiB of logs for each swarm
copies = "256MiB"         # room for copies of written files, or "off"
rules = []                # standing orders, such as "throttle provider:zai 8" or "waves all 8"
hosts = []                # shown beside this machine; `tower host add` writes this
ssh = "built-in"          # or "system", to reach them with the ssh command

[notify]                  # for each new alert, by kind: "asking", "conflict", "budget" and so on, or "all"
bell = ["all"]
desktop = []              # through the terminal
commands = {}             # such as { asking = "~/bin/page-me" }; it gets the alert as JSON on standard input

[alerts]                  # "off" switches one off
loop = 8                  # the same call this many times
silence = "10m"
log_growth = "50MiB"      # a minute
free_disk = "1GiB"

[recordings]
size = "512MiB"           # or "off"
age = "30d"

[tools]                   # more commands for each class of tool calls, such as "just ship*"
read = []
write = []
shared = []
external = []

[prices]                  # US dollars for a million tokens, such as my-model = { input = 3.0, output = 15.0 }

[keys]                    # a key, a list of keys, or [] for none
"""


def _spelled_out() -> str:
    keys = {name: f"{name} = {json.dumps(a.keys if len(a.keys) > 1 else a.keys[0])}" for name, a in REMAPPABLE.items()}
    return _SETTINGS + "".join(f"{text:<25} # {REMAPPABLE[name].words}\n" for name, text in keys.items())


def text() -> str:
    """The settings are commented out, so that the file follows the defaults of later releases."""
    head = "# Each setting is shown with its default. To change one, remove the # before it.\nversion = 1\n\n"
    return head + re.sub(r"^(?=\w)", "# ", _spelled_out(), flags=re.MULTILINE)


def in_force(own: dict[str, Any]) -> dict[str, Any]:
    settings: dict[str, Any] = {"version": 1} | tomllib.loads(_spelled_out())
    return settings | {name: settings[name] | v if isinstance(v, dict) else v for name, v in own.items()}
