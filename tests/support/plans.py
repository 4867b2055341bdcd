"""Writes plan files."""

import json


def tables(tasks):
    return "".join("[[task]]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in t.items()) for t in tasks)
