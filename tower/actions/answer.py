"""This module passes the operator's answer to a thread that waits for one."""

from collections.abc import Callable, Mapping, Sequence

from tower.core.errors import TowerError
from tower.core.text import count, line
from tower.core.thread import Thread
from tower.core.view.questions import REJECT
from tower.core.view.snapshot import Snapshot
from tower.runtimes.base import Runtime


async def answer(
    thread: Thread,
    ref: str | None,
    answers: Sequence[str],
    snapshot: Snapshot,
    runtimes: Mapping[str, Runtime],
    tell_gate: Callable[[str, bool], None],
) -> str:
    """Checks the answers and delivers them, to the gate or to the runtime. Returns a line for the operator.

    `ref` names the question that the operator saw, so that an answer never goes to the one that came after it.
    """
    question = snapshot.question(thread)
    if question is None or question.ref is None:
        raise TowerError(f"{thread.name} has no question that tower can answer")
    if ref not in (None, question.ref):
        raise TowerError(f"{thread.name} is asking something else by now")
    if len(answers) != len(question.prompts):
        asked = "; ".join(f"{line(prompt.text)} ({line(', '.join(prompt.options))})" for prompt in question.prompts)
        raise TowerError(f"{thread.name} needs {count(len(question.prompts), 'answer')}: {asked}")
    for prompt, given in zip(question.prompts, answers, strict=True):
        if not prompt.free and given not in prompt.options:
            raise TowerError(f"{line(given, 40)!r} is no answer to that: give one of {line(', '.join(prompt.options))}")
    is_from_gate = question is not thread.question
    if is_from_gate:
        tell_gate(question.ref, answers[0] != REJECT)
    elif not await runtimes[thread.runtime].answer(thread, question.ref, answers):
        raise TowerError(f"{thread.name} did not take the answer: it may have been answered elsewhere")
    return f"answered {thread.name}: {line(', '.join(answers))}"
