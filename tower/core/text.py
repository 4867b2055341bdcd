"""Words and numbers as tower shows them, and the one place that makes an agent's text harmless."""

import re
from math import inf

_ESCAPES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\))")
# Control codes, lone surrogates, and the marks that reorder text on screen.
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\u2028-\u202e\u2066-\u2069]")
SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


def harmless(text: str) -> str:
    return _UNPRINTABLE.sub("", _ESCAPES.sub("", text))


def prose(text: str, limit: int = 4000) -> str:
    """Text that a terminal only prints: line breaks stay, escape sequences and control codes go."""
    clipped = text if len(text) <= limit else text[: limit - 1] + "…"
    return harmless(clipped).expandtabs(4).strip()


def printable(text: str) -> str:
    """One line of a file, with its indent."""
    return harmless(text[:4000]).expandtabs(4)


def relative(path: str, folder: str) -> str:
    return path.removeprefix(folder.rstrip("/") + "/") if folder else path


def line(text: str, limit: int = 200) -> str:
    if len(text) <= limit and text.isprintable():
        return " ".join(text.split())
    flat = " ".join(prose(text, 4 * limit).split())
    return flat if len(flat) <= limit else flat[: limit - 1] + "…"


def sentence(text: str) -> str:
    return text[:1].upper() + text[1:]


def count(number: int, noun: str, plural: str = "") -> str:
    return f"{number} {noun if number == 1 else plural or noun + 's'}"


def listing(names: list[str], most: int = 4) -> str:
    rest = len(names) - most
    return ", ".join(names[:most]) + (f" and {rest} more" if rest > 0 else "")


def short(number: float) -> str:
    """Three significant digits at most: 950, 18k, 2.40M."""
    if number < 999.5:
        return f"{number:.0f}"
    if number < 9950:
        return f"{number / 1e3:.1f}k"
    if number < 999_500:
        return f"{number / 1e3:.0f}k"
    scaled, unit = (number / 1e6, "M") if number < 999.5e6 else (number / 1e9, "G")
    return f"{scaled:.{2 if scaled < 9.995 else 1 if scaled < 99.95 else 0}f}{unit}"


def size(number: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB"):
        if number < 1000:
            return f"{number:.{1 if number < 10 and unit != 'B' else 0}f} {unit}"
        number /= 1024
    return f"{number:.1f} TiB"


def money(usd: float | None, partial: bool = False) -> str:
    """A trailing plus says that some of the spend has no known price."""
    if usd is None:
        return "?"
    if 0 < usd < 0.005 and not partial:
        return "<0.01"
    return f"{usd:.{2 if usd < 1000 else 0}f}{'+' if partial else ''}"


def age(seconds: float) -> str:
    seconds = max(0.0, seconds)
    for unit, below in (("s", 60), ("m", 3600), ("h", 172_800), ("d", inf)):
        if seconds < below:
            return f"{seconds // SECONDS[unit]:.0f}{unit}"
    return "?"


def span(seconds: float) -> str:
    """More exact than an age: 8s, 4m05s, 2h10m."""
    minutes, rest = divmod(round(max(0.0, seconds)), 60)
    if minutes >= 60:
        return f"{minutes // 60}h{minutes % 60:02}m"
    return f"{minutes}m{rest:02}s" if minutes else f"{rest}s"
