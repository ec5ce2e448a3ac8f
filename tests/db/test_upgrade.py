"""Home folders and databases that the first release made (see `released/make.py`) open whole."""

import json
import tarfile
from pathlib import Path

import psycopg
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from histories import invoke

from denoised.config.home import Place
from denoised.db.tables import jobs, metadata

RELEASED = Path(__file__).parent / "released"


@pytest.fixture(params=["sqlite", "postgresql"])
def site(request, tmp_path, make_site, monkeypatch):
    with tarfile.open(RELEASED / f"{request.param}.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    if request.param == "postgresql":
        url = request.getfixturevalue("postgres_url")
        with psycopg.connect(url) as connection:
            connection.execute((tmp_path / "home/database.sql").read_bytes())
        monkeypatch.setenv("DENOISED_DATABASE_URL", url)
    return make_site((tmp_path / "home/denoised.toml").read_text())


def survey(*arguments):
    return json.loads(invoke("reprocess", "--dry-run", "--json", *arguments).stdout)


def test_every_job_is_as_the_release_showed_it(site):
    text = (site.path / "records.json").read_text().replace("HOME", str(site.path))
    for old in json.loads(text):
        new = json.loads(invoke("show", old["id"], "--json").stdout)
        assert {key: new[key] for key in old} == old
        assert new["level"] is None
        assert new["review"] == []
    assert invoke("verify", "--strict").exit_code == 0
    with site.ledger.database.reading() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


def test_the_upgrade_makes_nothing_stale_and_a_new_setting_still_does(site, monkeypatch):
    assert survey()["skipped"] == {"up to date": 2}
    assert survey("lab")["skipped"] == {"up to date": 1}
    first, second = site.catalogue.history(Place("archive/awg/redone.png"))
    assert first.result.treatment == {"noise": "awg", "strength": 0.8}
    assert second.result.treatment == {"noise": "awg"}
    monkeypatch.setenv("DENOISED_STRENGTH", "0.8")
    assert survey()["stale"] == {"settings changed": 2}


def test_work_that_was_under_way_is_finished(site):
    (partial,) = (site.path / "outbox/awg").glob(".denoised-7-*.part")
    recorded = partial.read_bytes()
    assert (site.path / "archive/.duplicates/4").is_file()
    assert site.ledger.expire(worker="worker@example:1") == 1
    assert invoke("retry", "5").exit_code == 0
    for _ in range(2):  # unpacking gave the queued file a new change time, so it settles again
        site.work()
    with site.ledger.database.writing() as connection:
        connection.execute(jobs.update().where(jobs.c.recheck_at > 0).values(recheck_at=1))
    site.recheck()

    assert [site.job(n)["state"] for n in (5, 7, 8)] == ["failed", "done", "done"]
    assert (site.path / "outbox/awg/cut.png").read_bytes() == recorded
    names = ["cut.png", "queued.png", "redone.png", "twice.png", "twice.xmp"]
    assert site.files("outbox/awg") == site.files("archive/awg") == names
    assert site.files("archive/.duplicates") == site.files("inbox") == []
    assert site.files("superseded") == ["awg/redone.png"]
    assert invoke("verify", "--strict").exit_code == 0
    site.drop("inbox/awg/new.png", recorded)
    assert site.work()["id"] == 9
