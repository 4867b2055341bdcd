"""This module writes plan files."""

import json


def tables(tasks):
    """Returns the TOML for these tasks, each of which is a dict."""
    return "".join("[[task]]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in t.items()) for t in tasks)
