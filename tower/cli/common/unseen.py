"""This module warns the operator of providers and models that tower has never seen on this machine."""

import os
from collections.abc import Iterable

from tower.cli.common import connections, invocation
from tower.core.orders.scope import Scope


def warn_of(scopes: Iterable[Scope], aliases: bool = False) -> None:
    named = [scope for scope in scopes if scope.kind in ("provider", "model")]
    # What another host has seen is not known here.
    if not named or invocation.hosts or (connections.settings().hosts and not invocation.seen_as):
        return
    from tower.history import unseen_names

    for warning in unseen_names.warnings(named, os.environ, connections.settings(), aliases):
        connections.operator.warn(warning)
