"""Calls the operator through the terminal, which works over SSH too."""

from collections.abc import Mapping

from tower.core.alerts.kinds import Alert
from tower.core.alerts.notify import Notify, in_words, of_kinds
from tower.core.text import line
from tower.core.view.types import View

_BELL = "\a"
_MOST = 3
"""Notifications at one time. A runaway can raise thousands of alerts at once."""


def signals(alerts: list[Alert], view: View, notify: Notify, environ: Mapping[str, str]) -> str:
    texts = [f"{alert.kind}: {in_words(alert, view)}" for alert in of_kinds(alerts, notify.desktop)]
    if len(texts) > _MOST:
        texts = [f"{len(texts)} new alerts, such as {texts[0]}"]
    bell = _BELL if of_kinds(alerts, notify.bell) else ""
    return bell + "".join(_notification(line(text), environ) for text in texts)


def _notification(text: str, environ: Mapping[str, str]) -> str:
    """Terminals know one code or the other, and those that know both would show it twice."""
    if "VTE_VERSION" in environ or "KONSOLE_VERSION" in environ or environ.get("TERM", "").startswith("rxvt"):
        code = f"\x1b]777;notify;tower;{text.replace(';', ',')}\x1b\\"
    else:
        code = f"\x1b]9;tower: {text}\x1b\\"
    if environ.get("TMUX"):
        return "\x1bPtmux;" + code.replace("\x1b", "\x1b\x1b") + "\x1b\\"
    return code
