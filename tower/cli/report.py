"""This module is `tower report`, which prints a swarm's post-mortem as text, Markdown or JSON."""

import time
from collections.abc import Iterator
from typing import Any

from tower.cli.common import recordings, tables
from tower.cli.common.output import host_field, print_json
from tower.cli.common.tables import Section
from tower.core.alerts.threads import party_names
from tower.core.conflicts import Conflict
from tower.core.errors import TowerError
from tower.core.replay.postmortem import Postmortem, build_postmortem
from tower.core.text import count, line, listing, money, relative, short, span
from tower.core.verdicts import GRAVE, WORDS
from tower.core.view.totals import Branch, Sums
from tower.link.documents import iso

_MAX_TABLE_ROWS = 12
"""Text and Markdown cut a table off after this many rows. JSON has them all."""


def report(swarm_or_file: str, as_json: bool, as_markdown: bool) -> None:
    host, events = recordings.recording(swarm_or_file)
    postmortem = build_postmortem(recordings.timeline(events))
    if not postmortem.outline.roots:
        raise TowerError("the recording holds no thread")
    if as_json:
        print_json(host_field(host) | _document(postmortem))
        return
    render = tables.as_markdown if as_markdown else tables.as_text
    print(*render(line(postmortem.outline.roots[0].row.label), _facts(postmortem), _sections(postmortem)), sep="\n")


def _share(tokens: int, postmortem: Postmortem) -> float:
    return tokens / postmortem.tokens if postmortem.tokens else 0.0


def _subtrees(postmortem: Postmortem) -> Iterator[tuple[Branch, int]]:
    """Yields each subtree with its depth, parents before children. Among siblings, the costliest comes first."""
    stack = [(root, 0) for root in reversed(postmortem.outline.roots)]
    while stack:
        branch, depth = stack.pop()
        yield branch, depth
        stack += [(child, depth + 1) for child in sorted(branch.children, key=lambda child: child.tokens)]


def _facts(postmortem: Postmortem) -> list[tuple[str, str]]:
    timeline = postmortem.timeline
    root = postmortem.outline.roots[0].row
    sums = Sums(postmortem.outline.roots)
    looped = sum(loop.tokens for loop in postmortem.loops)
    peak, peak_at = postmortem.peak
    states = ", ".join(f"{number} {state}" for state, number in sums.states.most_common())
    verdicts = ", ".join(f"{number} {WORDS[verdict]}" for verdict, number in postmortem.verdicts.most_common())
    held = "none"
    if postmortem.held:
        held = f"{span(sum(postmortem.held.values()))} over {count(len(postmortem.held), 'thread')}"
    return [
        ("Swarm", f"{line(root.id)} on {root.runtime}, in {line(root.cwd or '?')}"),
        (
            "When",
            f"{time.strftime('%Y-%m-%d %H:%M %Z', time.localtime(timeline.start))}, "
            f"for {span(timeline.end - timeline.start)}",
        ),
        ("Threads", f"{len(postmortem.view.rows)}: {states}"),
        ("Spend", f"{short(postmortem.tokens)} tokens, ${money(sums.cost, sums.partly_priced)}"),
        (
            "Start-up",
            f"{short(postmortem.startup)} tokens ({_share(postmortem.startup, postmortem):.0%}) in first requests",
        ),
        ("Loops", f"{short(looped)} tokens ({_share(looped, postmortem):.0%})" if postmortem.loops else "none"),
        ("Peak", f"{count(peak, 'thread')} running at once, at {time.strftime('%H:%M:%S', time.localtime(peak_at))}"),
        ("Held", held),
        ("Conflicts", str(len(postmortem.view.overview.conflicts) or "none")),
        ("Verdicts", verdicts or "none"),
    ]


def _sections(postmortem: Postmortem) -> Iterator[Section]:
    rows = postmortem.view.rows
    folder = postmortem.outline.roots[0].row.cwd

    def parties(conflict: Conflict) -> list[str]:
        names = party_names(conflict, postmortem.timeline.tree)
        return [*names, "your own edit"] if conflict.lost_own_edit else names

    def name(thread: str) -> str:
        """Returns the last label that a thread had, since it may be gone from the final view."""
        frames = postmortem.timeline.lanes[thread].frames.values if thread in postmortem.timeline.lanes else []
        return line(next((frame.row.label for frame in reversed(frames) if frame), thread), 60)

    def spend(tokens: int) -> tuple[str, str]:
        return short(tokens), f"{_share(tokens, postmortem):.0%}"

    tree = postmortem.timeline.tree
    # A plan's task stands for its agents, which would otherwise list each task twice.
    launched = {name for name, thread in tree.threads.items() if tree.is_launched(thread)}
    subtrees = [entry for entry in _subtrees(postmortem) if entry[0].row.id not in launched]
    failed = (row for row in rows.values() if row.state == "failed" and row.id not in launched)
    failures = [(name(row.id), line(row.reason, 400)) for row in failed if row.parent]
    # A parent costs at least as much as its child and comes first, so the costliest rows always form a tree.
    costliest = {branch for branch, _ in sorted(subtrees, key=lambda entry: -entry[0].tokens)[:_MAX_TABLE_ROWS]}
    subtrees.sort(key=lambda entry: entry[0] not in costliest)
    by_subtree = [
        (
            *spend(branch.tokens),
            money(branch.cost, branch.partly_priced),
            str(branch.states.total()),
            "· " * depth + name(branch.row.id),
        )
        for branch, depth in subtrees
    ]
    by_model = [(*spend(spent.tokens), money(spent.cost), line(model)) for model, spent in postmortem.models.items()]
    loops = [(*spend(loop.tokens), name(loop.thread), line(loop.words)) for loop in postmortem.loops]
    held = [(span(seconds), name(thread)) for thread, seconds in postmortem.held.items()]
    conflicts = [
        (conflict.kind, line(relative(conflict.path, folder)), line(listing(parties(conflict)), 400))
        for conflict in postmortem.view.overview.conflicts
    ]
    grave_verdicts = [
        (name(row.id), ", ".join(WORDS[verdict] for verdict in row.verdicts))
        for row in rows.values()
        if GRAVE.intersection(row.verdicts)
    ]
    sections = (
        Section("Spend by subtree", ("Tokens", "Share", "~$", "Threads", "Subtree"), [*by_subtree], range(4)),
        Section("Spend by model", ("Tokens", "Share", "~$", "Model"), [*by_model], range(3)),
        Section("Loops", ("Tokens", "Share", "Thread", "Call"), [*loops], range(2)),
        Section("Time held", ("Held", "Thread"), [*held], range(1)),
        Section("Failures", ("Thread", "Cause"), [*failures], range(0)),
        Section("Conflicts", ("Kind", "File", "Threads"), [*conflicts], range(0)),
        Section("Work that needs checking", ("Thread", "Verdict"), [*grave_verdicts], range(0)),
    )
    return (section._replace(max_rows=_MAX_TABLE_ROWS) for section in sections if section.rows)


def _document(postmortem: Postmortem) -> dict[str, Any]:
    timeline = postmortem.timeline
    root = postmortem.outline.roots[0].row
    sums = Sums(postmortem.outline.roots)

    def spend(tokens: int) -> dict[str, Any]:
        return {"tokens": tokens, "share": round(_share(tokens, postmortem), 4)}

    def cost(usd: float | None) -> dict[str, Any]:
        return {"cost_usd": None if usd is None else round(usd, 8)}

    def subtree(branch: Branch) -> dict[str, Any]:
        row = branch.row
        own = {"id": row.id, "parent": row.parent, "label": row.label, "state": row.state, "verdicts": row.verdicts}
        below = spend(branch.tokens) | cost(None if branch.partly_priced else branch.cost)
        return (
            own | below | {"threads": branch.states.total(), "held_seconds": round(postmortem.held.get(row.id, 0), 3)}
        )

    return {
        "swarm": root.id,
        "runtime": root.runtime,
        "label": root.label,
        "start": iso(timeline.start),
        "end": iso(timeline.end),
        "threads": len(postmortem.view.rows),
        "tokens": postmortem.tokens,
        **cost(None if sums.partly_priced else sums.cost),
        "subtrees": [subtree(branch) for branch, _ in _subtrees(postmortem)],
        "models": [
            {"model": model} | spend(spent.tokens) | cost(spent.cost) for model, spent in postmortem.models.items()
        ],
        "startup": spend(postmortem.startup),
        "loops": [{"thread": loop.thread, "call": loop.words} | spend(loop.tokens) for loop in postmortem.loops],
        "peak_concurrency": postmortem.peak[0],
        "peak_at": iso(postmortem.peak[1]),
        "held_seconds": round(sum(postmortem.held.values()), 3),
        "conflicts": [
            {"path": conflict.path, "kind": conflict.kind, "threads": conflict.threads}
            for conflict in postmortem.view.overview.conflicts
        ],
        "verdicts": dict(postmortem.verdicts),
    }
