"""Kills parts and servers at random while files arrive, then accounts for every file.

python benchmarks/faults.py [--setup embedded|cluster] [--files 2000] [--kills 100] [--seed 0]

The seed fixes the files, the victims and the delays. Exits 1 unless nothing is amiss.
"""

import argparse
import io
import random
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from enum import StrEnum
from functools import partial
from pathlib import Path

import numpy as np
import psutil
import sqlalchemy as sa
from common import as_file, gaussian, print_heading, print_row
from PIL import Image
from servers import Postgres, Redis, kill_family

from denoised.config.errors import UnavailableError
from denoised.config.home import Home
from denoised.db.catalogue import Catalogue
from denoised.db.database import Database
from denoised.db.history import list_jobs
from denoised.db.summary import summarise
from denoised.db.tables import attempts
from denoised.worker.upkeep.verifying import Status, Verifier

_SIZE = 48  # small, so that most of a job's time is spent where a kill can do harm
_PATIENCE_SECONDS = 120  # with no job ending, the run has stalled
_STALL_BYTES = 500  # about a quarter of an image
_SHOWN_FAULTS = 50
_NOISES = ("awg", "poisson", "stripe")


class Fault(StrEnum):
    LOST = "lost"
    DOUBLED = "doubled"
    PARTIAL = "partial"


class Sample:
    """One file in twenty is no image. Of the rest, some have a sidecar or a reference."""

    def __init__(self, index: int, seed: int) -> None:
        rng = np.random.default_rng([seed, index])
        clean = np.kron(rng.integers(40, 215, (4, 4)), np.ones((_SIZE // 4,) * 2)).astype(np.uint8)
        self.name = f"{_NOISES[index % len(_NOISES)]}/{index % 7}/{index:05}.png"
        self.is_good = index % 20 != 7
        self.data = b"note %d" % index
        if self.is_good:
            self.data = _png(as_file(gaussian(20))(clean, rng))
        self.sidecar = None
        if index % 5 == 2:
            self.sidecar = self.name.replace(".png", ".xmp")
        self.reference = None
        if index % 10 == 3:
            self.reference = _png(clean)
        self.stalls = index % 25 == 1

    def drop(self, home: Path) -> None:
        """A copy that stalls stops early, until `complete`."""
        if self.reference:
            _put(home / "references" / self.name, self.reference)
        if self.sidecar:
            _put(home / "inbox" / self.sidecar, self.name.encode())
        data = self.data
        if self.stalls:
            data = data[:_STALL_BYTES]
        _put(home / "inbox" / self.name, data)

    def complete(self, home: Path) -> None:
        if self.stalls:
            with (home / "inbox" / self.name).open("ab") as file:
                file.write(self.data[_STALL_BYTES:])

    def expected(self) -> dict[str, bytes | None]:
        """Every file that must come of it, with its bytes where those are known."""
        files: dict[str, bytes | None] = {}
        if self.is_good:
            kept = "archive"
            files[f"outbox/{self.name}"] = None
        else:
            kept = "failed"
            files[f"failed/{self.name}.txt"] = None
        files[f"{kept}/{self.name}"] = self.data
        if self.sidecar:
            files[f"{kept}/{self.sidecar}"] = self.name.encode()
        if self.sidecar and self.is_good:
            files[f"outbox/{self.sidecar}"] = self.name.encode()
        if self.reference:
            files[f"{kept}/references/{self.name}"] = self.reference
        return files


class Daemon:
    """Runs `dctl` commands and starts them again, as systemd or Docker would."""

    def __init__(self, home: Path, commands: list[str], rng: random.Random) -> None:
        self._home = home
        self._commands = commands
        self._rng = rng
        self._processes = [self._start(command) for command in commands]

    def revive(self) -> None:
        for index, process in enumerate(self._processes):
            if process.poll() is not None:
                self._processes[index] = self._start(self._commands[index])

    def kill(self, word: str) -> bool:
        """One of our processes with this word in its command. False if none is running now."""
        found = []
        for process in self._processes:
            with suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                found += [each for each in family if f" {word}" in " ".join(each.cmdline()[1:])]
        with suppress(psutil.NoSuchProcess, IndexError):
            found[int(self._rng.random() * len(found))].kill()
            return True
        return False

    def close(self) -> None:
        for process in self._processes:
            kill_family(process)
            process.wait()

    def _start(self, command: str) -> psutil.Popen:
        dctl = [sys.executable, "-m", "denoised.cli", "--home", str(self._home), command]
        with (self._home / "faults.log").open("ab") as log:
            return psutil.Popen(dctl, stdout=log, stderr=log, start_new_session=True)


class Run:
    def __init__(self, stack: ExitStack, path: Path, setup: str, seed: int) -> None:
        self._rng = random.Random(seed)
        self.kills = Counter[str]()
        settings = "settle_seconds = 0.2\nthreads = 1\n"
        commands = ["up"]
        words = {"watcher": "watcher", "scheduler": "scheduler", "worker": "worker"}
        words["worker's child"] = "spawn_main"
        self._victims: dict[str, Callable[[], bool]] = {}
        if setup == "cluster":
            redis = stack.enter_context(Redis())
            postgres = stack.enter_context(Postgres())
            settings += f"broker_url = '{redis.url}'\ndatabase_url = '{postgres.new_database()}'\n"
            commands = ["watcher", "scheduler", "worker", "worker"]
            self._victims["Redis"] = partial(self._bounce, redis)
            self._victims["PostgreSQL"] = partial(self._bounce, postgres)
        else:
            words["dctl up"] = "up"
        _put(path / "denoised.toml", settings.encode())
        self.home = Home(path)
        self.database = Database(self.home)
        self._daemon = Daemon(self.home.path, commands, random.Random(seed))
        stack.callback(self._daemon.close)
        self._victims |= {name: partial(self._daemon.kill, word) for name, word in words.items()}

    def play(self, samples: list[Sample], kills: int) -> None:
        """Each kill comes just after a job has ended, with more under way."""
        deck = [list(self._victims)[index % len(self._victims)] for index in range(kills)]
        self._rng.shuffle(deck)
        dropped = 0
        for turn, victim in enumerate(deck):
            batch = samples[turn * len(samples) // kills : (turn + 1) * len(samples) // kills]
            goal = max(self._ended() + 1, dropped + self._rng.randint(0, len(batch) // 2))
            dropped += len(batch)
            for sample in batch:
                sample.drop(self.home.path)
            self._await_ended(goal)
            time.sleep(self._rng.uniform(0, 0.1))
            self._await(self._victims[victim])
            self.kills[victim] += 1
            for sample in batch:
                sample.complete(self.home.path)
            print(f"kill {turn + 1} of {kills}: {victim}", file=sys.stderr)
        self._await_ended(len(samples))

    def _await_ended(self, goal: int) -> None:
        while (ended := self._ended()) < goal:
            self._await(lambda ended=ended: self._ended() > ended)

    def _bounce(self, server: Redis | Postgres) -> bool:
        server.kill()
        time.sleep(self._rng.uniform(0, 2))
        server.start()
        return True

    def _ended(self) -> int:
        while True:
            with suppress(UnavailableError):
                counts = summarise(self.home, self.database)["jobs"]
                return counts["done"] + counts["failed"]

    def _await(self, condition: Callable[[], bool]) -> None:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not condition():
            if time.monotonic() > deadline:
                raise TimeoutError(f"stalled: {summarise(self.home, self.database)}")
            self._daemon.revive()
            time.sleep(0.1)


def audit(home: Home, database: Database, samples: list[Sample]) -> Iterator[tuple[Fault, str]]:
    """Each fault, with the file or job that it is about."""
    expected = {name: data for sample in samples for name, data in sample.expected().items()}
    found = {
        str(path.relative_to(home.path))
        for folder in home.roots.values()
        for path in folder.rglob("*")
        if path.is_file() and path.name != ".denoised-root"
    }
    yield from ((Fault.LOST, name) for name in expected.keys() - found)
    for name in found - expected.keys():
        if "/." in name:  # hidden, and so a temporary file
            yield Fault.PARTIAL, name
        else:
            yield Fault.DOUBLED, name
    for name in found & expected.keys():
        if not _is_whole(home.path / name, expected[name]):
            yield Fault.PARTIAL, name
    jobs = Counter((job["input"], job["state"]) for job in list_jobs(home, database))
    wanted = Counter(
        (str(home.roots["inbox"] / s.name), "done" if s.is_good else "failed") for s in samples
    )
    yield from ((Fault.LOST, f"job {job}") for job in wanted - jobs)
    yield from ((Fault.DOUBLED, f"job {job}") for job in jobs - wanted)
    for checks in Verifier(home, Catalogue(database)).checks():
        yield from (
            (Fault.PARTIAL, str(check)) for check in checks if check.status != Status.INTACT
        )


def _is_whole(path: Path, data: bytes | None) -> bool:
    if data is not None:
        return path.read_bytes() == data
    if path.suffix == ".txt":
        return "\nRemedy: " in path.read_text()
    with suppress(OSError), Image.open(path) as image:
        return np.asarray(image).shape == (_SIZE, _SIZE)
    return False


def _png(pixels: np.ndarray) -> bytes:
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG")
    return file.getvalue()


def _put(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)


def run_setup(setup: str, files: int, kills: int, seed: int) -> bool:
    """Whether all was well. If not, the home folder and its log are left to look at."""
    samples = [Sample(index, seed) for index in range(files)]
    start = time.monotonic()
    folder = Path(tempfile.mkdtemp(prefix="faults-"))
    with ExitStack() as stack:
        run = Run(stack, folder, setup, seed)
        try:
            run.play(samples, kills)
        except TimeoutError as error:
            print(error, file=sys.stderr)
        faults = list(audit(run.home, run.database, samples))
        cut = attempts.c.outcome.regexp_match("^(interrupted|crashed|waiting: the database)")
        with run.database.reading() as connection:
            cut_short = connection.scalar(sa.select(sa.func.count()).where(cut))
    seconds = time.monotonic() - start
    counts = Counter(kind for kind, _ in faults)
    victims = ", ".join(f"{name} {count}" for name, count in sorted(run.kills.items()))
    tally = (counts[kind] for kind in Fault)
    print_row([setup, files, victims, cut_short, *tally, f"{seconds:.0f}"])
    for kind, what in faults[:_SHOWN_FAULTS]:
        print(f"{kind} in {folder}: {what}", file=sys.stderr)
    if not faults:
        shutil.rmtree(folder)
    return not faults and run.kills.total() == kills


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--setup", choices=("embedded", "cluster"), help="default: both")
    parser.add_argument("--files", type=int, default=2000)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    if not 0 < 4 * given.kills <= given.files:
        parser.error("give at least one kill, and four files for each")
    print_heading(
        "Set-up", "Files", "Kills", "Jobs cut short", "Lost", "Doubled", "Partial", "Seconds"
    )
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that nothing is left running
    setups = [given.setup] if given.setup else ["embedded", "cluster"]
    sound = [run_setup(setup, given.files, given.kills, given.seed) for setup in setups]
    sys.exit(not all(sound))


if __name__ == "__main__":
    main()
