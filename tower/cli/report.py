"""`tower report`: a post-mortem as text, Markdown or JSON."""

import re
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

from rich.cells import cell_len

from tower.cli.common import recordings
from tower.cli.common.output import host_field, print_json
from tower.core.errors import TowerError
from tower.core.replay.postmortem import Postmortem, examine
from tower.core.text import count, line, listing, money, relative, short, span
from tower.core.verdicts import GRAVE, WORDS
from tower.core.view.totals import Branch, Sums
from tower.link.documents import iso

_LISTED = 12
"""Lines in a table for people. JSON has them all."""
_MARKUP = re.compile(r"[\\`*_\[\]<>|&~#]")


class _Table(NamedTuple):
    title: str
    heads: tuple[str, ...]
    rows: list[tuple[str, ...]]
    figures: int
    """This many columns, from the first, are numbers."""


def report(swarm_or_file: str, as_json: bool, as_markdown: bool) -> None:
    host, events = recordings.recording(swarm_or_file)
    found = examine(recordings.timeline(events))
    if not found.outline.roots:
        raise TowerError("the recording holds no thread")
    if as_json:
        print_json(host_field(host) | _document(found))
    else:
        print(*(_markdown if as_markdown else _text)(found), sep="\n")


def _share(tokens: int, found: Postmortem) -> float:
    return tokens / found.tokens if found.tokens else 0.0


def _subtrees(found: Postmortem) -> Iterator[tuple[Branch, int]]:
    """Each with its depth, and among siblings the dearest first."""
    stack = [(root, 0) for root in reversed(found.outline.roots)]
    while stack:
        yield (entry := stack.pop())
        stack += [(child, entry[1] + 1) for child in sorted(entry[0].children, key=lambda child: child.tokens)]


def _facts(found: Postmortem) -> list[tuple[str, str]]:
    timeline, root, sums = found.timeline, found.outline.roots[0].row, Sums(found.outline.roots)
    looped, (peak, peak_at) = sum(loop.tokens for loop in found.loops), found.peak
    states = ", ".join(f"{number} {state}" for state, number in sums.states.most_common())
    verdicts = ", ".join(f"{number} {WORDS[verdict]}" for verdict, number in found.verdicts.most_common())
    held = f"{span(sum(found.held.values()))} over {count(len(found.held), 'thread')}" if found.held else "none"
    return [
        ("Swarm", f"{line(root.id)} on {root.runtime}, in {line(root.cwd or '?')}"),
        (
            "When",
            f"{time.strftime('%Y-%m-%d %H:%M %Z', time.localtime(timeline.start))}, "
            f"for {span(timeline.end - timeline.start)}",
        ),
        ("Threads", f"{len(found.view.rows)}: {states}"),
        ("Spend", f"{short(found.tokens)} tokens, ${money(sums.cost, sums.partly_priced)}"),
        ("Start-up", f"{short(found.startup)} tokens ({_share(found.startup, found):.0%}) in first requests"),
        ("Loops", f"{short(looped)} tokens ({_share(looped, found):.0%})" if found.loops else "none"),
        ("Peak", f"{count(peak, 'thread')} at work, at {time.strftime('%H:%M:%S', time.localtime(peak_at))}"),
        ("Held", held),
        ("Conflicts", str(len(found.view.overview.conflicts) or "none")),
        ("Verdicts", verdicts or "none"),
    ]


def _tables(found: Postmortem) -> Iterator[_Table]:
    rows, folder = found.view.rows, found.outline.roots[0].row.cwd

    def name(thread: str) -> str:
        frames = found.timeline.lanes[thread].frames.values if thread in found.timeline.lanes else []
        return line(next((frame.row.label for frame in reversed(frames) if frame), thread), 60)

    def spend(tokens: int) -> tuple[str, str]:
        return short(tokens), f"{_share(tokens, found):.0%}"

    subtrees = list(_subtrees(found))
    # A parent is at least as dear as its child and comes first, so the dearest lines always form a tree.
    dearest = {branch for branch, _ in sorted(subtrees, key=lambda entry: -entry[0].tokens)[:_LISTED]}
    subtrees.sort(key=lambda entry: entry[0] not in dearest)
    by_subtree = [
        (*spend(b.tokens), money(b.cost, b.partly_priced), str(b.states.total()), "· " * depth + name(b.row.id))
        for b, depth in subtrees
    ]
    by_model = [(*spend(spent.tokens), money(spent.cost), line(model)) for model, spent in found.models.items()]
    loops = [(*spend(loop.tokens), name(loop.thread), line(loop.words)) for loop in found.loops]
    held = [(span(seconds), name(thread)) for thread, seconds in found.held.items()]
    conflicts = [
        (conflict.kind, line(relative(conflict.path, folder)), listing(list(map(name, conflict.threads))))
        for conflict in found.view.overview.conflicts
    ]
    doubted = [
        (name(row.id), ", ".join(WORDS[verdict] for verdict in row.verdicts))
        for row in rows.values()
        if GRAVE.intersection(row.verdicts)
    ]
    tables = (
        _Table("Spend by subtree", ("Tokens", "Share", "~$", "Threads", "Subtree"), [*by_subtree], 4),
        _Table("Spend by model", ("Tokens", "Share", "~$", "Model"), [*by_model], 3),
        _Table("Loops", ("Tokens", "Share", "Thread", "Call"), [*loops], 2),
        _Table("Time held", ("Held", "Thread"), [*held], 1),
        _Table("Conflicts", ("Kind", "File", "Threads"), [*conflicts], 0),
        _Table("Work to doubt", ("Thread", "Verdict"), [*doubted], 0),
    )
    return (table for table in tables if table.rows)


def _rest(table: _Table) -> list[str]:
    return [f"and {len(table.rows) - _LISTED} more, which --json lists"] if len(table.rows) > _LISTED else []


def _text(found: Postmortem) -> Iterator[str]:
    yield line(found.outline.roots[0].row.label)
    yield from (f"  {name:<10} {value}" for name, value in _facts(found))
    for table in _tables(found):
        rows = [tuple(map(str.upper, table.heads)), *table.rows[:_LISTED]]
        widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
        yield f"\n{table.title}"
        for row in rows:
            gaps = (" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True))
            cells = (gap + row[n] if n < table.figures else row[n] + gap for n, gap in enumerate(gaps))
            yield f"  {'  '.join(cells)}".rstrip()
        yield from (f"  {words}" for words in _rest(table))


def _markdown(found: Postmortem) -> Iterator[str]:
    def plain(text: str) -> str:
        return _MARKUP.sub(r"\\\g<0>", text)

    yield f"# {plain(line(found.outline.roots[0].row.label))}\n"
    yield from (f"- **{name}:** {plain(value)}" for name, value in _facts(found))
    for table in _tables(found):
        ruler = tuple("--:" if column < table.figures else "---" for column in range(len(table.heads)))
        yield f"\n## {table.title}\n"
        yield from (f"| {' | '.join(map(plain, row))} |" for row in (table.heads, ruler, *table.rows[:_LISTED]))
        yield from (f"\n{words}" for words in _rest(table))


def _document(found: Postmortem) -> dict[str, Any]:
    timeline, root, sums = found.timeline, found.outline.roots[0].row, Sums(found.outline.roots)

    def spend(tokens: int) -> dict[str, Any]:
        return {"tokens": tokens, "share": round(_share(tokens, found), 4)}

    def cost(usd: float | None) -> dict[str, Any]:
        return {"cost_usd": None if usd is None else round(usd, 8)}

    def subtree(branch: Branch) -> dict[str, Any]:
        row = branch.row
        own = {"id": row.id, "parent": row.parent, "label": row.label, "state": row.state, "verdicts": row.verdicts}
        below = spend(branch.tokens) | cost(None if branch.partly_priced else branch.cost)
        return own | below | {"threads": branch.states.total(), "held_seconds": round(found.held.get(row.id, 0), 3)}

    return {
        "swarm": root.id,
        "runtime": root.runtime,
        "label": root.label,
        "start": iso(timeline.start),
        "end": iso(timeline.end),
        "threads": len(found.view.rows),
        "tokens": found.tokens,
        **cost(None if sums.partly_priced else sums.cost),
        "subtrees": [subtree(branch) for branch, _ in _subtrees(found)],
        "models": [{"model": model} | spend(s.tokens) | cost(s.cost) for model, s in found.models.items()],
        "startup": spend(found.startup),
        "loops": [{"thread": loop.thread, "call": loop.words} | spend(loop.tokens) for loop in found.loops],
        "peak_concurrency": found.peak[0],
        "peak_at": iso(found.peak[1]),
        "held_seconds": round(sum(found.held.values()), 3),
        "conflicts": [{"path": c.path, "kind": c.kind, "threads": c.threads} for c in found.view.overview.conflicts],
        "verdicts": dict(found.verdicts),
    }
