import pytest


@pytest.fixture
def shop(home):
    home.git("init", "-qb", "main")
    home.write("shop/README", "shop\n")
    home.git("add", ".")
    home.git("commit", "-qm", "start")
    return home
