import errno
import os
import shutil
from contextlib import closing

import pytest
from helpers import put, wait_until
from sites import throw
from watchdog.observers import Observer

from denoised.db.history import list_jobs
from denoised.storage.local import LocalStore
from denoised.watcher.settling import Settler
from denoised.watcher.watcher import Watcher


@pytest.fixture
def watch(home, ledger):
    """Steps a watcher until there are `count` jobs, and returns their paths below the inbox."""

    def until(count):
        def enough():
            watcher.step()
            jobs = list_jobs(home, ledger.database)
            return len(jobs) >= count and jobs

        return sorted(
            os.path.relpath(job["input"], home.roots["inbox"]) for job in wait_until(enough, 20)
        )

    with closing(Watcher(home, ledger)) as watcher:
        yield until


def test_a_file_settles_only_once_it_stops_changing(tmp_path):
    settler = Settler(LocalStore(), 2)
    path = put(tmp_path / "a", b"1")
    settler.notice(path, 0)
    assert settler.take(1.9, 9) == []
    path.write_bytes(b"12")  # with no event
    assert settler.take(2, 9) == []
    settler.notice(path, 3)  # an event with no change
    assert [taken for taken, _ in settler.take(4, 9)] == [path]
    assert len(settler) == 0


def test_files_from_before_the_start_and_after_it_become_one_job_each(home, watch):
    inbox = home.roots["inbox"]
    put(inbox / "awg/old.png", b"1")
    assert watch(1) == ["awg/old.png"]
    for size in range(20):
        put(inbox / "jpeg/deep/er/new.jpg", bytes(size))
    assert watch(2) == ["awg/old.png", "jpeg/deep/er/new.jpg"]


def test_clutter_links_and_pipes_are_left_alone_and_a_rename_is_followed(home, watch, tmp_path):
    inbox = home.roots["inbox"]
    put(tmp_path / "private/secret.png", b"1")
    put(inbox / "first.png", b"1")
    watch(1)
    for name in ("._a.png", "Thumbs.db", "@eaDir/a.png", "b.png.part", "b.xmp"):
        put(inbox / name, b"1")
    (inbox / "link.png").symlink_to(tmp_path / "private/secret.png")
    (inbox / "linked").symlink_to(tmp_path / "private")
    os.mkfifo(inbox / "pipe.png")
    (inbox / "b.png.part").rename(inbox / "b.png")
    watch(2)
    put(inbox / "last.png", b"1")
    assert watch(3) == ["b.png", "first.png", "last.png"]


def test_a_folder_moved_in_and_an_inbox_made_again_are_seen(home, watch, tmp_path):
    inbox = home.roots["inbox"]
    put(inbox / "a.png", b"1")
    watch(1)
    put(tmp_path / "trip/day/b.png", b"1")
    (tmp_path / "trip").rename(inbox / "awg/trip")
    watch(2)
    shutil.rmtree(inbox)
    put(inbox / "c.png", b"1")
    assert watch(3) == ["a.png", "awg/trip/day/b.png", "c.png"]


class TestPolling:
    @pytest.fixture
    def home(self, make_home):
        return make_home("poll = true\nsettle_seconds = 0.1\nrescan_seconds = 0.1")

    def test_a_share_with_no_events_is_polled(self, home, watch):
        for count, name in enumerate("ab", 1):
            put(home.roots["inbox"] / name, b"1")
            assert watch(count)[-1] == name


def test_at_the_limit_of_watches_it_says_so_once_and_polls(home, watch, monkeypatch, caplog):
    refuse = throw(OSError(errno.ENOSPC, "inotify watch limit reached"))
    monkeypatch.setattr(Observer, "start", lambda _: refuse())
    for count, name in enumerate("ab", 1):
        put(home.roots["inbox"] / name, b"1")
        assert watch(count)[-1] == name
    assert caplog.text.count("polled instead") == 1
