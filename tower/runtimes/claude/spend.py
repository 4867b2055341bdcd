"""Counts each model reply once, for the thread that asked for it.

A reply is logged once for each of its blocks, and copied whole into forks and side questions, so replies are
claimed by their id across all the files of one Claude Code home.
"""

from tower.core import events as ev
from tower.runtimes.claude.records import Usage


class Claims:
    def __init__(self) -> None:
        self._owners: dict[str, tuple[str, ev.Tokens]] = {}

    def is_foreign(self, reply: str, thread: str) -> bool:
        return reply in self._owners and self._owners[reply][0] != thread

    def spend(self, reply: str, thread: str, at: float, usage: Usage, model: str | None, side: bool) -> list[ev.Event]:
        """What this line adds to the largest usage seen for the reply."""
        events = self._claim(reply, thread, at, usage, model, side)
        for index, step in enumerate(usage.iterations or ()):
            # An advisor's tokens are left out of the reply's own totals.
            if step.type == "advisor_message":
                events += self._claim(f"{reply}/{index}", thread, at, step, step.model, side=True)
        return events

    def _claim(self, key: str, thread: str, at: float, usage: Usage, model: str | None, side: bool) -> list[ev.Event]:
        owner, counted = self._owners.get(key, (thread, ev.Tokens()))
        whole = usage.tokens()
        more = whole.beyond(counted)
        self._owners[key] = owner, counted + more
        if not more.total:
            return []
        prompt = whole.total - whole.output
        long_lived = min(usage.long_cache_write, more.cache_write)
        return [ev.TokensSpent(owner, at, more, model, prompt, side, long_lived)]

    def forget(self, thread: str) -> None:
        self._owners = {key: claim for key, claim in self._owners.items() if claim[0] != thread}
