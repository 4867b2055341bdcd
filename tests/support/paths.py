"""These are the paths of the checkout and of the tests' data files."""

from pathlib import Path

CHECKOUT = Path(__file__).parents[2]
CAPTURE_FOLDER = CHECKOUT / "tests/captures"
CASE_FOLDER = CHECKOUT / "tests/cases"
FORMATS = CHECKOUT / "tests/formats"
SNAPSHOTS = CHECKOUT / "snapshots"
