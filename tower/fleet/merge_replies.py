"""This module merges the replies that several hosts gave to one request."""

import time

from msgspec.structs import replace

from tower.core.errors import TowerError
from tower.core.view import hosts
from tower.core.view.review import ConflictReview, Review, ThreadReview
from tower.core.view.types import HostLink, OrderStatus, Overview, View
from tower.fleet.host import Host, Outcomes
from tower.fleet.merge_views import qualify_update
from tower.link import messages as msg
from tower.link.client import Unreachable


def merge(request: msg.Request, outcomes: Outcomes) -> msg.Message:
    """Returns one reply for all hosts. Raises if none replied, except that a view shows such hosts as unreachable."""
    if isinstance(request, msg.Look):
        views = [_view(host, outcome) for host, outcome in outcomes.items()]
        return msg.Update.between(None, hosts.merged(views, time.time()))
    replies = {host: reply for host, reply in outcomes.items() if not isinstance(reply, TowerError)}
    errors = {host: error for host, error in outcomes.items() if isinstance(error, TowerError)}
    missed = [f"{host.name}: {error}" for host, error in errors.items()]
    if not replies:
        is_report = len(errors) > 1 or any(error.is_report for error in errors.values())
        raise TowerError("\n".join(missed), is_report)
    first_host, first_reply = next(iter(replies.items()))
    match first_reply:
        case msg.Described(detail):
            return msg.Described(hosts.detail_from(first_host.name, detail, first_host.clock_offset))
        case msg.Transcribed(thread):
            return replace(first_reply, thread=hosts.qualified(first_host.name, thread))
        case msg.Orders():
            return _orders(outcomes, missed)
        case msg.Reviewed():
            return msg.Reviewed(_review(outcomes), missed)
        case msg.Outlook():
            return _outlook(outcomes, missed)
        case msg.TextReply():
            return _text_reply(request, outcomes)
    return first_reply


def _view(host: Host, outcome: msg.Message | TowerError) -> tuple[HostLink, View]:
    if isinstance(outcome, msg.Update):
        return HostLink(host.name), qualify_update(host, outcome).onto(None)
    link = HostLink(host.name, str(outcome), is_up=False)
    return link, hosts.stale(View(time.time(), {}, Overview()), link)


def _orders(outcomes: Outcomes, missed: list[str]) -> msg.Orders:
    statuses: list[OrderStatus] = []
    enforced = True
    for host, reply in outcomes.items():
        if isinstance(reply, msg.Orders):
            statuses += [hosts.order_from(host.name, status, host.clock_offset) for status in reply.standing]
            if reply.standing and not reply.enforced:
                enforced = False
    return msg.Orders(statuses, enforced, missed)


def _outlook(outcomes: Outcomes, missed: list[str]) -> msg.Outlook:
    """Raises if a host is missing, unless the others give a reason to stop waiting or to go on."""
    replies = {host.name: reply for host, reply in outcomes.items() if isinstance(reply, msg.Outlook)}
    needs = [replace(need, host=host) for host, reply in replies.items() for need in reply.needs]
    unfinished = sum(reply.unfinished for reply in replies.values())
    if missed and not (needs or unfinished):
        raise TowerError("\n".join(missed), is_report=True)
    return msg.Outlook(needs, unfinished)


def _review(outcomes: Outcomes) -> Review:
    reviews = {host.name: reply.review for host, reply in outcomes.items() if isinstance(reply, msg.Reviewed)}
    threads: list[ThreadReview] = []
    conflicts: list[ConflictReview] = []
    unattributed: tuple[str, ...] | None = None
    for host, review in reviews.items():
        threads += [replace(thread, host=host) for thread in review.threads]
        conflicts += [replace(each, conflict=replace(each.conflict, host=host)) for each in review.conflicts]
        if review.unattributed is not None:
            prefix = f"{host}:" if len(reviews) > 1 else ""
            unattributed = (*(unattributed or ()), *(prefix + path for path in review.unattributed))
    return Review(tuple(threads), unattributed, tuple(conflicts))


def _text_reply(request: msg.Request, outcomes: Outcomes) -> msg.TextReply:
    """Lists what each host said, and raises if an action missed one. A host that refuses has still been reached."""
    lines: list[str] = []
    for host, outcome in outcomes.items():
        own_lines = outcome.lines if isinstance(outcome, msg.TextReply) else str(outcome).splitlines()
        first, *rest = own_lines or [""]
        lines += [f"{host.name}: {first}", *rest]
    if len(outcomes) > 1 and request.is_control:
        missed = [host.name for host, outcome in outcomes.items() if isinstance(outcome, Unreachable)]
        reached = f"reached {', '.join(host.name for host in outcomes if host.name not in missed)}"
        if missed:
            raise TowerError("\n".join([f"{reached}, but NOT {', '.join(missed)}", *lines]), is_report=True)
        lines.insert(0, reached)
    replies = [outcome for outcome in outcomes.values() if isinstance(outcome, msg.TextReply)]
    return msg.TextReply(lines, any(reply.grave for reply in replies), "".join(reply.diff for reply in replies))
