import os
import shutil
import subprocess
import tempfile
import uuid
from pathlib import Path

import psycopg
import pytest
import redis
import torch
from helpers import program, wait_until
from hypothesis import settings

from denoised.config.home import Home
from denoised.config.output import Output
from denoised.config.treatment import Treatment
from denoised.db.database import Database
from denoised.db.ledger import Ledger
from denoised.models.denoiser import Denoiser
from denoised.worker.batch import collect, denoise_files
from denoised.worker.pipeline import Request

settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")
torch.set_num_threads(1)


@pytest.fixture(autouse=True)
def _own_environment(monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.startswith("DENOISED_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("DENOISED_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("DENOISED_THREADS", "1")


@pytest.fixture
def make_home(tmp_path):
    def make(settings=""):
        (tmp_path / "home").mkdir(exist_ok=True)
        (tmp_path / "home" / "denoised.toml").write_text(settings)
        return Home(tmp_path / "home")

    return make


@pytest.fixture
def home(make_home):
    return make_home("settle_seconds = 0.1")


@pytest.fixture
def ledger(home):
    database = Database(home)
    yield Ledger(database)
    database.close()


@pytest.fixture(scope="session")
def denoiser():
    return Denoiser("cpu")


@pytest.fixture(scope="session")
def process(denoiser):
    """Runs one file through the pipeline into `out` beside it, and returns its record."""

    def run(path, noise="awg", *, reference=None, limit=500, sigma=None, strength=1, **output):
        treatment = Treatment(noise, sigma=sigma, strength=strength)
        request = Request(path, treatment, Output(**output), limit)
        folder = path.parent / "out"
        items = collect([path], folder, reference)
        (record,) = denoise_files(denoiser, items, folder, request, lambda _: None)
        return record

    return run


class RedisServer:
    """Listens on a private socket only, and keeps nothing over a restart."""

    def __init__(self, folder):
        self._socket = folder / "redis.sock"
        self.url = f"redis+socket://{self._socket}"
        self.client = redis.Redis(unix_socket_path=str(self._socket))

    def start(self):
        options = ["--port", "0", "--unixsocket", self._socket, "--save", ""]
        self._socket.unlink(missing_ok=True)
        self._process = subprocess.Popen(
            [program("redis-server"), *options], stdout=subprocess.DEVNULL
        )
        wait_until(self._socket.exists)

    def kill(self):
        self._process.kill()
        self._process.wait()


@pytest.fixture
def redis_server():
    with tempfile.TemporaryDirectory() as folder:  # a socket's path must be short
        server = RedisServer(Path(folder))
        server.start()
        yield server
        server.kill()


@pytest.fixture(scope="session")
def _postgres_socket():
    control = program(
        "pg_ctl", os.pathsep.join(map(str, Path("/usr/lib/postgresql").glob("*/bin")))
    )
    user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
    with tempfile.TemporaryDirectory() as folder:

        def run(*arguments):
            command = [control, "--silent", "-D", f"{folder}/data", *arguments]
            subprocess.run(command, check=True, user=user, cwd=folder, stdout=subprocess.DEVNULL)

        if user:
            shutil.chown(folder, user)
        run("init", "-o", "--no-sync --auth=trust --username=test --encoding=UTF8")
        run("start", "-l", f"{folder}/log", "-o", f"-k {folder} -h '' -F")
        yield folder
        run("stop", "-m", "immediate")


@pytest.fixture
def postgres_url(_postgres_socket):
    name = f"test_{uuid.uuid4().hex}"
    with psycopg.connect(
        host=_postgres_socket, user="test", dbname="postgres", autocommit=True
    ) as admin:
        admin.execute(f"CREATE DATABASE {name}")
    return f"postgresql://test@/{name}?host={_postgres_socket}"
