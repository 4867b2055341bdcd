"""This module phrases the gate's own questions to the operator. They are shown and answered like an agent's."""

from collections.abc import Iterator, Mapping

from tower.core.answers import ONCE, REJECT
from tower.core.events import Prompt, QuestionAsked
from tower.core.gate_status import GateStatus
from tower.core.text import sentence
from tower.core.view.fanout import Fanout

_ONCE_MEANS = "also answers the agent's own prompt, even one to leave its sandbox"


def by_thread(gate: GateStatus, fanouts: Mapping[str, Fanout]) -> dict[str, QuestionAsked]:
    """Returns the first question about each thread."""
    found: dict[str, QuestionAsked] = {}
    for question in _pending(gate, fanouts):
        found.setdefault(question.thread, question)
    return found


def _pending(gate: GateStatus, fanouts: Mapping[str, Fanout]) -> Iterator[QuestionAsked]:
    for approval in gate.approvals:
        prompt = Prompt(approval.question, (ONCE, REJECT), descriptions=(_ONCE_MEANS, ""))
        yield QuestionAsked(
            approval.thread, approval.asked_at, approval.question, approval.call, approval.ref, (prompt,)
        )
    for parent, progress in gate.waves.items():
        if progress.asked_at:
            fanout = fanouts[parent]
            text = f"start wave {fanout.number + 1} of {fanout.total}? {sentence(fanout.forecast)}".strip()
            yield _question(parent, progress.asked_at, text, progress.ref, "start")
    for outage in (outage for outage in gate.outages if outage.thread):
        text = f"Let the work of {outage.order.label} go on? If its quota is still spent, requests will fail."
        yield _question(outage.thread, outage.order.placed_at, text, outage.ref, "resume")


def _question(thread: str, at: float, text: str, ref: str, *options: str) -> QuestionAsked:
    return QuestionAsked(thread, at, text, ref=ref, prompts=(Prompt(text, options),))
