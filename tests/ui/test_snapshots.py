"""The snapshot plugin looks for unused files only in a run without workers, so this test does it in every run."""

from tests.support.paths import SNAPSHOTS


def test_every_stored_snapshot_belongs_to_a_test(request):
    comparing = [item for item in request.session.items if "snap_compare" in item.fixturenames]
    used = {SNAPSHOTS / item.path.stem / f"{item.name}.svg" for item in comparing}
    stored = {path for folder in {path.parent for path in used} for path in folder.iterdir()}
    assert stored - used == set()
