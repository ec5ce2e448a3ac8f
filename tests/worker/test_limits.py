import subprocess
import sys

import pytest

START = "from denoised.worker.jobs.limits import Deadline\n"
HANG = "sum(range(10**18))"  # holds the interpreter's lock, as a hang in a C library may


def run(program):
    command = [sys.executable, "-c", START + program]
    return subprocess.run(command, capture_output=True, text=True, timeout=90)


@pytest.mark.parametrize(
    "program",
    [
        f"with Deadline(0.05):\n  pass\n  {HANG}",
        f"with Deadline(600) as job:\n  job.restart(0.05)\n  {HANG}",
        f"with Deadline(1):\n  with Deadline(600): pass\n  {HANG}",
        f"with Deadline(1):\n  with Deadline(600):\n    {HANG}",
    ],
    ids=["alone", "restarted", "after another job", "beside another job"],
)
def test_a_hang_ends_the_process_and_shows_where(program):
    ended = run(program)
    assert ended.returncode == 1
    assert "line 4" in ended.stderr


def test_a_job_that_has_ended_takes_its_deadline_along():
    ended = run("import time\nwith Deadline(600):\n  with Deadline(1): pass\n  time.sleep(1.2)")
    assert ended.returncode == 0
