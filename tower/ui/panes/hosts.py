"""Each host's totals and the state of its link are shown in one line of the header, and in full on a page."""

from typing import NamedTuple

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from tower import keymap
from tower.core.text import age, count, line, money, short
from tower.core.view.totals import Outline, Sums
from tower.core.view.types import HostLink
from tower.ui.keys import ActiveKeys
from tower.ui.theme.styles import fg


class _HostTotals(NamedTuple):
    """A _HostTotals holds the sums over all threads of one host."""

    threads: int = 0
    tokens: int = 0
    tokens_per_minute: int = 0
    cost: str = ""


def summary(links: tuple[HostLink, ...], outline: Outline, keys: ActiveKeys, now: float, width: int) -> Text:
    """Shows as many hosts as fit in a line: first those that are down, then those that have threads."""
    totals = {link: _totals(link, outline) for link in links}
    ordered = sorted(links, key=lambda link: (link.is_up, totals[link].threads == 0))
    text = Text(" ")
    for index, link in enumerate(ordered):
        status = Text(_brief_totals(totals[link]), fg("faint")) if link.is_up else _outage(link, now)
        part = Text.assemble((line(link.host, 20), "bold"), " ", status, "  ")
        remaining = len(ordered) - index
        overflow = f"+{remaining}{keys.hint(keymap.HOSTS, ' ({} lists)')}"
        reserved = len(overflow) if remaining > 1 else 0
        if text.cell_len + part.cell_len + reserved > width + 1:
            return text.append(overflow, fg("faint"))
        text += part
    return text


def page(links: tuple[HostLink, ...], outline: Outline, keys: ActiveKeys, now: float) -> RenderableType:
    if not links:
        return Text("This machine is the only host. `tower host add HOST` adds one that you reach by SSH.")
    table = Table.grid(padding=(0, 2))
    table.add_column(style="bold", no_wrap=True)
    table.add_column(overflow="fold")
    for link in links:
        if link.is_up:
            threads, tokens, burn, cost = _totals(link, outline)
            status = Text(f"{count(threads, 'thread')}, {short(tokens)} tokens, {short(burn)}/min  {cost}")
        else:
            status = Text.assemble(_outage(link, now), f" {line(link.trouble, 600)}")
            if hint := reconnect_hint(link, keys):
                status.append(f"; {hint}")
        table.add_row(Text(line(link.host)), status)
    return table


def reconnect_hint(link: HostLink, keys: ActiveKeys) -> str:
    """Says what the reconnect key would do, for a link that will not come back by itself."""
    return keys.hint(keymap.RECONNECT, "{} " + link.remedy) if link.remedy else ""


def _outage(link: HostLink, now: float) -> Text:
    if link.heard_at:
        return Text(f"stale {age(now - link.heard_at)}", fg("danger", bold=True))
    return Text("…", fg("warning")) if link.is_connecting else Text("down", fg("danger", bold=True))


def _totals(link: HostLink, outline: Outline) -> _HostTotals:
    roots = [root for root in outline.roots if root.row.host == link.host]
    if not roots:
        return _HostTotals()
    sums = Sums(roots)
    return _HostTotals(sums.states.total(), sums.tokens, sums.burn[-1], f"${money(sums.cost, sums.partly_priced)}")


def _brief_totals(totals: _HostTotals) -> str:
    if not totals.threads:
        return "idle"
    burn = f" {short(totals.tokens_per_minute)}/min" if totals.tokens_per_minute else ""
    return f"({totals.threads}) {short(totals.tokens)}{burn}"
