"""The preview says what a past swarm was asked and what came of it, and lists the hits of a search in it."""

from rich.console import Console
from rich.text import Text

from tower import days
from tower.core.replay.summaries import Summary
from tower.core.search import Hit, Query
from tower.core.text import count, line, money, short, span
from tower.ui import cells
from tower.ui.panes.swarm_list import highlighted, verdict
from tower.ui.theme.styles import fg

_LABEL_WIDTH = 8
_MAX_HIT_LINES = 3


def lines(swarm: Summary, words: Query, hits: list[Hit], chosen: int, width: int, height: int) -> list[Text]:
    """Returns exactly `height` lines, so that the list above keeps its size as the cursor moves."""
    shown = [cells.divider(swarm.id, _figures(swarm), width), _place(swarm)]
    hit_lines = _hit_lines(hits, chosen, words)
    room = height - len(shown) - len(hit_lines)
    fields = [(label, text) for label, text in _fields(swarm) if text][:room]
    wrapped = [_wrapped(label, highlighted(text, words), width) for label, text in fields]
    for field, length in zip(wrapped, _shares([len(field) for field in wrapped], room), strict=True):
        shown += field[:length]
        if length < len(field):
            shown[-1] = cells.fit(shown[-1] + Text(" …"), width - 1)
    shown += hit_lines
    return shown + [Text()] * (height - len(shown))


def _figures(swarm: Summary) -> str:
    figures = swarm.figures
    cost = f"~${money(figures.cost, figures.partly_priced)}" if figures.tokens else ""
    parts = [count(swarm.threads, "thread"), f"{short(figures.tokens)} tokens", cost]
    return " · ".join(filter(None, parts))


def _place(swarm: Summary) -> Text:
    branch = f" on {swarm.branch}" if swarm.branch else ""
    facts = " · ".join(filter(None, [swarm.runtime, swarm.model, span(swarm.end - swarm.start)]))
    gone = "  from its recording: the logs are gone" if swarm.logs_gone else ""
    place = Text.assemble(f" {line(swarm.cwd)}{branch}", (gone, fg("warning")))
    return Text("  ").join(part for part in (place, verdict(swarm), Text(facts, fg("faint"))) if part)


def _fields(swarm: Summary) -> list[tuple[str, str]]:
    unlisted = swarm.figures.files - len(swarm.files)
    files = ", ".join(swarm.files) + (f" and {unlisted} more" if unlisted > 0 else "")
    return [
        ("Title", swarm.title),
        ("Prompt", swarm.first_prompt),
        ("Latest", swarm.last_prompt),
        ("Answer", swarm.answer),
        ("Wrote", files),
    ]


def _wrapped(label: str, text: Text, width: int) -> list[Text]:
    parts = text.wrap(Console(), max(1, width - _LABEL_WIDTH - 2))
    labels = [label] + [""] * (len(parts) - 1)
    return [_labelled(name, part) for name, part in zip(labels, parts, strict=True)]


def _labelled(label: str, text: Text) -> Text:
    return Text.assemble((f" {label:<{_LABEL_WIDTH}}", fg("faint")), text)


def _shares(wanted: list[int], room: int) -> list[int]:
    """Hands out lines to the fields in turns, until each has what it wants or there is none left."""
    shares = [0] * len(wanted)
    for turn in range(room):
        for index, most in enumerate(wanted):
            if turn < most and sum(shares) < room:
                shares[index] += 1
    return shares


def _hit_lines(hits: list[Hit], chosen: int, words: Query) -> list[Text]:
    first = max(0, min(chosen - 1, len(hits) - _MAX_HIT_LINES))
    shown = []
    for number, hit in enumerate(hits[first : first + _MAX_HIT_LINES], first):
        place = f"{days.minute_of(hit.at)[-5:]} {hit.kind:<6} "
        label = f"{number + 1}/{len(hits)}" if len(hits) > 1 else "Hit"
        marker = Text(">" if number == chosen else " ", fg("accent", bold=True))
        text = Text.assemble((place, fg("faint")), highlighted(hit.excerpt, words))
        shown.append(Text.assemble(marker, _labelled(label, text)[1:]))
    return shown
