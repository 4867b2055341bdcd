"""This module lets a skimmer report many requests as columns of numbers, which are priced and summed much faster."""

from collections.abc import Sequence

from msgspec.structs import replace

from tower.core import events as ev


class RequestRun(ev.Event, frozen=True):
    """A RequestRun stands for the TokensSpent events of requests that differ only in their times and their counts.

    It never leaves the index's condenser. `like` has the model, the provider and the terms that they share.
    """

    like: ev.TokensSpent
    times: Sequence[float]
    input: Sequence[int]
    cache_read: Sequence[int]
    cache_write: Sequence[int]
    output: Sequence[int]
    long_cache_write: Sequence[int] = ()
    """This is empty if the provider has no such cache."""

    def single(self, place: int) -> ev.TokensSpent:
        tokens = ev.Tokens(self.input[place], self.cache_read[place], self.cache_write[place], self.output[place])
        prompt = tokens.input + tokens.cache_read + tokens.cache_write
        long_write = self.long_cache_write[place] if self.long_cache_write else 0
        return replace(self.like, at=self.times[place], tokens=tokens, prompt=prompt, long_cache_write=long_write)
