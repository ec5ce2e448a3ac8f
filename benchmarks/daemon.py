"""What the daemon adds to the work itself: python benchmarks/daemon.py [--files N]

It uses the embedded broker and database.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median

import numpy as np
import psutil
import sqlalchemy as sa
from common import as_file, gaussian, print_heading, print_row
from PIL import Image

from denoised.config.home import Home
from denoised.db.database import Database
from denoised.db.history import list_jobs
from denoised.db.tables import jobs, results
from denoised.models.synthetic import leaves


def dctl(home: Path) -> list[str]:
    return [sys.executable, "-m", "denoised.cli", "--home", str(home)]


@contextmanager
def daemon(home: Path) -> Iterator[psutil.Popen]:
    process = psutil.Popen([*dctl(home), "up"], stderr=subprocess.DEVNULL)
    try:
        yield process
    finally:
        process.terminate()
        process.wait()


def seconds_until(path: Path) -> float:
    start = time.perf_counter()
    while not path.exists():
        time.sleep(0.01)
    return time.perf_counter() - start


def write_images(folder: Path, count: int) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(0)
    clean = leaves(rng, 512)[..., 1]
    for index in range(count):
        noisy = as_file(gaussian(25))(clean, rng)
        Image.fromarray(noisy).save(folder / f"{index:06}.png", compress_level=1)


def pace(folder: Path) -> float:
    """Files a second, from when each result was written, so that start-up does not count."""
    times = sorted(path.stat().st_mtime for path in folder.glob("*.png"))
    return (len(times) - 1) / (times[-1] - times[0])


def throughput_latency_and_idle(home: Path, count: int) -> None:
    write_images(home / "batch", count)
    command = [*dctl(home), "denoise", str(home / "batch"), "-o", str(home / "direct")]
    subprocess.run([*command, "--noise", "awg"], check=True, stdout=subprocess.DEVNULL)
    sample, database = (home / "batch/000000.png").read_bytes(), Database(Home(home))
    with daemon(home) as process:
        (home / "batch").rename(home / "inbox/awg/batch")
        seconds_until(home / f"archive/awg/batch/{count - 1:06}.png")
        direct, ours = pace(home / "direct"), pace(home / "outbox/awg/batch")
        share = f"{ours:.1f} files/s, {ours / direct:.0%} of `dctl denoise`"
        print_row([f"{count} files of 512x512", share])

        extra = []
        for index in range(3):
            time.sleep(1)
            (home / f"inbox/awg/{index}.png").write_bytes(sample)
            waited = seconds_until(home / f"outbox/awg/{index}.png")
            extra.append(waited - 2 - list_jobs(Home(home), database, limit=1)[0]["seconds"])
        print_row(["Drop to result", f"settle time + processing + {median(extra):.2f} s"])

        family = [process, *process.children(recursive=True)]
        before = sum(sum(each.cpu_times()[:2]) for each in family)
        time.sleep(10)
        used = sum(sum(each.cpu_times()[:2]) for each in family) - before
        print_row(["Idle, all parts", f"{used / 10:.1%} of a core"])


def backlog(home: Path, count: int = 100_000) -> None:
    write_images(inbox := home / "inbox/awg", 1)
    for index in range(1, count):
        (inbox / f"{index:06}.png").touch()
    with daemon(home) as process:
        first, database = seconds_until(home / "outbox/awg/000000.png"), Database(Home(home))
        while list_jobs(Home(home), database, limit=1)[0]["id"] < count:
            time.sleep(0.5)
        (watcher,) = (child for child in process.children() if child.cmdline()[-1] == "watcher")
        memory = watcher.memory_info().rss / 1e6
    print_row(
        [f"{count:,} files waiting", f"first result in {first:.1f} s; watcher {memory:.0f} MB"]
    )


def long_history(home: Path, used_home: Path, count: int = 1_000_000) -> None:
    """Copies one real job, in SQLite."""
    with Database(Home(used_home)).reading() as connection:
        rows = [connection.execute(sa.select(table).limit(1)).one() for table in (jobs, results)]
    numbers = sa.select(sa.literal(1).label("n")).cte(recursive=True)
    numbers = numbers.union_all(sa.select(numbers.c.n + 1).where(numbers.c.n < count))
    with Database(Home(home)).writing() as connection:
        for table, row in zip((jobs, results), rows, strict=True):
            old = {**row._asdict(), "finished_at": 0}
            values = [
                numbers.c.n if c.primary_key else sa.literal(old[c.name], c.type) for c in table.c
            ]
            connection.execute(table.insert().from_select(list(table.c), sa.select(*values)))
    start = time.perf_counter()
    status = json.loads(subprocess.check_output([*dctl(home), "status", "--json"]))
    print_row(
        [
            f"`dctl status` with {status['jobs']['done']:,} jobs",
            f"{time.perf_counter() - start:.2f} s",
        ]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=1000)
    count = parser.parse_args().files
    print_heading("Test", "Measured")
    with tempfile.TemporaryDirectory() as folder:
        throughput_latency_and_idle(Path(folder, "a"), count)
        backlog(Path(folder, "b"))
        long_history(Path(folder, "c"), Path(folder, "a"))


if __name__ == "__main__":
    main()
