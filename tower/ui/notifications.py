"""The bell and desktop notifications are sent as terminal escape codes, so that they also work over SSH."""

from collections.abc import Mapping

from tower.core.alerts.kinds import Alert
from tower.core.alerts.notify import Notify, in_words, of_kinds
from tower.core.text import line
from tower.core.view.types import View

_BELL = "\a"
_MAX_NOTIFICATIONS = 3
"""More alerts than this at one time make a single notification, since a runaway can raise thousands."""


def signals(alerts: list[Alert], view: View, notify: Notify, environ: Mapping[str, str]) -> str:
    """Returns what to write to the terminal for these new alerts."""
    texts = [f"{alert.kind}: {in_words(alert, view)}" for alert in of_kinds(alerts, notify.desktop)]
    if len(texts) > _MAX_NOTIFICATIONS:
        texts = [f"{len(texts)} new alerts, such as {texts[0]}"]
    bell = _BELL if of_kinds(alerts, notify.bell) else ""
    return bell + "".join(_notification(line(text), environ) for text in texts)


def _notification(text: str, environ: Mapping[str, str]) -> str:
    """Returns either OSC 777 or OSC 9. A terminal that knows both codes would show the text twice if it got both."""
    if "VTE_VERSION" in environ or "KONSOLE_VERSION" in environ or environ.get("TERM", "").startswith("rxvt"):
        code = f"\x1b]777;notify;tower;{text.replace(';', ',')}\x1b\\"
    else:
        code = f"\x1b]9;tower: {text}\x1b\\"
    if environ.get("TMUX"):
        # tmux passes a code on to the outer terminal only in this wrapping.
        return "\x1bPtmux;" + code.replace("\x1b", "\x1b\x1b") + "\x1b\\"
    return code
