"""`dctl up` as users run it: real processes, and a real broker between them."""

import json
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import pytest
from helpers import encoded, files_in, picture, put, spoil, wait_until

from denoised.config.home import Home
from denoised.db.database import Database
from denoised.db.history import list_jobs, show_job
from denoised.db.summary import summarise

DCTL = [sys.executable, "-m", "denoised.cli"]
SMALL = encoded(spoil(picture()))


def dctl(*arguments):
    return subprocess.run([*DCTL, *arguments], capture_output=True, text=True, timeout=90)


class Daemon:
    def __init__(self, home):
        self.home = home
        self.database = Database(home)
        self.start()

    def start(self):
        self.process = psutil.Popen([*DCTL, "up"])

    def wait_for(self, state, count):
        wait_until(lambda: summarise(self.home, self.database)["jobs"][state] >= count)

    def child(self, word):
        family = self.process.children(recursive=True)
        (found,) = (each for each in family if f" {word}" in " ".join(each.cmdline()))
        return found

    def end(self, number):
        """Returns the exit status, once every process that it started has gone."""
        family = self.process.children(recursive=True)
        self.process.send_signal(number)
        status = self.process.wait(60)
        wait_until(lambda: not any(map(is_alive, family)))
        return status


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


@pytest.fixture
def up(home):
    started = []

    def start():
        started.append(Daemon(Home(home.path)))
        return started[-1]

    yield start
    for daemon in started:
        if daemon.process.poll() is None:
            daemon.end(signal.SIGKILL)


def test_the_demo_runs_from_drop_to_status(home, up):
    daemon = up()
    dropped = json.loads(dctl("demo", "--json").stdout)
    put(home.roots["inbox"] / "awg/notes.png", b"not an image")
    daemon.wait_for("done", len(dropped))
    daemon.wait_for("failed", 1)

    status = json.loads(dctl("status", "--json").stdout)
    assert [part["kind"] for part in status["parts"]] == ["scheduler", "watcher", "worker"]
    assert status["problems"] == []
    assert all(counts["mean_psnr_gain"] > 0.5 for counts in status["noises"].values())
    screen = dctl("status").stdout
    assert f"{status['mean_psnr_gain']:+.2f} dB" in screen
    assert "notes.png: the file is not an image" in screen
    done = json.loads(dctl("jobs", "--state", "done", "--json").stdout)
    assert {job["input"] for job in done} == {record["input"] for record in dropped}
    assert all(Path(job["output"]).is_file() and job["noise"] != "auto" for job in done)
    assert done[0]["output_sha256"] in dctl("show", done[0]["output"]).stdout
    assert files_in(home.roots["inbox"]) == []

    second = dctl("up")
    assert (second.returncode, "already running" in second.stderr) == (2, True)
    assert daemon.end(signal.SIGINT) == 0
    assert summarise(home, daemon.database)["parts"] == []


def test_the_same_code_runs_on_redis_and_postgresql_and_outlives_the_broker(
    home, up, redis_server, postgres_url, monkeypatch
):
    monkeypatch.setenv("DENOISED_BROKER_URL", redis_server.url)
    monkeypatch.setenv("DENOISED_DATABASE_URL", postgres_url)
    daemon = up()
    put(home.roots["inbox"] / "awg/a.png", SMALL)
    daemon.wait_for("done", 1)
    assert redis_server.client.info("commandstats")["cmdstat_lpush"]["calls"] >= 1
    assert not (home.state / "broker").exists()

    redis_server.kill()
    put(home.roots["inbox"] / "stripe/b.png", SMALL)
    wait_until(
        lambda: "broker is not available" in str(summarise(home, daemon.database)["problems"])
    )
    redis_server.start()
    daemon.wait_for("done", 2)
    assert files_in(home.roots["outbox"]) == ["awg/a.png", "stripe/b.png"]
    assert daemon.end(signal.SIGTERM) == 0


def test_work_survives_the_death_of_a_part_a_child_and_the_whole_daemon(home, up):
    daemon = up()
    large = encoded(spoil(np.tile(picture(), (10, 10))), compress_level=0)
    put(home.roots["inbox"] / "awg/a.png", SMALL)
    daemon.wait_for("done", 1)

    child = daemon.child("spawn_main")
    daemon.child("watcher").kill()
    put(home.roots["inbox"] / "awg/b.png", large)
    daemon.wait_for("running", 1)
    child.kill()
    wait_until(lambda: len(show_job(home, daemon.database, "2")["attempts"]) == 2)
    daemon.end(signal.SIGKILL)
    daemon.start()
    daemon.wait_for("done", 2)

    outcomes = [attempt["outcome"] for attempt in show_job(home, daemon.database, "2")["attempts"]]
    assert [outcome.partition(":")[0] for outcome in outcomes] == ["crashed", "interrupted", "done"]
    assert len(list_jobs(home, daemon.database)) == 2
    assert files_in(home.roots["outbox"]) == ["awg/a.png", "awg/b.png"]
    assert (home.roots["archive"] / "awg/b.png").read_bytes() == large


def test_a_worker_that_loses_its_database_while_starting_still_stops(home, tmp_path, monkeypatch):
    (folder := tmp_path / "database").mkdir()
    monkeypatch.setenv("DENOISED_DATABASE_URL", f"sqlite:///{folder}/history.db")
    worker = psutil.Popen([*DCTL, "worker"])
    try:
        wait_until(lambda: any("spawn_main" in str(c.cmdline()) for c in worker.children()))
        folder.rename(tmp_path / "away")
        worker.terminate()
        assert worker.wait(60) == 0
    finally:
        if worker.poll() is None:
            worker.kill()


@pytest.mark.usefixtures("redis_server", "postgres_url")  # to skip where they are absent
def test_a_short_fault_run_loses_and_doubles_nothing():
    """One kill each of Redis, PostgreSQL and every part. The tests above kill `dctl up`."""
    script = Path(__file__).parents[2] / "benchmarks" / "faults.py"
    options = ["--setup", "cluster", "--files", "48", "--kills", "6"]
    run = subprocess.run([sys.executable, script, *options], capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
