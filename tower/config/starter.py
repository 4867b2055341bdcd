"""This module writes out every setting with its default, for `tower config`."""

import json
import re
import tomllib
from typing import Any

from tower.config.shared_url import without_secrets
from tower.keymap import REMAPPABLE

_SETTINGS = """\
theme = "dark"            # or light, high-contrast, colorblind, or one in themes/ beside this file
recent = "1h"             # how long an ended swarm stays in view
default_budget = true     # 200 spawns, depth 5 and 20 GiB of logs for each swarm
hold_prompts = true       # an open screen takes a prompt even where that hides the agent's own dialog
copies = "256MiB"         # room for copies of written files, or "off"
text_index = true         # keep an index of the words in the logs, which makes a search fast
rules = []                # standing orders, such as "throttle provider:zai 8" or "waves all 8"
hosts = []                # shown beside this machine; `tower host add` writes this
watch_hosts = true        # the daemon keeps a link to each, for `tower status` and to alert when one is down
ssh = "built-in"          # or "system", to reach them with the ssh command

[notify]                  # for each new alert, by kind: "asking", "conflict", "budget" and so on, or "all"
bell = ["all"]
desktop = []              # through the terminal
commands = {}             # such as { asking = "~/bin/page-me" }; it gets the alert as JSON on standard input

[shared]
url = ""                  # a Valkey or Redis server for limits across hosts, such as "redis://10.0.0.5:6379/0"

[alerts]                  # "off" switches one off
loop = 8                  # the same call this many times
silence = "10m"
log_growth = "50MiB"      # a minute
free_disk = "1GiB"
turn = "on"               # an open session has finished its turn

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


def _default_settings() -> str:
    """Returns every setting with its default as TOML, the key bindings included."""
    bindings = ""
    for name, action in REMAPPABLE.items():
        keys = action.keys if len(action.keys) > 1 else action.keys[0]
        binding = f"{name} = {json.dumps(keys)}"
        bindings += f"{binding:<25} # {action.description}\n"
    return _SETTINGS + bindings


def text() -> str:
    """Returns a starter file. Its settings are commented out, so that it follows the defaults of later releases."""
    head = "# Each setting is shown with its default. To change one, remove the # before it.\nversion = 1\n\n"
    return head + re.sub(r"^(?=\w)", "# ", _default_settings(), flags=re.MULTILINE)


def in_force(own: dict[str, Any]) -> dict[str, Any]:
    """Returns the user's own settings with the defaults filled in, but not the password of the shared server."""
    settings: dict[str, Any] = {"version": 1} | tomllib.loads(_default_settings())
    for name, value in own.items():
        if isinstance(value, dict):
            settings[name].update(value)
        else:
            settings[name] = value
    settings["shared"]["url"] = without_secrets(settings["shared"]["url"].strip())
    return settings
