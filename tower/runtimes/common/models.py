"""This module finds the model that the operator named among those that a runtime offers."""

from collections.abc import Sequence
from difflib import get_close_matches

from tower.core.text import listing
from tower.runtimes.base import ModelChoice

_MAX_SUGGESTED = 4


def choose(wanted: str, offered: Sequence[str], title: str) -> ModelChoice:
    """Takes the first model with that name, in any case. One that is offered as PROVIDER/NAME matches both forms."""
    exact = [model for model in offered if model.casefold() == wanted.casefold()]
    by_name = [model for model in offered if model.partition("/")[2].casefold() == wanted.casefold()]
    if found := exact + by_name:
        return ModelChoice(found[0])
    nearest = get_close_matches(wanted, offered, len(offered) or 1, cutoff=0)
    return ModelChoice("", f"{title} has no model {wanted}: it offers {listing(nearest, _MAX_SUGGESTED) or 'none'}")
