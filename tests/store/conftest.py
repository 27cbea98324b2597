"""Every test here that takes `store` runs on SQLite and on PostgreSQL."""

import sqlite3
from contextlib import closing

import pytest

from tests.support.postgres import database, postgres, sql

__all__ = ["database", "postgres"]


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.xdist_group("postgres"))])
def store(request, tmp_path):
    if request.param == "sqlite":
        return str(tmp_path / "ledger.db")
    return request.getfixturevalue("database")


@pytest.fixture
def tamper(store):
    """Runs a statement behind the ledger's back."""

    def run(statement, *values):
        if store.startswith("postgresql://"):
            return sql(f"{store}?options=-csearch_path%3Dresledger", statement.replace("?", "%s"), *values)
        with closing(sqlite3.connect(store)) as connection, connection:
            return connection.execute(statement, values).fetchall()

    return run
