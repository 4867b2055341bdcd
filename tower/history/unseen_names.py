"""This module warns of a provider or a model that no thread has used, since an order on a typo does nothing."""

import time
from collections.abc import Iterable, Mapping

from tower.config import Config
from tower.core.orders.scope import Scope
from tower.core.text import SECONDS, line, nearest
from tower.history.logs import with_logs
from tower.ingest import spend
from tower.ingest.index import Index
from tower.ingest.listing import Listing

_READ_BACK_S = 30 * SECONDS["d"]
"""Older logs count only if the index holds them already."""
_USUAL_PROVIDERS = frozenset({"anthropic", "openai", "deepseek", "zai"})
"""These are suggested only where tower has seen no provider at all."""


def warnings(scopes: Iterable[Scope], environ: Mapping[str, str], config: Config, aliases: bool = False) -> list[str]:
    """With `aliases`, a part of a name counts as seen, as `sonnet` does on an agent's command line. This blocks."""
    named = [scope for scope in dict.fromkeys(scopes) if scope.kind in ("provider", "model")]
    if not named:
        return []
    since = time.time() - _READ_BACK_S
    seen, _ = with_logs(environ, config, _names, lambda done, total: None, lambda warning: None, since)
    found = []
    for scope in named:
        name = scope.name.casefold()
        known = seen[scope.kind]
        if any(name == other.casefold() or (aliases and _is_alias(name, other.casefold())) for other in known):
            continue
        closest = nearest(name, known or (_USUAL_PROVIDERS if scope.kind == "provider" else ()), cutoff=0)
        hint = f"; the nearest is {line(closest)}" if closest and closest.casefold() != name else ""
        found.append(f"no thread has used the {scope.kind} {line(scope.name, 80)} yet{hint}")
    return found


def _is_alias(typed: str, model: str) -> bool:
    return typed.rpartition("/")[2] in (model, *model.split("-"))


def _names(index: Index, listing: Listing) -> dict[str, set[str]]:
    headers = [log.header for logs in listing.swarms.values() for log in logs]
    descriptions = [header.described() for header in headers]
    models = {model for header in headers for model in spend.models_of(header)}
    providers = {name for about in descriptions for name in (about.provider, about.default_provider) if name}
    return {
        "provider": providers.union(*(header.providers for header in headers)),
        "model": models | {about.model for about in descriptions if about.model},
    }
