import pytest

from floodwall_lab.stack import Stack


@pytest.fixture(scope="package")
def stack():
    with Stack() as made:
        yield made
