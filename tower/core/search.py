"""This module says what it means for a text to match a search, and cuts the excerpt that shows it."""

import re
import unicodedata
from bisect import bisect_left
from typing import Literal

from msgspec import Struct

from tower.core.errors import TowerError
from tower.core.text import harmless

HitKind = Literal["title", "prompt", "said", "call"]

DEFAULT_LIMIT = 200
MAX_QUERY_CHARS = 1000
_EXCERPT_CHARS = 200
_UNSPACED = "([\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff])"
"""Chinese and Japanese put no spaces between words, so each of their characters counts as a token.

The pattern is slow to compile, so that is left until it is needed.
"""
_TOKEN = re.compile(r"[^\W_]+")
_ACCENTS = re.compile("[\u0300-\u036f]")


class Hit(Struct, frozen=True):
    """A Hit is one place where a search found all its words."""

    thread: str
    swarm: str
    at: float
    kind: HitKind
    excerpt: str
    title: str = ""
    """This is the title of the swarm, or else its label."""
    host: str = ""


def fold(text: str) -> str:
    """Returns the text without the differences that a search ignores: case, accents and the forms of Unicode."""
    if text.isascii():
        return text.lower()
    without_accents = _ACCENTS.sub("", unicodedata.normalize("NFKD", text).casefold())
    return unicodedata.normalize("NFC", without_accents)


def _normalize(text: str) -> str:
    """Returns the text as it is matched: folded, and with a space between any two tokens."""
    folded = fold(text)
    return folded if folded.isascii() else re.sub(_UNSPACED, r" \1 ", folded)


def _original_place(text: str, place: int) -> int:
    """Translates a place in the normalized text to the text itself, whose length may differ."""
    if text.isascii():
        return place
    return bisect_left(range(len(text)), place, key=lambda end: len(_normalize(text[: end + 1]).rstrip()) - 1)


def searchable(text: str) -> str:
    """Returns what a search needs of a text. A repeated word is left out, since it would only grow the index."""
    return _normalize(" ".join(dict.fromkeys(text.split())))


class Query:
    """A Query is the words that the user typed. A text matches if it holds each of them at the start of a word.

    Punctuation only separates tokens. A word with several, such as `auth/login.py`, needs them in a row.
    """

    def __init__(self, text: str) -> None:
        if len(text) > MAX_QUERY_CHARS:
            raise TowerError(f"a search can have at most {MAX_QUERY_CHARS} characters")
        typed = dict.fromkeys(fold(harmless(text)).split())
        self.words = [word for word in typed if _TOKEN.search(word)]
        self._patterns = [_pattern(word) for word in self.words]

    def fts_expression(self) -> str:
        """Returns the query for SQLite's FTS5. Each word is in quotes, so that none can be taken for syntax."""
        phrases = []
        for word in self.words:
            quoted = '"' + _normalize(word).replace('"', " ") + '"'
            phrases.append(f"{quoted}*" if _is_prefix(word) else quoted)
        return " ".join(phrases)

    def matches(self, text: str) -> bool:
        normalized = _normalize(text)
        return bool(self._patterns) and all(pattern.search(normalized) for pattern in self._patterns)

    def spans(self, text: str) -> list[tuple[int, int]]:
        """Returns the start and the end of each of the words in a short text."""
        normalized = _normalize(text)
        found = sorted(match.span() for pattern in self._patterns for match in pattern.finditer(normalized))
        return [(_original_place(text, start), _original_place(text, end - 1) + 1) for start, end in found]

    def excerpt(self, text: str, lead: int = 30) -> str:
        """Returns one line of a matching text, from about `lead` characters before the first of the words."""
        flat = " ".join(unicodedata.normalize("NFC", harmless(text)).split())
        normalized = _normalize(flat)
        first = min((found.start() for pattern in self._patterns if (found := pattern.search(normalized))), default=0)
        start = max(0, _original_place(flat, first) - lead)
        if start > 0:
            # The cut moves back to the start of a word, if there is one nearby.
            space = flat.rfind(" ", max(0, start - lead), start)
            start = space + 1 if space >= 0 or start < lead else start
        end = start + _EXCERPT_CHARS
        return ("…" if start > 0 else "") + flat[start:end] + ("…" if end < len(flat) else "")


def _is_prefix(word: str) -> bool:
    """Punctuation at its end closes a word, so that `c++` does not find all that begins with a c."""
    return word[-1].isalnum()


def _pattern(word: str) -> re.Pattern[str]:
    """Returns a pattern that finds the word in a normalized text, as the index does."""
    tokens = r"[\W_]+".join(map(re.escape, _TOKEN.findall(_normalize(word))))
    word_end = "" if _is_prefix(word) else r"(?![^\W_])"
    return re.compile(rf"(?<![^\W_]){tokens}{word_end}")
