import pytest

from tests.support.checkout import opened_checkout


@pytest.fixture
async def shop(tmp_path):
    async with opened_checkout(tmp_path) as checkout:
        yield checkout
