import pytest

from tests.support.postgres import Postgres, postgres

__all__ = ["postgres"]


@pytest.fixture
def store(postgres):
    return postgres.new_database()


@pytest.fixture
def own_server():
    with Postgres.create() as server:
        yield server
