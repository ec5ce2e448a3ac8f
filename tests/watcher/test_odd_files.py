"""No single file stops the watcher, and no file is done twice for a change that is none."""

import os
import secrets
import subprocess
import tempfile
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import pytest
import sqlalchemy as sa
from helpers import files_in, put, wait_until
from sites import A, B, change_later

from denoised.config.files import fingerprint
from denoised.db.history import list_jobs
from denoised.watcher.watcher import Watcher
from denoised.worker.upkeep.intervening import Intervention
from denoised.worker.upkeep.reprocess import Scope, Survey

QUICK = "settle_seconds = 0\nrescan_seconds = 0.1\n"
KEEP = QUICK + "[inboxes.old]\npath = 'old'\nnoise = 'awg'\nkeep = true\n"


@pytest.fixture(params=["sqlite", "postgresql"])
def database(request):
    """The line of the settings that chooses it."""
    if request.param == "sqlite":
        return ""
    return f"database_url = '{request.getfixturevalue('postgres_url')}'\n"


def watch_until(site, condition):
    with closing(Watcher(site.home, site.ledger)) as watcher:
        wait_until(lambda: watcher.step() or condition(watcher))
        return watcher.problem


def count_jobs(site):
    return len(list_jobs(site.home, site.ledger.database))


def nested(folder, names):
    """`Path.mkdir` is recursive, and cannot make a thousand levels."""
    for name in names:
        folder = folder / name
        folder.mkdir(parents=True)
    return folder


@pytest.fixture
def memory_folder():
    """On tmpfs, which holds any date. ext4 has none before 1901."""
    if not os.access("/dev/shm", os.W_OK):
        pytest.skip("needs /dev/shm")
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        yield Path(folder)


@pytest.mark.parametrize("year", [1600, 2300])
def test_a_file_of_any_date_is_processed(make_site, database, memory_folder, year):
    inbox = f"[inboxes.far]\npath = '{memory_folder}'\nnoise = 'awg'"
    site = make_site(database + QUICK + "truncated_grace_seconds = 0\n" + inbox)
    seconds = int(datetime(year, 1, 1, tzinfo=UTC).timestamp())
    for name, data in (("a.png", A), ("a.xmp", b"notes")):
        os.utime(put(memory_folder / name, data), (seconds, seconds))
    assert (memory_folder / "a.png").stat().st_mtime == seconds
    watch_until(site, lambda _: count_jobs(site) == 1)
    assert site.work()["state"] == "done"
    site.recheck()
    assert site.files("outbox") == site.files("archive") == ["awg/a.png", "awg/a.xmp"]
    assert files_in(memory_folder) == []


def test_a_path_too_long_to_index_is_reported_until_it_is_shortened(make_site, database):
    site = make_site(database + QUICK)
    inbox = site.path / "inbox/awg"
    long = put(nested(inbox, [secrets.token_hex(125) for _ in range(12)]) / "long.png", A)
    put(nested(inbox, [secrets.token_hex(122) for _ in range(8)]) / "fits.png", B)
    with closing(Watcher(site.home, site.ledger)) as watcher:
        wait_until(lambda: watcher.step() or (count_jobs(site) == 1 and watcher.problem))
        assert "is too long" in watcher.problem
        assert "long.png; shorten" in watcher.problem
        assert site.work()["state"] == "done"
        long.rename(inbox / "long.png")
        wait_until(lambda: watcher.step() or (count_jobs(site) == 2 and not watcher.problem))


def test_reprocessing_reports_a_path_too_long_and_queues_the_rest(make_site, database, tmp_path):
    site = make_site(database)
    put(nested(tmp_path / "own", [secrets.token_hex(125) for _ in range(12)]) / "long.png", A)
    put(tmp_path / "own/a.png", A)
    survey = Survey(site.home, site.ledger, Scope(tmp_path / "own"))
    assert site.ledger.enqueue([stale.redo for batch in survey.batches() for stale in batch]) == 1
    assert "name too long" in str(survey.findings.unreadable)


def test_a_thousand_nested_folders_do_not_stop_the_watcher(make_site):
    site = make_site(QUICK)
    inbox = site.path / "inbox"
    try:
        put(nested(inbox, "d" * 1100) / "deep.png", A)
        put(inbox / "awg/a.png", A)
        problem = watch_until(site, lambda watcher: count_jobs(site) == 1 and watcher.problem)
        assert "deep.png" in problem
    finally:
        subprocess.run(["rm", "-r", inbox / "d"], check=True)  # `rmtree` is recursive too


def test_a_file_that_the_database_rejects_holds_up_no_other(make_site):
    site = make_site(QUICK)
    trigger = """CREATE TRIGGER picky BEFORE INSERT ON jobs WHEN NEW.place LIKE '%odd%'
        BEGIN SELECT RAISE(ABORT, 'not this one'); END"""
    with site.ledger.database.writing() as connection:
        connection.execute(sa.text(trigger))
    for name in ("a", "odd", "z"):
        put(site.path / f"inbox/awg/{name}.png", A)
    problem = watch_until(site, lambda _: count_jobs(site) == 2)
    assert "odd.png" in problem
    assert "not this one" in problem


@pytest.mark.parametrize("change", ["chmod", "link"])
def test_an_inbox_that_keeps_redoes_nothing_for_a_new_mode_or_link(make_site, database, change):
    site = make_site(database + KEEP)
    paths = [site.drop("old/a.png", A), site.drop("old/b.png", b"text")]
    site.work()
    paths.append(site.drop("old/c.png", B))
    Intervention(site.home, site.ledger).cancel(3)
    changes = {
        "chmod": lambda path: path.chmod(0o664),
        "link": lambda path: os.link(path, site.path / secrets.token_hex(8)),
    }
    for path in paths:
        change_later(path, lambda path=path: changes[change](path), fingerprint(path).changed_ns)

    def has_compared(_):
        known = [site.ledger.job(number).fingerprint for number in (1, 2)]
        return known == [fingerprint(path) for path in paths[:2]]

    watch_until(site, has_compared)
    assert count_jobs(site) == 3


def test_an_inbox_that_keeps_notices_other_bytes_of_the_same_size_and_date(make_site):
    site = make_site(KEEP)
    size = max(len(A), len(B))
    path = site.drop("old/a.png", A.ljust(size, b" "))
    site.work()
    before = path.stat()

    def replace():
        path.write_bytes(B.ljust(size, b" "))
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))

    change_later(path, replace, before.st_ctime_ns)
    watch_until(site, lambda _: count_jobs(site) == 2)
    assert site.work()["output"].endswith("a-2.png")
