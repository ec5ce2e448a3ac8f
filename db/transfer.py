"""Copies a whole history into an empty database: the move from one machine to a cluster."""

from collections.abc import Callable

import sqlalchemy as sa

from ..config.errors import UsageError
from .database import Database
from .tables import jobs, metadata, parts

_BATCH = 2000  # rows in memory at once


def count_jobs(database: Database) -> int:
    with database.reading() as connection:
        return connection.execute(sa.select(sa.func.count()).select_from(jobs)).scalar_one()


def copy_history(source: Database, target: Database, progress: Callable[[float], None]) -> None:
    """All or nothing. `source` is only read, and `progress` is told the share that is done."""
    if count_jobs(target):
        raise UsageError("the database in database_url already has jobs; use an empty one")
    tables = [table for table in metadata.sorted_tables if table is not parts]
    with source.reading() as old, target.writing() as new:
        for done, table in enumerate(tables, 1):
            new.execute(table.delete())
            for rows in old.execute(sa.select(table)).mappings().partitions(_BATCH):
                new.execute(table.insert(), list(map(dict, rows)))
            progress(done / len(tables))
        if new.dialect.name == "postgresql":
            sequence = sa.func.pg_get_serial_sequence("jobs", "id")
            new.execute(sa.select(sa.func.setval(sequence, sa.func.max(jobs.c.id))))
