"""This module checks the URL of the shared server, and shows it without its password."""

from urllib.parse import SplitResult, urlsplit

from tower.core.errors import TowerError

_SCHEMES = ("redis", "rediss", "valkey", "valkeys")


def checked_url(text: str) -> str:
    """No error quotes the text, since a URL that cannot be parsed may have its password anywhere."""
    url = text.strip()
    if not url:
        return ""
    try:
        parts = urlsplit(url)
        is_valid = parts.scheme in _SCHEMES and parts.hostname and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid or _has_a_stray_password(parts):
        raise TowerError(
            "must be like redis://HOST:6379/0, or rediss://:PASSWORD@HOST/0 with TLS. "
            "In a password, write / as %2F, ? as %3F and # as %23"
        )
    return parts.geturl()


def _has_a_stray_password(parts: SplitResult) -> bool:
    """An unescaped /, ? or # in a password moves the rest of it to where the database or the options belong."""
    database = parts.path.strip("/") or "0"
    return bool(parts.fragment) or not database.isdecimal() or "@" in parts.query


def without_secrets(url: str) -> str:
    """The options are left out too, since the client also takes a password there."""
    parts = urlsplit(url)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2], query="").geturl()
