"""Where the checkout and the tests' data files are."""

from pathlib import Path

CHECKOUT = Path(__file__).parents[2]
CAPTURE_FOLDER = CHECKOUT / "tests/captures"
FORMATS = CHECKOUT / "tests/formats"
SNAPSHOTS = CHECKOUT / "snapshots"
