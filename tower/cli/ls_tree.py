"""This module prints a view as a tree. It is apart from `ls` so that `ls --json` does not load Rich."""

import sys

from rich.console import Console
from rich.text import Text
from rich.tree import Tree

from tower.core.states import ENDED
from tower.core.text import count, line, money, short
from tower.core.verdicts import GRAVE, in_words
from tower.core.view.hosts import bare, qualified
from tower.core.view.totals import Branch, Outline
from tower.core.view.types import View

_STATE_STYLES = {
    "running": "green", "asking": "bold magenta", "retrying": "yellow", "failed": "red", "lost": "red",
    "done": "dim", "killed": "dim", "your turn": "bold magenta", "idle": "", "waiting": "blue",
}  # fmt: skip
_MAX_INDENT_DEPTH = 30
"""Deeper threads are all listed at this indent, so that their text stays on the screen."""


def print_tree(view: View) -> None:
    console = Console(highlight=False, markup=False, emoji=False, width=None if sys.stdout.isatty() else 1000)
    outline = Outline(view)
    id_length = _short_id_length([bare(row.host, row.id) for row in view.rows.values()])
    for root in outline.roots:
        nodes = {root: (Tree(_label(root, id_length), guide_style="dim"), 0)}
        for branch in root.walk()[1:]:
            above, depth = nodes[branch.parent or root]
            node = above.add(_label(branch, id_length))
            nodes[branch] = (node, depth + 1) if depth < _MAX_INDENT_DEPTH else (above, depth)
        console.print(nodes[root][0])
    if not (outline.roots or view.overview.folders):
        console.print("No agent was running then.")
    elif not outline.roots:
        console.print("No agents found in:", *(f"  {line(folder)}" for folder in view.overview.folders), sep="\n")
    for subscription in view.overview.subscriptions:
        console.print(line(subscription.describe(view.at)), style="dim")
    for alert in view.overview.alerts:
        # The caller reports unreachable hosts, on standard error.
        if alert.kind == "unreachable":
            continue
        who = f"{view.rows[alert.thread].label}: " if alert.thread in view.rows and alert.kind != "conflict" else ""
        console.print(Text.assemble((f"{alert.kind}  ", "bold yellow"), who, alert.message), soft_wrap=True)
    if view.overview.older:
        console.print(f"{count(view.overview.older, 'older swarm')} not shown: tower ls --all", style="dim")


def _short_id_length(ids: list[str]) -> int:
    """Returns how many final characters tell the ids apart. The end is used since the start is often a timestamp."""
    distinct = set(ids)
    for length in range(8, 64):
        if len({id[-length:] for id in distinct}) == len(distinct):
            return length
    return 200


def _label(branch: Branch, id_length: int) -> Text:
    row = branch.row
    verdict_style = "bold red" if GRAVE.intersection(row.verdicts) else "dim"
    figures = [f"{short(branch.tokens)} tokens", f"${money(branch.cost, branch.partly_priced)}"]
    if branch.burn[-1]:
        figures.append(f"{short(branch.burn[-1])}/min")
    if branch.files:
        figures.append(count(branch.files, "file"))
    return Text.assemble(
        (qualified(row.host, line(bare(row.host, row.id))[-id_length:]), "dim"),
        (f" {line(row.caption, 80)}", "bold"),
        (f" {row.runtime}" if row.parent is None else "", "dim"),
        (f" {line(row.branch, 40)}" if row.branch and row.parent is None else "", "dim"),
        (f"  {row.state_word}", _STATE_STYLES.get(row.state_word, "cyan")),
        " (watch only)" if row.control == "watch" and row.state not in ENDED and row.parent is None else "",
        f"  {', '.join(figures)}",
        (f" !{branch.conflicts}" if branch.conflicts else "", "bold red"),
        (f"  wave {row.wave}" if row.wave and row.state != "queued" else "", "dim"),
        (f"  {row.reason}" if row.state != "done" or row.is_open else "", "dim"),
        (f"  {in_words(row.verdicts)}" if row.state == "done" and in_words(row.verdicts) else "", verdict_style),
        (f"; {row.fanout.forecast}" if row.fanout and row.fanout.forecast else "", "dim"),
        no_wrap=True,
        overflow="ellipsis",
    )
