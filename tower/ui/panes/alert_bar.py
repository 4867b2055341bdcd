"""The strip that brings what needs the operator to the top, from any depth."""

from rich.text import Text

from tower.core.alerts.kinds import Alert, Kind
from tower.core.text import age, line
from tower.core.view.totals import Outline
from tower.core.view.types import Overview
from tower.ui import keys
from tower.ui.cells import fit, rule, spread, trail
from tower.ui.panes import hosts
from tower.ui.theme.styles import ink

_MOST = 3
_TIMELESS = ("unreadable", "low_disk", "budget", "log_growth", "silent")
_TAGS: dict[Kind, tuple[str, str]] = {
    "asking": ("ASK", "attention"),
    "unreachable": ("HOST", "danger"),
    "unguarded": ("TOWER", "danger"),
    "low_disk": ("DISK", "danger"),
    "budget": ("SPEND", "danger"),
    "conflict": ("FILE", "danger"),
    "quota": ("QUOTA", "danger"),
    "rate_limit": ("RATE", "warning"),
    "log_growth": ("GROW", "danger"),
    "loop": ("LOOP", "warning"),
    "no_answer": ("MUTE", "warning"),
    "orphan": ("STRAY", "warning"),
    "silent": ("QUIET", "warning"),
    "unreadable": ("LOG", "warning"),
}


def lines(overview: Overview, current: int | None, outline: Outline, now: float, width: int) -> list[Text]:
    """`current` is the alert that the operator last jumped to, which is kept in sight."""
    if not (alerts := overview.alerts):
        return []
    title, conflict = Text(f"NEEDS YOU {len(alerts)}", ink("attention", True)), offered(alerts, current)
    remedies = {link.host: hosts.remedy(link) for link in overview.hosts}
    shown = (
        _line(alert, _offers(alert, alert is conflict, remedies.get(alert.host, "")), outline, now, width)
        for alert in _in_sight(alerts, current)
    )
    return [rule(title, keys.hint("next_alert", "{} next"), width), *shown]


def past(alerts: tuple[Alert, ...], outline: Outline, now: float, width: int) -> list[Text]:
    """One line at most and no remedies, since the timeline needs the room and nothing can be done any more."""
    if not alerts:
        return []
    more = Text(f"+{len(alerts) - 1} " if len(alerts) > 1 else "", ink("attention", True))
    return [_line(alerts[0], "", outline, now, width - more.cell_len) + more]


def _in_sight(alerts: tuple[Alert, ...], current: int | None) -> tuple[Alert, ...]:
    start = max(0, min(current or 0, len(alerts) - 1) - _MOST + 1)
    return alerts[start : start + _MOST]


def offered(alerts: tuple[Alert, ...], current: int | None) -> Alert | None:
    """The conflict that the remedy keys act on: the one jumped to, or else the first in sight."""
    candidates = (*(() if current is None else alerts[current : current + 1]), *_in_sight(alerts, current))
    return next((alert for alert in candidates if alert.kind == "conflict"), None)


def _offers(alert: Alert, is_offered: bool, for_link: str) -> str:
    if is_offered:
        remedies = {"conflict_protect": "protect", "conflict_serialize": "serial"}
        remedies |= {"conflict_merge": "merge"} if alert.lost_from else {}
        return "".join(keys.hint(name, f"{{}} {word} ") for name, word in remedies.items()).rstrip()
    if alert.answerable and (answers := keys.hint("answer", "{} answers")):
        return keys.hint("next_alert", "{}, ") + answers
    return for_link.removeprefix("; ") if alert.kind == "unreachable" else ""


def _line(alert: Alert, offers: str, outline: Outline, now: float, width: int) -> Text:
    tag, meaning = _TAGS[alert.kind]
    text = Text.assemble(" ", fit(tag, 6, ink(meaning, True)))
    if alert.kind != "conflict" and (branch := outline.branches.get(alert.thread or "")):
        text.append(line(trail(branch, 3 if width >= 100 else 2), width // 3) + "  ", "bold")
    is_timed = alert.kind not in _TIMELESS and (width >= 100 or not offers or alert.kind != "conflict")
    aside = " · ".join(filter(None, [offers * (width >= 60), age(now - alert.at) * is_timed]))
    return spread(text.append(alert.message), Text(aside and f"{aside} ", ink("faint")), width)
