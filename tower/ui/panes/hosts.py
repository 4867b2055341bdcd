"""Each host's totals and the state of its link: in one line of the header, or in full on a page."""

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from tower.core.text import age, count, line, money, short
from tower.core.view.totals import Outline, Sums
from tower.core.view.types import HostLink
from tower.ui import keys
from tower.ui.theme.styles import ink


def _state(link: HostLink, now: float) -> Text:
    if link.is_up:
        return Text()
    if link.heard_at:
        return Text(f"stale {age(now - link.heard_at)}", ink("danger", True))
    return Text("…", ink("warning")) if link.is_connecting else Text("down", ink("danger", True))


def remedy(link: HostLink) -> str:
    return keys.hint("reconnect", f"; {{}} {link.remedy}") if link.remedy else ""


def _totals(link: HostLink, outline: Outline) -> tuple[int, int, int, str]:
    if not (roots := [root for root in outline.roots if root.row.host == link.host]):
        return 0, 0, 0, ""
    sums = Sums(roots)
    return sums.states.total(), sums.tokens, sums.burn[-1], f"${money(sums.cost, sums.partly_priced)}"


def summary(links: tuple[HostLink, ...], outline: Outline, now: float, width: int) -> Text:
    """As many as fit: those in trouble, then the busy ones."""
    totals = {link: _totals(link, outline) for link in links}
    text, ordered = Text(" "), sorted(links, key=lambda link: (link.is_up, not totals[link][0]))
    for index, link in enumerate(ordered):
        threads, tokens, burn, _ = totals[link]
        figures = f"({threads}) {short(tokens)}{f' {short(burn)}/min' * bool(burn)}" if threads else "idle"
        part = Text.assemble((line(link.host, 20), "bold"), " ", _state(link, now) or (figures, ink("faint")), "  ")
        rest = f"+{len(ordered) - index}" + keys.hint("hosts", " ({} lists)")
        if text.cell_len + part.cell_len + len(rest) * (index < len(ordered) - 1) > width + 1:
            return text.append(rest, ink("faint"))
        text += part
    return text


def page(links: tuple[HostLink, ...], outline: Outline, now: float) -> RenderableType:
    if not links:
        return Text("Only this machine. `tower host add HOST` adds one that you reach by SSH.")
    table = Table.grid(padding=(0, 2))
    table.add_column(style="bold", no_wrap=True)
    table.add_column(overflow="fold")
    for link in links:
        threads, tokens, burn, cost = _totals(link, outline)
        figures = f"{count(threads, 'thread')}, {short(tokens)} tokens, {short(burn)}/min  {cost}"
        trouble = Text.assemble(_state(link, now), f" {line(link.trouble, 600)}{remedy(link)}")
        table.add_row(Text(line(link.host)), Text(figures) if link.is_up else trouble)
    return table
