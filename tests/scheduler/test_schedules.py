import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from helpers import put
from sites import A

from denoised.config.errors import UsageError
from denoised.db.summary import summarise
from denoised.db.tables import schedules
from denoised.db.timetable import Timetable
from denoised.scheduler.cron import next_tick, parse_cron
from denoised.scheduler.preflight import check_settings
from denoised.scheduler.runs import Runs

YEARLY = "[schedules.n]\ncron = '30 2 1 7 *'\ntimezone = 'Asia/Tokyo'\n"


@pytest.fixture(params=["sqlite", "postgresql"])
def scheduled(request, make_site):
    """Three originals that were never processed, and a scheduler that has seen the schedule."""
    url = request.param == "postgresql" and request.getfixturevalue("postgres_url")

    def make(more=""):
        site = make_site(f"database_url = '{url}'\n" * bool(url) + YEARLY + more)
        for name in "abc":
            put(site.path / f"archive/awg/{name}.png", A)
        start(site)
        return site

    return make


def start(site):
    Runs(site.home, site.ledger, threading.Event()).step()


def change(site, **values):
    with site.ledger.database.writing() as connection:
        connection.execute(schedules.update().values(values))


def switch_off_for_years(site):
    change(site, ticked_at=time.time() - 1e8)


def status(site):
    return summarise(site.home, site.ledger.database)


def test_runs_missed_while_off_become_one_however_many_schedulers_start(scheduled):
    site = scheduled("max_files = 1")
    assert status(site)["reprocessing"] == 0
    coming = datetime.fromisoformat(status(site)["next_run"]["at"])
    assert f"{coming:%m-%d %H:%M%z}" == "06-30 17:30+0000"
    switch_off_for_years(site)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(start, [site] * 3))
    assert status(site)["reprocessing"] == 1
    site.work()
    start(site)
    assert status(site)["reprocessing"] == 0


def test_a_run_still_going_is_not_doubled_and_the_next_goes_on_from_it(scheduled):
    site = scheduled("max_files = 2")
    for _ in range(2):
        switch_off_for_years(site)
        start(site)
        assert status(site)["reprocessing"] == 2
    site.work()
    switch_off_for_years(site)
    start(site)
    site.work()
    assert site.files("outbox") == ["awg/a.png", "awg/b.png", "awg/c.png"]


def test_a_run_out_of_time_withdraws_what_it_has_not_started(scheduled):
    site = scheduled("max_hours = 1")
    switch_off_for_years(site)
    start(site)
    timetable = Timetable(site.ledger.database)
    assert timetable.enforce_deadlines() == 0
    change(site, deadline=time.time() - 1)
    assert (timetable.enforce_deadlines(), status(site)["reprocessing"]) == (3, 0)


def test_a_run_whose_folder_is_away_says_so_and_resumes(scheduled):
    site = scheduled("folder = 'share'")
    switch_off_for_years(site)
    start(site)
    assert "mount the share" in status(site)["schedules"][0]["problem"]
    put(site.path / "share/a.png", A)
    change(site, scan_lease=0)
    start(site)
    assert (status(site)["reprocessing"], status(site)["schedules"][0]["problem"]) == (1, None)


@pytest.mark.parametrize("day", ["2027-03-27", "2027-10-30"])
def test_a_change_of_the_clocks_neither_skips_nor_doubles_a_run(make_home, day):
    home = make_home("[schedules.n]\ncron = '30 2 * * *'\ntimezone = 'Europe/Berlin'")
    cron, zone = parse_cron("n", home.settings.schedules["n"]), ZoneInfo("Europe/Berlin")
    last, runs = int(datetime.fromisoformat(f"{day}T12:00").replace(tzinfo=zone).timestamp()), 0
    for moment in range(last, last + 86400, 900):
        cron.nowfun = lambda moment=moment: datetime.fromtimestamp(moment, zone)
        if moment >= next_tick(cron, last):
            last, runs = moment, runs + 1
    assert runs == 1


@pytest.mark.parametrize(
    ("weekdays", "expected"),
    [
        ("7", {0}),
        ("6,7", {6, 0}),
        ("5-7", {5, 6, 0}),
        ("0-7", set(range(7))),
        ("1-7/2", {1, 3, 5, 0}),
        ("*/7", {0}),
        ("fri-mon", {5, 6, 0, 1}),
        ("5-1/2", {5, 0}),
        ("Monday", {1}),
    ],
)
def test_sunday_is_0_or_7_and_ranges_wrap_around(make_home, weekdays, expected):
    home = make_home(f"[schedules.n]\ncron = '0 2 * * {weekdays}'")
    assert parse_cron("n", home.settings.schedules["n"]).day_of_week == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[schedules.n]\ncron = 'nightly'", "schedules.n.cron: give minute, hour"),
        ("[schedules.n]\ncron = '0 25 * * *'", "schedules.n.cron: .*25"),
        ("[schedules.n]\ncron = '0 2 * * 8'", "schedules.n.cron: .*8"),
        ("[schedules.n]\ncron = '0 2 30 2 *'", "never occurs"),
        ("[schedules.n]\ncron = '0 2 1 * mon'", "not both"),
        (YEARLY.replace("Tokyo", "Edo"), "unknown time zone"),
        (YEARLY + "folder = 'outbox'", "schedules.n: .* overlaps outbox"),
        (YEARLY + "max_file = 3", "did you mean max_files"),
        ("after_job = ['./absent']", "after_job: .* not a program"),
        ("[inboxes.a]\npath = 'a'\nmodel = 'absent'", "model: there is no file"),
    ],
)
def test_what_could_never_run_is_refused_at_the_start(make_home, text, message):
    with pytest.raises(UsageError, match=message):
        check_settings(make_home(text))
