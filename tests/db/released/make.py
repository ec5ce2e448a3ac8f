"""Makes the home folders and databases that `test_upgrade.py` opens.

Run it once for a release, with that release and not this checkout importable as `denoised`:

    mkdir /tmp/old && git worktree add /tmp/old/denoised feecf34
    PYTHONPATH=/tmp/old python tests/db/released/make.py

Each archive is a home folder, with what `dctl show` said of each job in `records.json`. That for
PostgreSQL holds its database as `database.sql`. Every job uses a tiny model in the home folder, so
that no result depends on the shipped weights.
"""

import io
import json
import os
import runpy
import shutil
import subprocess
import tarfile
import tempfile
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import numpy as np
from PIL import Image

from denoised.config.files import fingerprint
from denoised.config.home import Home
from denoised.db.database import Database
from denoised.db.history import show_job
from denoised.db.ledger import Ledger
from denoised.db.records import Arrival
from denoised.models.denoiser import Denoiser
from denoised.worker.filing import Filer
from denoised.worker.reprocess import Scope, Survey
from denoised.worker.runner import Runner

HERE = Path(__file__).parent
REPOSITORY = HERE.parents[2]
MODEL = "models/pyramid-awg-grey.safetensors"
DATE = 1_700_000_000  # whole seconds, which an archive keeps exactly
WORKER = "worker@example:1"
INBOX = f"""
[inboxes.lab]
path = "lab"
output = "clean"
keep = true
model = "{MODEL}"
strength = 0.5
format = "jpeg"
quality = 80
strip_metadata = true
"""


class PowerCut(BaseException):
    pass


def picture(seed):
    noisy = np.linspace(60, 190, 24) + np.random.default_rng(seed).normal(0, 20, (24, 24))
    file = io.BytesIO()
    Image.fromarray(noisy.clip(0, 255).astype(np.uint8)).save(file, "PNG")
    return file.getvalue()


class Daemon:
    def __init__(self, path, settings):
        (path / "denoised.toml").write_text(settings + INBOX)
        self.home = Home(path)
        self.ledger = Ledger(Database(self.home))

    def drop(self, name, data):
        path = self.home.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
        os.utime(path, (DATE, DATE))
        (place,) = self.home.places(path)
        route = self.home.route(place)
        arrival = Arrival(place, route.noise, fingerprint(path), route.queue)
        self.ledger.admit([arrival], lambda _: True)

    def work(self):
        runner = Runner(
            self.home, self.ledger, Denoiser("cpu", self.home.models), WORKER, ["awg", "auto"]
        )
        for job_id, _, _ in sorted(self.ledger.heads()):
            runner.run(job_id)


def play(path):
    (path / "models").mkdir()
    shutil.copyfile(REPOSITORY / "tests/models/format1/pyramid.safetensors", path / MODEL)
    daemon = Daemon(path, "strength = 0.8\n")
    daemon.drop("inbox/awg/redone.png", picture(1))  # 1: superseded by 2
    daemon.work()
    daemon.ledger.database.close()
    daemon = Daemon(path, "")
    for batch in Survey(daemon.home, daemon.ledger, Scope(path / "archive")).batches():
        daemon.ledger.enqueue([stale.redo for stale in batch])
    daemon.work()
    (path / "inbox/awg/twice.xmp").write_bytes(b"notes")
    for _ in range(2):
        daemon.drop("inbox/awg/twice.png", picture(2))  # 3, and its duplicate 4
        daemon.work()
    daemon.drop("inbox/awg/text.png", b"no image")  # 5: failed
    daemon.drop("lab/kept.png", picture(3))  # 6: no setting at its default
    daemon.work()
    daemon.drop("inbox/awg/cut.png", picture(4))  # 7: running, with its result recorded
    with patch.object(Filer, "publish", side_effect=PowerCut), suppress(PowerCut):
        daemon.work()
    daemon.drop("inbox/awg/queued.png", picture(5))  # 8
    records = [show_job(daemon.home, daemon.ledger.database, str(n)) for n in range(1, 9)]
    (path / "records.json").write_text(json.dumps(records).replace(str(daemon.home.path), "HOME"))
    daemon.ledger.database.close()


def pack(path, name):
    def anonymous(member):
        return member.replace(uid=0, gid=0, uname="", gname="", mtime=DATE, deep=False)

    with tarfile.open(HERE / f"{name}.tar.xz", "w:xz") as archive:
        archive.add(path, "home", filter=anonymous)


def dump(url, programs):
    command = [shutil.which("pg_dump", path=programs), "--inserts", "--no-owner", url]
    lines = subprocess.check_output(command, text=True).splitlines()
    # Comments name the server's build, and settings and psql's own commands vary with its version.
    skipped = ("--", "\\", "SET ", "SELECT pg_catalog.set_config")
    return "\n".join(line for line in lines if line and not line.startswith(skipped))


def main():
    servers = runpy.run_path(str(REPOSITORY / "benchmarks/servers.py"))
    with tempfile.TemporaryDirectory() as folder:
        play(Path(folder))
        pack(Path(folder), "sqlite")
    with tempfile.TemporaryDirectory() as folder, servers["Postgres"]() as server:
        url = server.new_database()
        os.environ["DENOISED_DATABASE_URL"] = url
        play(Path(folder))
        Path(folder, "database.sql").write_text(dump(url, servers["POSTGRES_PATH"]))
        pack(Path(folder), "postgresql")


if __name__ == "__main__":
    main()
