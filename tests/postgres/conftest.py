import pytest

from tests.support.postgres import Postgres, database, postgres

__all__ = ["database", "postgres"]


@pytest.fixture
def store(database):
    return database


@pytest.fixture
def own_server():
    with Postgres.create() as server:
        yield server
