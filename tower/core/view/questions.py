"""What the gate itself asks of the operator. These are shown and answered like an agent's own questions."""

from collections.abc import Iterator, Mapping

from tower.core.events import Prompt, QuestionAsked
from tower.core.gate.gate import Gate
from tower.core.text import sentence
from tower.core.view.fanout import Fanout

REJECT = "reject"


def _question(thread: str, at: float, text: str, ref: str, *options: str) -> QuestionAsked:
    return QuestionAsked(thread, at, text, ref=ref, prompts=(Prompt(text, options),))


def pending(gate: Gate, fanouts: Mapping[str, Fanout], now: float) -> Iterator[QuestionAsked]:
    for ref, held in gate.tools.pending():
        yield _question(held.thread, held.ticket.at, held.why, ref, "once", REJECT)
    for parent, fanout in fanouts.items():
        if (batch := gate.waves.batches.get(parent)) and batch.asked_at:
            text = f"start wave {fanout.number + 1} of {fanout.total}? {sentence(fanout.forecast)}".strip()
            yield _question(parent, batch.asked_at, text, batch.ref, "start")
    for outage in gate.quotas.outages(now):
        text = f"Let the work of {outage.order.label} go on? If its quota is still spent, requests will fail."
        yield _question(outage.thread, outage.order.placed_at, text, outage.ref, "resume")
