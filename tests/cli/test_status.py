import errno
import json
import os
import signal
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import replace

import pytest
from helpers import wait_until
from histories import invoke, queue_files, run_files
from rich.cells import cell_len
from sites import A, B

from denoised.cli.status_view import status_lines
from denoised.config.engines import QUEUES
from denoised.config.outcome import State
from denoised.db.presence import Presence
from denoised.db.status import Counts, DoubtfulResult, Gains
from denoised.db.summary import read_status, summarise
from denoised.storage.roots import MARKER

DCTL = [sys.executable, "-m", "denoised.cli"]
JUNK = b"these bytes are no image of any kind"


@pytest.fixture
def start(home, ledger):
    with ExitStack() as stack:

        def part(name, **facts):
            stack.enter_context(Presence(ledger.database, name, **facts))
            wait_until(lambda: name in str(summarise(home, ledger.database)["parts"]))

        yield part


def test_check_fails_until_every_queue_is_served_and_failed_files_do_not_count(
    home, ledger, denoiser, start
):
    def check():
        result = invoke("status", "--check")
        return result.exit_code, result.stdout.strip()

    run_files(home, ledger, denoiser, {"bad.png": JUNK})
    queue_files(home, ledger, {"jpeg/a.jpg": JUNK})
    stopped = "Stopped: 1 job to do; the daemon is not running; start it with `dctl up`"
    assert (check(), invoke("status").exit_code) == ((1, stopped), 0)
    start("watcher@far:1")
    start("scheduler@far:2")
    start("worker@far:3", device="cpu", queues=["awg"])
    assert check() == (1, "Needs attention: 1 job to do; no worker serves the queue jpeg")
    start("worker@far:4", device="cpu", queues=["jpeg"])
    assert check()[0] == 0 and check()[1].startswith("Working: 1 job to do")
    assert "2 workers on cpu" in invoke("status").stdout


@pytest.mark.parametrize("problems", [0, 3, 40])
def test_the_worst_day_fits_one_screen_and_keeps_estimates_apart(home, ledger, denoiser, problems):
    names = (f"{'写真' * 30}/\x1b[2J{'long' * 40}{n}.png" for n in range(4))
    run_files(home, ledger, denoiser, dict.fromkeys(names, JUNK))
    status = read_status(home, ledger.database)
    counts = Counts(dict.fromkeys(State, 1_234_567) | {State.RUNNING: 128}, Gains(1, 11.5, 4.25))
    lines = status_lines(
        replace(
            status,
            total=counts,
            noises=dict.fromkeys(QUEUES, counts),
            waiting=status.failures,
            to_review=1_234_567,
            review=[
                DoubtfulResult(job.id, job.input, ["why " * 30] * 2) for job in status.failures
            ],
            problems=[f"worker {n}: the share is away" for n in range(problems)],
        )
    )
    screen = "\n".join(lines)
    assert len(lines) < 24 and max(map(cell_len, lines)) <= 80 and "\x1b" not in screen
    if problems == 40:
        assert "There is more" in lines[-1]
    else:
        assert "PSNR gain  Estimated gain" in screen and "+11.50 dB        +4.25 dB" in screen
        assert "long3.png: the file is not an image" in screen


def heed_ctrl_c():
    """A shell starts background jobs, such as a test run, with it ignored."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def test_watch_follows_changes_without_torch_and_ends_quietly(home, ledger, tmp_path):
    command = [DCTL[0], "-X", "importtime", *DCTL[1:], "status", "--watch", "--json"]
    with (
        (tmp_path / "imports").open("w") as imports,
        subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=imports, preexec_fn=heed_ctrl_c
        ) as watch,
    ):
        try:
            queued = (json.loads(line)["jobs"]["queued"] for line in watch.stdout)
            assert next(queued) == 0
            queue_files(home, ledger, {"a.png": JUNK})
            wait_until(lambda: next(queued) == 1)
        finally:
            watch.send_signal(signal.SIGINT)
    loaded = {line.split()[-1] for line in (tmp_path / "imports").read_text().splitlines()}
    assert watch.returncode == 0
    assert "sqlalchemy" in loaded and not loaded & {"torch", "numpy", "celery", "jinja2"}


def retry(site, times=5):
    for _ in range(times):
        job = site.work()
    assert job["state"] == "queued" and job["error"]
    return read_status(site.home, site.ledger.database)


def test_check_notices_a_job_that_the_system_keeps_refusing(site, start, monkeypatch):
    def refuse(*_):
        raise PermissionError(errno.EACCES, "Permission denied")

    start("watcher@far:1")
    start("scheduler@far:2")
    start("worker@far:3", device="cpu", queues=["awg"])
    site.drop("inbox/awg/a.png", A)
    with monkeypatch.context() as patch:
        patch.setattr(os, "rename", refuse)  # root, as which tests may run, ignores modes
        assert retry(site, 1).blocked == 0
        assert retry(site, 4).blocked == 1
    result = invoke("status", "--check")
    assert result.exit_code == 1 and "job 1 is blocked: [Errno 13] Permission" in result.stdout
    assert site.work()["state"] == "done"
    assert invoke("status", "--check").exit_code == 0


def test_an_unmounted_archive_blocks_a_job(site):
    site.drop("inbox/awg/a.png", A)
    site.work()
    (site.path / "archive" / MARKER).unlink()
    site.drop("inbox/awg/b.png", B)
    assert "mount the share" in retry(site).problems[-1]


def test_one_hiccup_after_a_long_wait_does_not_block_a_job(site):
    site.drop("inbox/awg/a.png", A)
    site.work()
    site.drop("inbox/inpaint/b.png", B)
    retry(site, 8)
    site.ledger.defer(site.ledger.seize(2, "w"), 0, "the share is busy", blocked=True)
    assert read_status(site.home, site.ledger.database).blocked == 0


@pytest.mark.parametrize(("name", "data"), [("inpaint/a.png", A), ("awg/a.png", A[:-200])], ids=len)
def test_a_job_that_waits_for_its_mask_or_its_end_is_not_blocked(site, name, data):
    site.drop(f"inbox/{name}", data)
    assert retry(site, 8).blocked == 0


def test_a_file_that_keeps_changing_is_not_blocked(site):
    path = site.drop("inbox/awg/a.png", A)
    for size in range(100, 108):
        path.write_bytes(A[:size])
        assert retry(site, 1).blocked == 0
