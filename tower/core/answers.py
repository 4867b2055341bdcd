"""This module defines what the operator is shown of a prompt, and what the operator says to it."""

from typing import NamedTuple

from msgspec import Struct

from tower.core.events import Prompt, QuestionAsked

ONCE = "once"
ALWAYS = "always"
REJECT = "reject"
CHOICE_SEPARATOR = ", "
"""Where a prompt takes several of its options, the answer joins them with this."""


class Permission(Struct, frozen=True):
    """A Permission is the whole of what a thread asks to be allowed. It can quote a file, so no event has it."""

    heading: str
    """This says what would happen, and where, as in "Run in ~/shop"."""
    text: str
    is_diff: bool = False
    purpose: str = ""
    """This is the reason that the agent or its runtime gives."""
    always: str = ""
    """This says what the answer `always` would allow."""


class InboxEntry(Struct, frozen=True):
    """An InboxEntry is all that the operator needs to answer one thread."""

    question: QuestionAsked
    permission: Permission | None = None
    task: str = ""
    said: str = ""
    obstacle: str = ""
    """If the question has no `ref`, this says why tower cannot answer it."""

    @property
    def caveat(self) -> str:
        """Warns the operator if only the summary of a call is known."""
        if self.permission is None and any(map(is_permission, self.question.prompts)):
            return "Tower did not see the whole of this call. The agent's own pane shows it."
        return ""


class OperatorAnswer(NamedTuple):
    """An OperatorAnswer has one choice or text for each prompt of a question."""

    choices: tuple[str, ...]
    reason: str = ""
    is_kill: bool = False
    """The rejection comes from a kill, so the thread is to stop rather than go on without the call."""

    @property
    def rejects(self) -> bool:
        return self.choices == (REJECT,)

    @property
    def refusal(self) -> str:
        """Returns the words with which the agent is told of a rejection."""
        return self.reason if self.is_kill else rejection(self.reason)


def rejection(reason: str) -> str:
    if reason:
        return f"rejected by the operator in tower, who says: {reason}"
    return "rejected by the operator in tower. Do not try it another way"


def is_permission(prompt: Prompt) -> bool:
    return not prompt.free and ONCE in prompt.options and REJECT in prompt.options


def picked_options(prompt: Prompt, answer: str) -> list[str]:
    """Returns the options that an answer names. The list is empty if the answer is a text of the operator's own."""
    if answer in prompt.options:
        return [answer]
    padded = f"{CHOICE_SEPARATOR}{answer}{CHOICE_SEPARATOR}"
    named = [option for option in prompt.options if f"{CHOICE_SEPARATOR}{option}{CHOICE_SEPARATOR}" in padded]
    is_only_options = len(CHOICE_SEPARATOR.join(named)) == len(answer)
    return named if prompt.multiple and is_only_options else []
