"""Asking before something that cannot be taken back."""

import sys

from tower.core.errors import TowerError

QUESTION = "Go ahead? [y/N] "


def answer() -> str:
    """Empty at the end of the input. Unbuffered, since a login may read the next line."""
    with open(sys.stdin.fileno(), "rb", buffering=0, closefd=False) as typed:
        return typed.readline().decode(errors="replace")


def ask(lines: list[str]) -> None:
    """Returns only on a yes."""
    print(*lines, sep="\n")
    print(QUESTION, end="", flush=True)
    said = answer()
    if not sys.stdin.isatty() or not said:
        print()
    if said.strip().lower() not in ("y", "yes"):
        raise TowerError("nothing was changed" + ("" if said else ": pass --yes to go ahead without a question"))
