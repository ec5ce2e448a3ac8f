import json
import signal
import subprocess
import sys
from contextlib import ExitStack

import pytest
from helpers import wait_until
from histories import invoke, queue_files, run_files
from rich.cells import cell_len

from denoised.cli.status_view import status_lines
from denoised.config.engines import QUEUES
from denoised.db.presence import Presence
from denoised.db.summary import summarise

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
    summary = summarise(home, ledger.database)
    gains = {"mean_psnr_gain": 11.5, "mean_estimated_gain": 4.25}
    row = dict.fromkeys(summary["jobs"], 1_234_567) | {"running": 128} | gains
    summary |= gains | {
        "jobs": row,
        "noises": dict.fromkeys(QUEUES, row),
        "waiting": summary["failures"],
        "problems": [f"worker {n}: the share is away" for n in range(problems)],
    }
    lines = status_lines(summary)
    screen = "\n".join(lines)
    assert len(lines) < 24 and max(map(cell_len, lines)) <= 80 and "\x1b" not in screen
    if problems == 40:
        assert "There is more" in lines[-1]
    else:
        assert "PSNR gain  Estimated gain" in screen and "+11.50 dB        +4.25 dB" in screen
        assert "long3.png: the file is not an image" in screen


def test_watch_follows_changes_without_torch_and_ends_quietly(home, ledger, tmp_path):
    command = [DCTL[0], "-X", "importtime", *DCTL[1:], "status", "--watch", "--json"]
    with (
        (tmp_path / "imports").open("w") as imports,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=imports) as watch,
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
