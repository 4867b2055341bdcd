"""The alert bar lists what needs the operator above the tree, however deep in the tree the thread is."""

from rich.text import Text
from textual.geometry import Size

from tower import keymap
from tower.core.alerts.kinds import Alert, Kind
from tower.core.text import age, line
from tower.core.view.totals import Outline
from tower.ui.cells import breadcrumb, divider, fit, spread
from tower.ui.keys import ActiveKeys
from tower.ui.panes import hosts
from tower.ui.theme.styles import Role, fg
from tower.ui.tree.widget import ThreadTree

_MIN_VISIBLE_ALERTS = 3
_SCREEN_LINES_PER_ALERT = 8
_WIDE_MIN_WIDTH = 100
_HINTS_MIN_WIDTH = 60
_TAG_WIDTH = 6
_KINDS_WITHOUT_AGE = ("unreadable", "low_disk", "budget", "log_growth", "silent")
_TAGS: dict[Kind, tuple[str, Role]] = {
    "asking": ("ASK", "attention"),
    "unreachable": ("HOST", "danger"),
    "unguarded": ("TOWER", "danger"),
    "low_disk": ("DISK", "danger"),
    "budget": ("SPEND", "danger"),
    "conflict": ("FILE", "danger"),
    "write_refused": ("FILE", "warning"),
    "quota": ("QUOTA", "danger"),
    "rate_limit": ("RATE", "warning"),
    "log_growth": ("GROW", "danger"),
    "loop": ("LOOP", "warning"),
    "task_failed": ("TASK", "danger"),
    "plan_ended": ("PLAN", "attention"),
    "turn": ("TURN", "attention"),
    "no_answer": ("MUTE", "warning"),
    "orphan": ("STRAY", "warning"),
    "silent": ("QUIET", "warning"),
    "unreadable": ("LOG", "warning"),
}


def lines(tree: ThreadTree, current: int | None, keys: ActiveKeys, now: float, screen: Size) -> list[Text]:
    """Draws the live bar. `current` is the index of the alert that the operator last jumped to, which stays visible."""
    alerts = tree.overview.alerts
    if not alerts:
        return []
    width, height = screen
    title = Text(f"NEEDS YOU {len(alerts)}", fg("attention", bold=True))
    bar = [divider(title, keys.hint(keymap.NEXT_ALERT, "{} next"), width)]
    conflict = current_conflict(alerts, current, height)
    for alert in _visible(alerts, current, height):
        hints = _conflict_hints(alert, keys) if alert is conflict else _other_hints(alert, tree, keys)
        bar.append(_alert_line(alert, hints, tree.outline, now, width))
    return bar


def replay_lines(alerts: tuple[Alert, ...], outline: Outline, now: float, width: int) -> list[Text]:
    """Draws one alert at most, since the timeline needs the room. It has no hints, since nothing can be done now."""
    if not alerts:
        return []
    more = Text(f"+{len(alerts) - 1} " if len(alerts) > 1 else "", fg("attention", bold=True))
    return [_alert_line(alerts[0], "", outline, now, width - more.cell_len) + more]


def current_conflict(alerts: tuple[Alert, ...], current: int | None, screen_height: int) -> Alert | None:
    """Returns the conflict that the remedy keys act on: the one jumped to, or else the first visible one."""
    if current is not None and current < len(alerts) and alerts[current].kind == "conflict":
        return alerts[current]
    return next((alert for alert in _visible(alerts, current, screen_height) if alert.kind == "conflict"), None)


def _visible(alerts: tuple[Alert, ...], current: int | None, screen_height: int) -> tuple[Alert, ...]:
    most = max(_MIN_VISIBLE_ALERTS, screen_height // _SCREEN_LINES_PER_ALERT)
    must_show = min(current or 0, len(alerts) - 1)
    start = max(0, must_show - most + 1)
    return alerts[start : start + most]


def _conflict_hints(conflict: Alert, keys: ActiveKeys) -> str:
    hints = [keys.hint(keymap.CONFLICT_PROTECT, "{} protect"), keys.hint(keymap.CONFLICT_SERIALIZE, "{} serial")]
    if conflict.lost_from:
        hints.append(keys.hint(keymap.CONFLICT_MERGE, "{} merge"))
    return " ".join(filter(None, hints))


def _other_hints(alert: Alert, tree: ThreadTree, keys: ActiveKeys) -> str:
    if alert.answerable and keys.key(keymap.ANSWER):
        return keys.hint(keymap.ANSWER, "{} answers")
    # These keys act on the selection, so they are offered only once that is the alert's session.
    if alert.kind == "turn" and tree.targets() == [alert.thread]:
        hints = [keys.hint(keymap.TELL, "{} reply"), keys.hint(keymap.DISMISS, "{} dismiss")]
        return "  ".join(filter(None, hints))
    if alert.kind == "unreachable":
        for link in tree.overview.hosts:
            if link.host == alert.host:
                return hosts.reconnect_hint(link, keys)
    return ""


def _alert_line(alert: Alert, hints: str, outline: Outline, now: float, width: int) -> Text:
    is_wide = width >= _WIDE_MIN_WIDTH
    tag, role = _TAGS[alert.kind]
    text = Text.assemble(" ", fit(tag, _TAG_WIDTH, fg(role, bold=True)))
    branch = outline.branches.get(alert.thread or "")
    # The message of a conflict already names its threads.
    if branch and alert.kind != "conflict":
        text.append(line(breadcrumb(branch, 3 if is_wide else 2), width // 3) + "  ", "bold")
    text.append(alert.message)

    notes = []
    if hints and width >= _HINTS_MIN_WIDTH:
        notes.append(hints)
    hints_need_the_room = alert.kind == "conflict" and hints and not is_wide
    if alert.kind not in _KINDS_WITHOUT_AGE and not hints_need_the_room:
        notes.append(age(now - alert.at))
    return spread(text, Text(" · ".join(notes) + " " if notes else "", fg("faint")), width)
