import pytest

from tests.trials.support import build_table


@pytest.fixture
def table():
    return build_table()
