"""This module is `tower search`. It works with no daemon, and leaves none behind."""

import os
import shutil
import sys
from typing import Any

from tower import days
from tower.cli.common import history
from tower.cli.common.output import print_json
from tower.cli.common.progress import reading
from tower.core.errors import TowerError
from tower.core.search import DEFAULT_LIMIT, Hit, Query
from tower.core.text import count, line
from tower.link.documents import iso

_ID_CHARS = 12
"""Commands take the end of an id for the whole. The start is often a timestamp, and tells less."""


def show(words: list[str], limit: int | None, as_json: bool) -> None:
    text = " ".join(words)
    if not text.strip():
        raise TowerError("say what to search for, as in `tower search login timeout`")
    query = Query(text)
    hits, more, missed = _search(text, DEFAULT_LIMIT if limit is None else limit or sys.maxsize)
    if as_json:
        print_json({"hits": list(map(_fields, hits)), "more": more})
    elif hits:
        _print_by_swarm(hits, more, query)
    elif query.words:
        print("Nothing matches. Every word must begin a word in the same prompt, reply, command, path or title.")
    else:
        print("Nothing matches. Only letters and digits can be searched for.")
    history.report_missed(missed)


def _search(text: str, limit: int) -> tuple[list[Hit], int, list[str]]:
    """Returns the hits of all hosts, the number of further matches, and a line for each host that did not answer."""
    if settings := history.settings_if_alone():
        from tower.history.search import search

        with reading() as progress:
            return *search(os.environ, settings, text, limit, progress, history.warn), []
    reply, missed = history.ask(lambda fleet: fleet.search(text, limit))
    return reply.hits, reply.more, missed


def _fields(hit: Hit) -> dict[str, Any]:
    return {
        "host": history.host_name(hit.host),
        "thread": hit.thread,
        "swarm": hit.swarm,
        "at": iso(hit.at),
        "kind": hit.kind,
        "excerpt": hit.excerpt,
    }


def _print_by_swarm(hits: list[Hit], more: int, query: Query) -> None:
    """Prints the newest swarm last, where it stays in sight above the prompt."""
    swarms: dict[tuple[str, str], list[Hit]] = {}
    for hit in hits:
        swarms.setdefault((hit.host, hit.swarm), []).insert(0, hit)
    lines = []
    for (host, swarm), own in reversed(swarms.items()):
        lines.append(f"{_short_id(host, swarm)}  {line(own[0].title)}".rstrip())
        for hit in own:
            child = "" if hit.thread == swarm else f"{_short_id('', hit.thread)}  "
            lines.append(f"  {days.minute_of(hit.at)}  {hit.kind:<6}  {child}{line(hit.excerpt, 400)}")
        lines.append("")
    _print(lines, query)
    newest = hits[0]
    print(f"{count(len(hits), 'hit')} in {count(len(swarms), 'swarm')}", end="")
    print(f", and {more} more: add a word, or raise --limit." if more else ".")
    print(f"To read the newest: tower log {_short_id(newest.host, newest.thread)}")


def _print(lines: list[str], query: Query) -> None:
    """On a terminal, each line is cut to its width and the words stand out."""
    if not sys.stdout.isatty():
        print(*lines, sep="\n")
        return
    from rich.console import Console
    from rich.text import Text

    texts = [Text(plain, "" if plain.startswith(" ") else "bold") for plain in lines]
    for text in texts:
        text.truncate(shutil.get_terminal_size().columns, overflow="ellipsis")
        for start, end in query.spans(text.plain):
            text.stylize("bold yellow", start, end)
    Console().print(Text("\n").join(texts), soft_wrap=True)


def _short_id(host: str, thread: str) -> str:
    return (f"{host}/" if host else "") + line(thread)[-_ID_CHARS:]
