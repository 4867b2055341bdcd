"""Asking before something that cannot be taken back."""

import sys

from tower.core.errors import TowerError


def ask(lines: list[str]) -> None:
    """Returns only on a yes."""
    print(*lines, sep="\n")
    print("Go ahead? [y/N] ", end="", flush=True)
    answer = sys.stdin.readline()
    if not sys.stdin.isatty() or not answer:
        print()
    if answer.strip().lower() not in ("y", "yes"):
        raise TowerError("nothing was changed" + ("" if answer else ": pass --yes to go ahead without a question"))
