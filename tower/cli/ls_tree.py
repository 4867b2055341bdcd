"""A view as a Rich tree."""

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

_STYLES = {
    "running": "green", "asking": "bold magenta", "retrying": "yellow", "failed": "red", "killed": "red", "lost": "red",
    "done": "dim", "waiting": "blue",
}  # fmt: skip
_DEEPEST = 30
"""Below this, threads are listed at the same indent, so that their text stays on the screen."""


def print_tree(view: View) -> None:
    console = Console(highlight=False, markup=False, emoji=False, width=None if sys.stdout.isatty() else 1000)
    outline = Outline(view)
    ids = _short_ids([bare(row.host, row.id) for row in view.rows.values()])
    for root in outline.roots:
        nodes = {root: (Tree(_label(root, ids), guide_style="dim"), 0)}
        for branch in root.walk()[1:]:
            above, depth = nodes[branch.parent or root]
            node = above.add(_label(branch, ids))
            nodes[branch] = (node, depth + 1) if depth < _DEEPEST else (above, depth)
        console.print(nodes[root][0])
    if not (outline.roots or view.overview.folders):
        console.print("No agent was running then.")
    elif not outline.roots:
        console.print("No agents found in:", *(f"  {line(folder)}" for folder in view.overview.folders), sep="\n")
    for plan in view.overview.plans:
        console.print(line(plan.describe(view.at)), style="dim")
    for alert in (alert for alert in view.overview.alerts if alert.kind != "unreachable"):
        who = f"{view.rows[alert.thread].label}: " if alert.thread in view.rows and alert.kind != "conflict" else ""
        console.print(Text.assemble((f"{alert.kind}  ", "bold yellow"), who, alert.message), soft_wrap=True)
    if view.overview.older:
        console.print(f"{count(view.overview.older, 'older swarm')} not shown: tower ls --all", style="dim")


def _short_ids(ids: list[str]) -> int:
    """How much of an id's end tells all of them apart. Its start is often a timestamp."""
    return next((length for length in range(8, 64) if len({id[-length:] for id in ids}) == len(set(ids))), 200)


def _label(branch: Branch, id_length: int) -> Text:
    row = branch.row
    grave = "bold red" if GRAVE.intersection(row.verdicts) else ""
    figures = [f"{short(branch.tokens)} tokens", f"${money(branch.cost, branch.partly_priced)}"]
    figures += [f"{short(branch.burn[-1])}/min"] if branch.burn[-1] else []
    figures += [count(branch.files, "file")] if branch.files else []
    return Text.assemble(
        (qualified(row.host, line(bare(row.host, row.id))[-id_length:]), "dim"),
        (f" {row.label}", "bold"),
        (f" {row.runtime}" if row.parent is None else "", "dim"),
        (f"  {row.state}", _STYLES.get(row.state, "cyan")),
        " (watch only)" if row.control == "watch" and row.state not in ENDED and row.parent is None else "",
        f"  {', '.join(figures)}",
        (f" !{branch.conflicts}" if branch.conflicts else "", "bold red"),
        (f"  wave {row.wave}" if row.wave and row.state != "queued" else "", "dim"),
        (f"  {row.reason}" if row.state != "done" else "", "dim"),
        (f"  {in_words(row.verdicts)}" if row.state == "done" and in_words(row.verdicts) else "", grave or "dim"),
        (f"; {row.fanout.forecast}" if row.fanout and row.fanout.forecast else "", "dim"),
        no_wrap=True,
        overflow="ellipsis",
    )
