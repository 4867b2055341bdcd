"""Makes one answer of those that several hosts gave to one request."""

import time

from msgspec.structs import replace

from tower.core.errors import TowerError
from tower.core.view import hosts
from tower.core.view.review import Review
from tower.core.view.types import HostLink, Overview, View
from tower.fleet.host import Host
from tower.fleet.merge_views import as_seen_here
from tower.link import messages as msg
from tower.link.client import Unreachable

Outcomes = dict[Host, msg.Message | TowerError]


def one_answer(request: msg.Request, outcomes: Outcomes) -> msg.Message:
    answers = {host: answer for host, answer in outcomes.items() if not isinstance(answer, TowerError)}
    failures = {host: error for host, error in outcomes.items() if isinstance(error, TowerError)}
    if isinstance(request, msg.Look):
        return msg.Update.between(None, hosts.merged((_view(*entry) for entry in outcomes.items()), time.time()))
    if len(outcomes) == 1 and failures:
        ((host, error),) = failures.items()
        raise TowerError(f"{host.name}: {error}", error.is_report)
    missed = [f"{host.name}: {error}" for host, error in failures.items()]
    if not answers:
        raise TowerError("\n".join(missed), is_report=True)
    match next(iter(answers.items())):
        case host, msg.Described(detail):
            return msg.Described(hosts.detail_from(host.name, detail, host.ahead))
        case _, msg.Orders():
            lists = {host: answer for host, answer in answers.items() if isinstance(answer, msg.Orders)}
            standing = [hosts.standing_from(h.name, s, h.ahead) for h, found in lists.items() for s in found.standing]
            return msg.Orders(standing, all(found.enforced or not found.standing for found in lists.values()), missed)
        case _, msg.Reviewed():
            reviews = {host.name: answer.review for host, answer in answers.items() if isinstance(answer, msg.Reviewed)}
            return msg.Reviewed(_review(reviews), missed)
        case _, msg.Said():
            return _said(request, outcomes)
    return next(iter(answers.values()))


def _view(host: Host, outcome: msg.Message | TowerError) -> tuple[HostLink, View]:
    if isinstance(outcome, msg.Update):
        return HostLink(host.name), as_seen_here(host, outcome).onto(None)
    link = HostLink(host.name, str(outcome), is_up=False)
    return link, hosts.stale(View(time.time(), {}, Overview()), link)


def _review(reviews: dict[str, Review]) -> Review:
    threads = tuple(replace(thread, host=host) for host, review in reviews.items() for thread in review.threads)
    known = {host: review.unattributed for host, review in reviews.items() if review.unattributed is not None}
    paths = (f"{host}:{path}" if len(reviews) > 1 else path for host, some in known.items() for path in some)
    return Review(threads, tuple(paths) if known else None)


def _said(request: msg.Request, outcomes: Outcomes) -> msg.Said:
    """A host that turns a request down, as one with nothing to resume does, has still been reached."""
    lines: list[str] = []
    for host, outcome in outcomes.items():
        first, *rest = (outcome.lines if isinstance(outcome, msg.Said) else str(outcome).splitlines()) or [""]
        lines += [f"{host.name}: {first}", *rest]
    said = [outcome for outcome in outcomes.values() if isinstance(outcome, msg.Said)]
    if len(outcomes) > 1 and not isinstance(request, msg.Preview):
        missed = [host.name for host, outcome in outcomes.items() if isinstance(outcome, Unreachable)]
        reached = f"reached {', '.join(host.name for host in outcomes if host.name not in missed)}"
        if missed:
            raise TowerError("\n".join([f"{reached}, but NOT {', '.join(missed)}", *lines]), is_report=True)
        lines.insert(0, reached)
    return msg.Said(lines, any(each.grave for each in said), "".join(each.diff for each in said))
