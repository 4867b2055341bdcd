"""This module keeps what is printed within the characters that the terminal can show."""

import codecs
import io
import os
import sys

_ERROR_HANDLER_NAME = "tower-stand-in"


def is_ascii_only() -> bool:
    """Tells whether the locale lacks UTF-8."""
    # In the C locale Python itself sets LC_CTYPE to UTF-8, which says nothing about the terminal.
    is_coerced = sys.flags.utf8_mode and os.environ.get("LC_CTYPE") in ("C.UTF-8", "UTF-8")
    names = ("LC_ALL", "LANG") if is_coerced else ("LC_ALL", "LC_CTYPE", "LANG")
    locale = next(filter(None, map(os.environ.get, names)), "C")
    return "utf8" not in locale.lower().replace("-", "")


def adapt_encoding() -> None:
    """Makes both output streams print an ASCII substitute for a character that they cannot encode."""
    codecs.register_error(_ERROR_HANDLER_NAME, _replace_unencodable)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            if stream.isatty() and is_ascii_only():
                stream.reconfigure(encoding="ascii", errors=_ERROR_HANDLER_NAME)
            elif stream.encoding != "utf-8":
                stream.reconfigure(errors=_ERROR_HANDLER_NAME)


def _replace_unencodable(error: UnicodeError) -> tuple[str, int]:
    from tower.ui.theme.glyphs import stand_in

    if not isinstance(error, UnicodeEncodeError):
        raise error
    return "".join(map(stand_in, error.object[error.start : error.end])), error.end
