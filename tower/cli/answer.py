"""`tower answer` answers a thread's prompt, or shows the whole of it."""

import shlex
from collections.abc import Iterator
from itertools import zip_longest
from textwrap import indent

from tower.cli.common import connections
from tower.core.answers import ALWAYS, InboxEntry, is_permission
from tower.core.errors import TowerError
from tower.core.text import escaped, line, prose
from tower.link import messages as msg

_MAX_ANSWER_CHARS = 100_000


def run(thread: str, answers: list[str], reason: str, ref: str | None) -> None:
    connections.tolerate_bad_config()
    if any(len(text) > _MAX_ANSWER_CHARS for text in (*answers, reason)):
        raise TowerError(f"an answer or a reason can have at most {_MAX_ANSWER_CHARS:,} characters")
    if not answers and (entry := connections.ask(msg.ShowQuestion(line(thread)), msg.QuestionShown).entry):
        print(*_lines(entry), sep="\n", flush=True)
    # Without answers this fails, and says what the question takes.
    texts = [prose(given, _MAX_ANSWER_CHARS) for given in answers]
    request = msg.Answer(line(thread), texts, ref, prose(reason, _MAX_ANSWER_CHARS))
    print(*connections.ask(request, msg.TextReply).lines, sep="\n")


def _lines(entry: InboxEntry) -> Iterator[str]:
    question = entry.question
    if permission := entry.permission:
        if permission.purpose:
            yield f"Why: {line(permission.purpose, 1000)}"
        yield f"{escaped(permission.heading)}:"
        yield indent(escaped(permission.text), "  ")
        if permission.always and any(ALWAYS in prompt.options for prompt in question.prompts):
            yield f"`always` allows {permission.always}."
    elif not question.prompts:
        yield question.text
    for prompt in question.prompts:
        if permission and is_permission(prompt):
            continue
        yield prompt.text
        for option, description in zip_longest(prompt.options, prompt.descriptions, fillvalue=""):
            yield f"  {line(option)}  {line(description, 1000)}".rstrip()
    if entry.caveat:
        yield entry.caveat
    if question.ref:
        yield f"To answer only this prompt, add: --prompt {shlex.quote(line(question.ref))}"
