import os
import runpy
from pathlib import Path

import pytest
import torch
from helpers import program
from hypothesis import settings
from sites import Site

from denoised.config.home import Home
from denoised.config.output import Output
from denoised.config.treatment import Treatment
from denoised.db.database import Database
from denoised.db.ledger import Ledger
from denoised.models.denoiser import Denoiser
from denoised.pipeline.batch import collect, denoise_files
from denoised.pipeline.decode import Request

SERVERS = runpy.run_path(str(Path(__file__).parents[1] / "benchmarks" / "servers.py"))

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


@pytest.fixture
def make_site(make_home, denoiser):
    """Each call is the same home after a restart with these settings."""
    made = []

    def make(text=""):
        made.append(Site(make_home(text), denoiser))
        return made[-1]

    yield make
    for each in made:
        each.ledger.database.close()


@pytest.fixture
def site(make_site):
    return make_site()


@pytest.fixture(scope="session")
def process(denoiser):
    """Runs one file through the pipeline into `out` beside it, and returns its record."""

    def run(path, noise="awg", *, reference=None, limit=500, sigma=None, strength=1, **output):
        treatment = Treatment(noise, sigma=sigma, strength=strength)
        request = Request(path, treatment, Output(**output), limit)
        folder = path.parent / "out"
        items = collect([path], folder, reference)
        (report,) = denoise_files(denoiser, items, folder, request, lambda _: None)
        return report.as_json()

    return run


@pytest.fixture
def redis_server():
    program("redis-server")
    with SERVERS["Redis"]() as server:
        yield server


@pytest.fixture(scope="session")
def _postgres():
    program("postgres", SERVERS["POSTGRES_PATH"])
    with SERVERS["Postgres"]() as server:
        yield server


@pytest.fixture
def postgres_url(_postgres):
    return _postgres.new_database()
