"""The app needs its stylesheets wherever it is installed."""

import io
import zipfile

from tower.fleet import deploy
from tower.ui.app import TowerApp


def test_the_stylesheets_are_sent_to_a_host():
    sent = zipfile.ZipFile(io.BytesIO(deploy._pack(with_libraries=False))).namelist()
    assert {name for name in sent if name.endswith(".tcss")} == {f"tower/ui/{path}" for path in TowerApp.CSS_PATH}
