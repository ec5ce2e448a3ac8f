import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from denoised.config.errors import UsageError
from denoised.config.files import Fingerprint
from denoised.config.home import Place
from denoised.config.outcome import Outcome
from denoised.db import ledger as ledger_module
from denoised.db.database import Database
from denoised.db.history import list_jobs, show_job
from denoised.db.ledger import LeaseLostError
from denoised.db.records import Arrival
from denoised.db.statements import WINDOW
from denoised.db.summary import summarise
from denoised.db.tables import REVISION, metadata


@pytest.fixture(params=["sqlite", "postgresql"])
def home(request, make_home):
    if request.param == "sqlite":
        return make_home()
    return make_home(f"database_url = '{request.getfixturevalue('postgres_url')}'")


def admit(ledger, *names, size=1, noise="awg"):
    arrivals = [
        Arrival(Place("inbox", noise, name), noise, Fingerprint(size, 2**62, 1)) for name in names
    ]
    return ledger.admit(arrivals, lambda _: True)


def record(ledger, job, digest="1", **changes):
    values = dict.fromkeys(field.name for field in fields(Outcome))
    values |= {"noise": "awg", "engine": "pyramid", "seconds": 1, "timings": {}, "device": "cpu"}
    values |= {"megapixels": 1, "input_sha256": digest, "output_sha256": "o", "details": {}}
    names = [Place("outbox/awg/a.png"), Place("outbox/awg/a-2.png")]
    return ledger.record(job, Outcome(**values | changes), Place("outbox/.part"), names, [])


def test_the_migrations_build_the_declared_schema(ledger):
    with ledger.database.reading() as connection:
        context = MigrationContext.configure(connection)
        assert compare_metadata(context, metadata) == []
        assert context.get_current_revision() == REVISION


def test_a_database_from_a_newer_release_is_refused(home, ledger):
    with ledger.database.writing() as connection:
        connection.execute(sa.text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(UsageError, match="newer release"):
        Database(home)


def test_a_file_has_one_open_job_and_is_taken_again_once_that_ends(ledger):
    admit(ledger, "a")
    admit(ledger, "a")
    admit(ledger, "a", size=2)
    ((job_id, _, _),) = ledger.heads()
    job = ledger.claim(job_id, "w")
    assert job.fingerprint.size == 2
    assert len(admit(ledger, "a", size=3).busy) == 1
    ledger.finish(job, "done")
    admit(ledger, "a", size=2)
    assert len(ledger.heads()) == 1


def test_only_one_of_many_claims_wins(ledger):
    admit(ledger, "a")
    with ThreadPoolExecutor(4) as pool:
        claims = list(pool.map(lambda n: ledger.claim(1, f"w{n}"), range(8)))
    assert sum(claim is not None for claim in claims) == 1


def test_a_worker_that_lost_its_lease_changes_nothing(ledger, monkeypatch):
    admit(ledger, "a")
    monkeypatch.setattr(ledger_module, "LEASE_SECONDS", -1)
    stale = ledger.claim(1, "slow")
    assert ledger.expire() == 1
    fresh = ledger.claim(1, "quick")
    with pytest.raises(LeaseLostError):
        record(ledger, stale)
    with pytest.raises(LeaseLostError):
        ledger.finish(stale, "failed")
    ledger.crashed(1, "slow", "late news")
    assert fresh.crashes == 0
    assert record(ledger, fresh) == ledger.filing(fresh)


def test_a_name_stays_with_its_image(ledger):
    admit(ledger, "a", "b", "c")
    names = [
        record(ledger, ledger.claim(n, "w"), digest).output.name
        for n, digest in enumerate("121", 1)
    ]
    assert names == ["a.png", "a-2.png", "a.png"]


def test_a_backlog_offers_only_its_front_and_starves_no_other_queue(ledger):
    admit(ledger, *map(str, range(100)))
    admit(ledger, "late", noise="jpeg")
    ledger.defer(ledger.claim(1, "w"), 60, "busy")
    assert sorted(job_id for job_id, _, _ in ledger.heads()) == [*range(2, WINDOW + 2), 101]


def test_any_file_name_is_stored_exactly(home, ledger):
    name = os.fsdecode(b"caf\xe9 100%25 '\";\n--.png")
    admit(ledger, name)
    path = str(home.roots["inbox"] / "awg" / name)
    assert show_job(home, ledger.database, path)["input"] == path


def test_the_summary_and_history_count_what_happened(home, ledger):
    admit(ledger, "a", "b", "c", "d")
    first, second, third = (ledger.claim(n, "w") for n in (1, 2, 3))
    record(ledger, first, psnr_input=20, psnr=30, psnr_kind="measured")
    record(ledger, third, psnr_input=20, psnr=99, psnr_kind="measured")
    ledger.finish(first, "done")
    ledger.finish(second, "failed", error="no image")
    summary = summarise(home, ledger.database)
    assert summary["jobs"] == {"queued": 1, "running": 1, "done": 1, "failed": 1, "cancelled": 0}
    assert summary["mean_psnr_gain"] == 10
    assert summary["failures"][0]["error"] == "no image"
    assert "not running" in summary["problems"][0]
    listed = list_jobs(home, ledger.database, states=["done", "running"], noise="awg")
    assert [(job["id"], job["output"] is None) for job in listed] == [(3, True), (1, False)]


def test_a_hasty_commit_leaves_the_next_one_durable(make_home):
    database = Database(make_home())
    levels = []
    for durable in (False, True):
        with database.writing(durable=durable) as connection:
            levels.append(connection.scalar(sa.text("PRAGMA synchronous")))
    assert levels == [1, 2]
