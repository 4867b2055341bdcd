"""This module holds the commands that control agents: the orders, `kill`, `tell`, `process` and `undo`."""

from tower.cli.common import connections, consent, unseen
from tower.core import messages
from tower.core.orders import targets
from tower.core.orders.intent import Intent
from tower.core.orders.scope import Scope
from tower.core.text import line
from tower.link import messages as msg


def _ask(request: msg.Request) -> list[str]:
    connections.tolerate_bad_config()
    return connections.ask(request, msg.TextReply).lines


def give(intent: Intent) -> None:
    print(*_ask(msg.Give(intent)), sep="\n", flush=True)
    if not intent.off and intent.verb != "resume" and (scope := targets.broad(intent.target)):
        unseen.warn_of([scope])
    if intent.model:
        unseen.warn_of([Scope("model", intent.model)], aliases=True)


def tell(target: str, text: str, alone: bool) -> None:
    print(*_ask(msg.Tell(line(target), messages.checked(text), alone)), sep="\n")


def undo() -> None:
    print(*_ask(msg.Undo()), sep="\n")


def perform(action: msg.Action, target: str, yes: bool, seconds: float | None = None, reason: str = "") -> None:
    """Carries out an action. Without `yes`, it first shows what would be affected and asks."""
    reason = messages.checked(reason, "reason") if reason.strip() else ""
    if not yes:
        consent.ask(_ask(msg.Preview(action, line(target))))
    print(*_ask(msg.Perform(action, line(target), seconds, reason=reason)), sep="\n")
