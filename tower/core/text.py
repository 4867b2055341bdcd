"""This module formats words and numbers for display. It is the one place that makes an agent's text harmless."""

import re
from collections.abc import Iterable
from math import inf

_ESCAPES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\))")
# These are control codes, lone surrogates, and the marks that reorder text on screen.
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\u2028-\u202e\u2066-\u2069]")
SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


def harmless(text: str) -> str:
    """Removes all that could control a terminal. Tabs and line breaks stay."""
    return text if text.isprintable() else _UNPRINTABLE.sub("", _ESCAPES.sub("", text))


def escaped(text: str) -> str:
    """Spells out all that could control a terminal, for text of which no part may be hidden. Line breaks stay."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text).expandtabs(4)


def prose(text: str, limit: int = 4000) -> str:
    """Makes text of several lines harmless, and clips it to the limit."""
    clipped = text if len(text) <= limit else text[: limit - 1] + "…"
    return harmless(clipped).expandtabs(4).strip()


def printable(text: str) -> str:
    """Makes one line of a file harmless, and keeps its indent."""
    return harmless(text[:4000]).expandtabs(4)


def relative(path: str, folder: str) -> str:
    return path.removeprefix(folder.rstrip("/") + "/") if folder else path


def file_name(path: str) -> str:
    """Spells out the characters of a path that cannot be printed, so that no name can pass for a line of its own."""
    if path.isprintable():
        return path
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in path)


def line(text: str, limit: int = 200) -> str:
    """Makes text harmless, joins it into one line, and clips it to the limit."""
    if len(text) <= limit and text.isprintable():
        return " ".join(text.split())
    flat = " ".join(prose(text, 4 * limit).split())
    return flat if len(flat) <= limit else flat[: limit - 1] + "…"


def nearest(typed: str, known: Iterable[str], cutoff: float = 0.6) -> str:
    """Returns the known word that is most like a mistyped one, in any case, or an empty string if none is close."""
    from difflib import get_close_matches

    by_folded = {word.casefold(): word for word in known}
    return next((by_folded[match] for match in get_close_matches(typed[:100].casefold(), by_folded, 1, cutoff)), "")


def suggestion(typed: str, known: Iterable[str]) -> str:
    """Returns the words that follow an error about a mistyped word. They are empty if no known word is close."""
    match = nearest(typed, known, cutoff=0.5)
    return f"; did you mean {line(match)}?" if match else ""


def sentence(text: str) -> str:
    return text[:1].upper() + text[1:]


def count(number: int, noun: str, plural: str = "") -> str:
    if number == 1:
        return f"1 {noun}"
    return f"{number} {plural or noun + 's'}"


def listing(names: list[str], most: int = 4) -> str:
    """Lists the first few names, and says how many more there are."""
    shown = ", ".join(names[:most])
    rest = len(names) - most
    return f"{shown} and {rest} more" if rest > 0 else shown


def short(number: float) -> str:
    """Shows at most three significant digits, as in 950, 18k, 2.40M."""
    if number < 999.5:
        return f"{number:.0f}"
    if number < 9950:
        return f"{number / 1e3:.1f}k"
    if number < 999_500:
        return f"{number / 1e3:.0f}k"
    scaled, unit = (number / 1e6, "M") if number < 999.5e6 else (number / 1e9, "G")
    if scaled < 9.995:
        return f"{scaled:.2f}{unit}"
    if scaled < 99.95:
        return f"{scaled:.1f}{unit}"
    return f"{scaled:.0f}{unit}"


def size(number: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB"):
        if number < 1000:
            decimals = 1 if number < 10 and unit != "B" else 0
            return f"{number:.{decimals}f} {unit}"
        number /= 1024
    return f"{number:.1f} TiB"


def money(usd: float | None, partial: bool = False) -> str:
    """A trailing plus says that some of the spend has no known price."""
    if usd is None:
        return "?"
    if 0 < usd < 0.005 and not partial:
        return "<0.01"
    amount = f"{usd:.2f}" if usd < 1000 else f"{usd:.0f}"
    return f"{amount}+" if partial else amount


def age(seconds: float) -> str:
    """Shows a duration in one unit, rounded down, as in 8s, 4m, 30h, 3d."""
    seconds = max(0.0, seconds)
    for unit, below in (("s", 60), ("m", 3600), ("h", 172_800), ("d", inf)):
        if seconds < below:
            return f"{seconds // SECONDS[unit]:.0f}{unit}"
    return "?"


def span(seconds: float) -> str:
    """Shows a duration more exactly than `age` does, as in 8s, 4m05s, 2h10m."""
    minutes, rest = divmod(round(max(0.0, seconds)), 60)
    if minutes >= 60:
        return f"{minutes // 60}h{minutes % 60:02}m"
    return f"{minutes}m{rest:02}s" if minutes else f"{rest}s"
