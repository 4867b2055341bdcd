"""This module counts each model reply once, for the thread that asked for it.

A reply is logged once for each of its blocks, and copied whole into forks and side questions, so replies are
claimed by their id across all the files of one Claude Code home.
"""

from tower.core import events as ev
from tower.runtimes.claude.records import Usage


class ReplyLedger:
    """A ReplyLedger records which thread each reply belongs to, and how much of its usage has been counted."""

    def __init__(self) -> None:
        self._owners: dict[str, tuple[str, ev.Tokens]] = {}
        self._by_owner: dict[str, list[str]] = {}
        self._copied: dict[str, tuple[str, ev.Tokens]] = {}
        """This holds the owner of each reply that was seen in another thread too, and the largest usage in a copy.

        It outlasts `forget`, so that logs give the same totals in whatever order they are read again.
        """

    def is_foreign(self, reply: str, thread: str) -> bool:
        claim = self._owners.get(reply) or self._copied.get(reply)
        return claim is not None and claim[0] != thread

    def spend(self, reply: str, thread: str, at: float, usage: Usage, model: str | None, side: bool) -> list[ev.Event]:
        """Returns the events for what this line adds to the largest usage seen for the reply."""
        events = self._claim(reply, thread, at, usage, model, side)
        for index, step in enumerate(usage.iterations or ()):
            # An advisor's tokens are left out of the reply's own totals.
            if step.type == "advisor_message":
                events += self._claim(f"{reply}/{index}", thread, at, step, step.model, side=True)
        return events

    def _claim(self, key: str, thread: str, at: float, usage: Usage, model: str | None, side: bool) -> list[ev.Event]:
        owner, counted = self._owners.get(key, (thread, ev.Tokens()))
        whole = usage.tokens()
        if copied := self._copied.get(key):
            owner, largest = copied
            whole += largest.beyond(whole)
        if owner != thread:
            self._copied[key] = owner, whole
        if key not in self._owners:
            if owner != thread:
                # The owner was forgotten. It counts this usage when its log is read again.
                return []
            self._by_owner.setdefault(owner, []).append(key)
        more = whole.beyond(counted)
        self._owners[key] = owner, counted + more
        if not more.total:
            return []
        prompt = whole.total - whole.output
        long_cache_write = min(usage.long_cache_write, more.cache_write)
        return [ev.TokensSpent(owner, at, more, model, prompt, side, long_cache_write)]

    def forget(self, thread: str) -> None:
        for key in self._by_owner.pop(thread, ()):
            del self._owners[key]
