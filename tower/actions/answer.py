"""This module checks the operator's answer against the question that it is meant for."""

from collections.abc import Sequence

from tower.core.answers import OperatorAnswer, is_permission
from tower.core.errors import TowerError
from tower.core.events import QuestionAsked
from tower.core.text import count, line


def checked(asker: str, question: QuestionAsked, choices: Sequence[str], reason: str) -> OperatorAnswer:
    """Returns the answer, or raises an error that says what the question takes."""
    if len(choices) != len(question.prompts):
        asked = "; ".join(f"{line(prompt.text)} ({line(', '.join(prompt.options))})" for prompt in question.prompts)
        raise TowerError(f"{asker} needs {count(len(question.prompts), 'answer')}: {asked}")
    for prompt, given in zip(question.prompts, choices, strict=True):
        if not prompt.free and given not in prompt.options:
            raise TowerError(f"{line(given, 40)!r} is no answer to that: give one of {line(', '.join(prompt.options))}")
        if not given:
            raise TowerError("an answer cannot be empty")
    answer = OperatorAnswer(tuple(choices), reason)
    if reason and not (answer.rejects and is_permission(question.prompts[0])):
        raise TowerError("a reason goes only with the rejection of a call")
    return answer
