"""Real jobs in a home's database, for the tests of the commands that show them."""

from pathlib import PurePosixPath

from click.testing import CliRunner
from helpers import put

from denoised.cli.main import dctl
from denoised.config.engines import QUEUES
from denoised.config.files import fingerprint
from denoised.db.history import list_jobs
from denoised.db.records import Arrival
from denoised.worker.jobs.runner import Runner


def invoke(*arguments):
    return CliRunner().invoke(dctl, list(map(str, arguments)), catch_exceptions=False)


def queue_files(home, ledger, files):
    """`files` has the bytes of each name below the inbox."""
    for name, data in files.items():
        place = PurePosixPath("inbox", name)
        found = fingerprint(put(home.locate(place), data))
        ledger.admit([Arrival(place, home.route(place).noise, found)], lambda _: True)


def run_files(home, ledger, denoiser, files):
    queue_files(home, ledger, files)
    runner = Runner(home, ledger, denoiser, "worker@test:1", QUEUES)
    for job in reversed(list_jobs(home, ledger.database, states=("queued",))):
        runner.run(job["id"])
