"""`tower events`."""

import sys
from contextlib import aclosing
from datetime import datetime

import msgspec

from tower.cli import happenings, reaching
from tower.core.text import line, short
from tower.core.view.hosts import LOCAL
from tower.link.documents import Document


def follow(as_json: bool) -> None:
    reaching.run(_follow(as_json))


async def _follow(as_json: bool) -> None:
    await reaching.local().start()
    before = None
    async with aclosing(reaching.fleet().views(False)) as views:
        async for view in views:
            for event in happenings.between(before, view):
                if as_json:
                    sys.stdout.buffer.write(msgspec.json.encode(event) + b"\n")
                else:
                    print(_words(event))
            sys.stdout.flush()
            before = view


def _words(event: Document) -> str:
    tokens = f"{short(event['tokens'].total)} tokens" if event["event"] == "tokens_spent" else ""
    facts = [event.get(name) for name in ("kind", "label", "state", "reason", "path", "message")]
    host = f"{event['host']} " * (event["host"] != LOCAL)
    told = "  ".join(line(fact, 400) for fact in (*facts, tokens) if fact)
    return f"{datetime.fromisoformat(event['at']).astimezone():%H:%M:%S} {host}{event['event']:<13} {told}"
