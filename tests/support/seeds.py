"""Property tests take their seeds from here, so that one variable makes all of them search further."""

import os

FACTOR = int(os.environ.get("SEED_FACTOR", "1"))


def seeds(count):
    return range(count * FACTOR)


def batches(size):
    """Returns ranges of seeds, for a test in which one seed takes too little time to be a test of its own."""
    return [range(start, start + size) for start in range(0, size * FACTOR, size)]
