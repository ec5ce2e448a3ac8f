"""Databases that are too old, damaged, deleted, or in another encoding."""

import json
import os
import sqlite3

import pytest
from histories import invoke, queue_files, run_files
from sites import A

from denoised.config.errors import DamagedDatabaseError, UsageError
from denoised.db.database import Database
from denoised.db.history import list_jobs
from denoised.db.ledger import Ledger
from denoised.db.monitor import Monitor


def doctors_verdict():
    result = invoke("doctor", "--json")
    (finding,) = (each for each in json.loads(result.stdout) if each["check"] == "database")
    return result.exit_code, finding["level"], finding["text"]


def test_an_sqlite_without_returning_is_refused_and_postgresql_mends_it(monkeypatch, postgres_url):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    result = invoke("status")
    assert result.exit_code == 2 and "needs 3.35 or later" in result.stderr
    status, level, text = doctors_verdict()
    assert (status, level) == (1, "problem") and "conda-forge" in text
    monkeypatch.setenv("DENOISED_DATABASE_URL", postgres_url)
    assert invoke("status").exit_code == 0


def test_corrupt_pages_are_named_by_each_command(home, ledger, tmp_path):
    queue_files(home, ledger, {"awg/a.png": A})
    with ledger.database.reading() as connection:
        size = connection.exec_driver_sql("PRAGMA page_size").scalar()
        query = "SELECT rootpage FROM sqlite_master WHERE tbl_name = 'jobs'"
        pages = connection.exec_driver_sql(query).scalars().all()
    ledger.database.close()
    with (home.state / "denoised.db").open("r+b") as file:
        for page in pages:
            file.seek((page - 1) * size)
            file.write(b"\xff" * size)
    report = f"report -o {tmp_path}/a.html"
    for command in ("status", "jobs", "show 1", "verify", "cancel --all", report):
        result = invoke(*command.split())
        assert result.exit_code == 1 and "denoised.db is damaged" in result.stderr
    status, level, text = doctors_verdict()
    assert (status, level) == (1, "problem") and "restore it from a backup" in text


def test_nothing_is_written_to_a_deleted_database_nor_mixed_into_the_next(home, ledger):
    queue_files(home, ledger, {"awg/a.png": A})
    monitor = Monitor(home)
    assert monitor.read().jobs_left == 1
    (home.state / "denoised.db").unlink()
    with pytest.raises(DamagedDatabaseError, match="deleted or replaced"):
        queue_files(home, ledger, {"awg/b.png": A})
    with pytest.raises(DamagedDatabaseError):
        monitor.read()
    assert monitor.read().jobs_left == 0
    with pytest.raises(DamagedDatabaseError):
        ledger.heads()


def test_postgresql_in_the_c_locale_keeps_any_name(make_home, _postgres, denoiser):
    home = make_home(f"database_url = '{_postgres.new_database('SQL_ASCII')}'")
    database = Database(home)
    name = "Zoë 写真 " + os.fsdecode(b"\xff.png")
    run_files(home, Ledger(database), denoiser, {f"awg/{name}": A})
    (job,) = list_jobs(home, database)
    database.close()
    assert (job["state"], job["output"]) == ("done", str(home.roots["outbox"] / "awg" / name))


def test_an_encoding_that_cannot_hold_every_name_is_refused(make_home, _postgres):
    home = make_home(f"database_url = '{_postgres.new_database('LATIN1')}'")
    with pytest.raises(UsageError, match=r"LATIN1.*createdb --encoding UTF8"):
        Database(home)


@pytest.mark.parametrize(
    "url", ["sqlite://", "mysql://localhost/a", "denoised.db", "postgresql://localhost:port/a"]
)
def test_an_odd_url_is_refused(make_home, url):
    with pytest.raises(UsageError, match="database_url"):
        Database(make_home(f"database_url = '{url}'"))
