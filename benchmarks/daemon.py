"""What the daemon adds to the work itself: python benchmarks/daemon.py [PART...] [--files N]

The parts are embedded, redis, latency, priority, backlog, history and memory; by default, all.
"""

import argparse
import json
import os
import resource
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import psutil
import sqlalchemy as sa
from common import as_file, gaussian, print_heading, print_row
from PIL import Image
from servers import Redis

from denoised.config.home import Home
from denoised.db.database import Database
from denoised.db.history import list_jobs, show_job
from denoised.db.summary import summarise
from denoised.db.tables import attempts, jobs, results, tallies
from denoised.models.synthetic import leaves

_PATIENCE_SECONDS = 1800  # several times what the longest part takes
_DIFFERENT_IMAGES = 10
_IDLE_SECONDS = 20


def dctl(home: Path, *arguments: object) -> list[str]:
    return [sys.executable, "-m", "denoised.cli", "--home", str(home), *map(str, arguments)]


@contextmanager
def daemon(home: Path) -> Iterator[psutil.Popen]:
    process = psutil.Popen(dctl(home, "up"), stderr=subprocess.DEVNULL)
    try:
        yield process
    finally:
        process.terminate()
        process.wait()


def seconds_until(condition: Callable[[], Any], every: float = 0.01) -> float:
    start = time.perf_counter()
    while not condition():
        if time.perf_counter() - start > _PATIENCE_SECONDS:
            raise TimeoutError("the daemon has stalled")
        time.sleep(every)
    return time.perf_counter() - start


def cpu_seconds(process: psutil.Process) -> float:
    times = [each.cpu_times() for each in (process, *process.children(recursive=True))]
    return sum(each.user + each.system for each in times)


def children_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def part(process: psutil.Process, word: str) -> psutil.Process:
    family = process.children(recursive=True)
    return next(each for each in family if f" {word}" in " ".join(each.cmdline()))


def write_images(folder: Path, count: int, size: int = 512) -> None:
    """A few different ones, over and over."""
    folder.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(0)
    clean = leaves(rng, size)[..., 1]
    for index in range(count):
        path = folder / f"{index:06}.png"
        if index < _DIFFERENT_IMAGES:
            Image.fromarray(as_file(gaussian(25))(clean, rng)).save(path, compress_level=1)
        else:
            path.write_bytes((folder / f"{index % _DIFFERENT_IMAGES:06}.png").read_bytes())


def pace(process: psutil.Process, folder: Path, count: int) -> tuple[float, float]:
    """Files a second and CPU seconds a file, for the middle nine tenths of the results."""
    first = count // 20
    last = count - first
    seconds_until((folder / f"{first:06}.png").exists)
    before = cpu_seconds(process)
    seconds = seconds_until((folder / f"{last:06}.png").exists)
    files = last - first
    return files / seconds, (cpu_seconds(process) - before) / files


def throughput(home: Path, count: int, name: str = "embedded") -> None:
    write_images(home / "batch", count)
    command = dctl(home, "denoise", home / "batch", "-o", home / "direct", "--noise", "awg")
    with psutil.Popen(command, stdout=subprocess.DEVNULL) as process:
        direct, direct_cpu = pace(process, home / "direct", count)
    Home(home).create()
    (home / "batch").rename(home / "inbox/awg/batch")
    with daemon(home) as process:
        ours, our_cpu = pace(process, home / "outbox/awg/batch", count)
    measured = (
        f"{ours:.1f} files/s, {ours / direct:.0%} of `dctl denoise`; "
        f"{1e3 * our_cpu:.0f} ms of CPU a file against {1e3 * direct_cpu:.0f}"
    )
    report(f"{count:,} files of 512x512, {name}", measured)


def throughput_on_redis(home: Path, count: int) -> None:
    with Redis() as redis:
        (home / "denoised.toml").write_text(f"broker_url = '{redis.url}'")
        throughput(home, count, "Redis")


def latency_and_idle(home: Path, _: int) -> None:
    write_images(home / "samples", 6)
    database = Database(Home(home))
    settle_seconds = Home(home).settings.settle_seconds
    extra = []
    with daemon(home) as process:
        for sample in sorted((home / "samples").iterdir()):
            sample.rename(home / "inbox/awg" / sample.name)
            waited = seconds_until((home / "outbox/awg" / sample.name).exists)
            (job,) = list_jobs(Home(home), database, limit=1)
            extra.append(waited - settle_seconds - job["seconds"])
            time.sleep(1)
        del extra[0]  # the first also waited for the daemon to start
        report("Drop to result", f"settle time + processing + {median(extra):.2f} s")
        before = cpu_seconds(process)
        time.sleep(_IDLE_SECONDS)
        report(
            "Idle, all parts", f"{(cpu_seconds(process) - before) / _IDLE_SECONDS:.1%} of a core"
        )


def priority(home: Path, _: int, count: int = 10_000) -> None:
    write_images(home / "old", count, 64)
    subprocess.run(
        dctl(home, "reprocess", "old", "--noise", "awg"), check=True, capture_output=True
    )
    write_images(home / "samples", 5, 64)
    database = Database(Home(home))
    ahead = []
    with daemon(home):
        seconds_until((home / "outbox/awg/000020.png").exists)
        for sample in sorted((home / "samples").iterdir()):
            dropped = sample.rename(home / "inbox/awg" / f"live-{sample.name}")
            seconds_until((home / "outbox/awg" / dropped.name).exists)
            ahead.append(
                started_meanwhile(database, show_job(Home(home), database, str(dropped))["id"])
            )
    report(
        f"A live file behind {count:,} reprocessing jobs", f"at most {max(ahead)} started before it"
    )


def started_meanwhile(database: Database, job_id: int) -> int:
    """Attempts at other jobs between this one's admission and its start."""
    with database.reading() as connection:
        admitted = connection.scalar(sa.select(jobs.c.created_at).where(jobs.c.id == job_id))
        started = connection.scalar(
            sa.select(sa.func.min(attempts.c.started_at)).where(attempts.c.job_id == job_id)
        )
        between = attempts.c.started_at > admitted, attempts.c.started_at < started
        return connection.execute(sa.select(sa.func.count()).where(*between)).scalar_one()


def backlog(home: Path, _: int, count: int = 100_000) -> None:
    write_images(home / "inbox/awg", 1)
    for index in range(1, count):
        (home / f"inbox/awg/{index:06}.png").touch()
    database = Database(Home(home))
    peak = 0

    def all_admitted() -> bool:
        nonlocal peak
        peak = max(peak, watcher.memory_info().rss)
        return list_jobs(Home(home), database, limit=1)[0]["id"] >= count

    with daemon(home) as process:
        first = seconds_until((home / "outbox/awg/000000.png").exists)
        watcher = part(process, "watcher")
        whole = first + seconds_until(all_admitted, 0.5)
    measured = (
        f"first result in {first:.1f} s, all queued in {whole:.0f} s; watcher {peak / 1e6:.0f} MB"
    )
    report(f"{count:,} files already in the inbox", measured)


def history(home: Path, _: int, count: int = 1_000_000) -> None:
    """Copies one real job, in SQLite. A tenth of the copies are queued and a fiftieth failed."""
    write_images(home / "inbox/awg", 1, 64)
    with daemon(home):
        seconds_until((home / "archive/awg/000000.png").exists)
    numbers = sa.select(sa.literal(2).label("n")).cte(recursive=True)
    numbers = numbers.union_all(sa.select(numbers.c.n + 1).where(numbers.c.n < count))
    n = numbers.c.n
    state = sa.case((n > 0.9 * count, "queued"), (n % 50 == 0, "failed"), else_="done")
    varied = {"id": n, "job_id": n, "state": state, "finished_at": n, "recheck_at": sa.null()}
    varied |= {"place": sa.func.printf("inbox/awg/%d.png", n)}
    varied |= {"error": sa.case((state == "failed", "the file is not an image"))}
    with Database(Home(home)).writing() as connection:
        for table, which in ((jobs, sa.true()), (results, state == "done")):
            old = connection.execute(sa.select(table)).one()._asdict()
            values = [varied.get(c.name, sa.literal(old[c.name], c.type)) for c in table.c]
            copies = sa.select(*values).where(which)
            connection.execute(table.insert().from_select(list(table.c), copies))
        done = sa.select(sa.func.count()).select_from(results).scalar_subquery()
        connection.execute(tallies.update().values(done=done))
    wall, cpu, total = min(time_status(home) for _ in range(3))
    report(f"`dctl status` with {total:,} jobs", f"{wall:.2f} s ({cpu:.2f} s of CPU)")


def time_status(home: Path) -> tuple[float, float, int]:
    start = time.perf_counter()
    before = children_cpu_seconds()
    status = json.loads(subprocess.check_output(dctl(home, "status", "--json")))
    cpu = children_cpu_seconds() - before
    return time.perf_counter() - start, cpu, sum(status["jobs"].values())


def memory(home: Path, _: int, count: int = 5000) -> None:
    """Small images of ten sizes, so that a leak per job or per shape shows."""
    for size in range(64, 144, 8):
        write_images(home / f"inbox/awg/{size}", count // 10, size)
    for index, path in enumerate(sorted(home.glob("inbox/awg/*/*"), key=lambda path: path.name)):
        path.rename(home / f"inbox/awg/{index:06}.png")
    database = Database(Home(home))
    sizes = []
    with daemon(home) as process:
        for mark in (count // 10, count // 2, count):
            seconds_until(lambda n=mark: summarise(Home(home), database)["jobs"]["done"] >= n, 0.5)
            both = part(process, "worker"), part(process, "spawn_main")
            sizes.append(
                f"{sum(each.memory_info().rss for each in both) / 1e6:.0f} MB after {mark:,}"
            )
    report(f"Worker memory over {count:,} jobs", ", ".join(sizes))


def report(test: str, measured: str) -> None:
    print_row([test, measured, f"{os.getloadavg()[0]:.1f}"])


PARTS = {
    "embedded": throughput,
    "redis": throughput_on_redis,
    "latency": latency_and_idle,
    "priority": priority,
    "backlog": backlog,
    "history": history,
    "memory": memory,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART")
    parser.add_argument("--files", type=int, default=1000, help="for embedded and redis")
    given = parser.parse_args()
    if not set(given.parts) <= set(PARTS) or given.files < 100:
        parser.error(f"the parts are {', '.join(PARTS)}, and 100 files are the fewest")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that nothing is left running
    print_heading("Test", "Measured", "Load average")
    for name in given.parts or PARTS:
        with tempfile.TemporaryDirectory() as folder:
            PARTS[name](Path(folder).resolve(), given.files)


if __name__ == "__main__":
    main()
