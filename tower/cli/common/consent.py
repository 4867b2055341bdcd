"""This module asks the operator before something is done that cannot be taken back."""

import sys

from tower.core.errors import TowerError

QUESTION = "Go ahead? [y/N] "


def read_answer() -> str:
    """Reads one line, which is empty at the end of the input. It is unbuffered, since a login may need the next."""
    with open(sys.stdin.fileno(), "rb", buffering=0, closefd=False) as typed:
        return typed.readline().decode(errors="replace")


def ask(lines: list[str]) -> None:
    """Prints the lines and asks whether to go ahead. Raises unless the answer is yes."""
    print(*lines, sep="\n")
    print(QUESTION, end="", flush=True)
    answer = read_answer()
    if not sys.stdin.isatty() or not answer:
        print()
    if not answer:
        raise TowerError("nothing was changed: pass --yes to go ahead without a question")
    if answer.strip().lower() not in ("y", "yes"):
        raise TowerError("nothing was changed")
