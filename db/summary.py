"""The state of the whole daemon, as `dctl status` shows it."""

import time
from typing import Any

import sqlalchemy as sa

from ..config.home import Home
from .database import Database
from .history import Record, timestamp
from .presence import SILENT_SECONDS
from .records import DONE, FAILED, QUEUED, RUNNING, STATES
from .tables import jobs, parts, results

_RECENT_SECONDS = 300
_LISTED = 3


def summarise(home: Home, database: Database) -> Record:
    now = time.time()
    with database.reading() as connection:
        alive = connection.execute(
            sa.select(parts).where(parts.c.seen_at > now - SILENT_SECONDS)
        ).all()
        noises = _per_noise(connection)
        totals = {state: sum(row[state] for row in noises.values()) for state in STATES}
        oldest = connection.scalar(sa.select(jobs.c.created_at).where(jobs.c.id == _first_queued()))
        rate = _jobs_per_minute(connection, now)
        waiting = _troubled(home, connection, (jobs.c.state == QUEUED) & jobs.c.error.is_not(None))
        failures = _troubled(home, connection, jobs.c.state == FAILED)
    scored = sum(row["scored"] for row in noises.values())
    gain = sum(row["scored"] * (row["mean_psnr_gain"] or 0) for row in noises.values())
    left = totals[QUEUED] + totals[RUNNING]
    return {
        "home": str(home.path),
        "parts": [_part(row) for row in sorted(alive, key=lambda row: row.name)],
        "problems": _problems(alive, noises),
        "jobs": totals,
        "noises": noises,
        "mean_psnr_gain": gain / scored if scored else None,
        "oldest_wait_seconds": None if oldest is None else now - oldest,
        "jobs_per_minute": rate,
        "seconds_left": 60 * left / rate if rate and left else None,
        "waiting": waiting,
        "failures": failures,
    }


def _per_noise(connection: sa.Connection) -> dict[str, Record]:
    """Done jobs count under the noise that was treated, and the others under their queue."""
    found: dict[str, Record] = {}

    def row(noise: str) -> Record:
        return found.setdefault(
            noise, {**dict.fromkeys(STATES, 0), "scored": 0, "mean_psnr_gain": None}
        )

    undone = jobs.c.state.in_([state for state in STATES if state != DONE])
    counts = (
        sa.select(jobs.c.state, jobs.c.queue, sa.func.count())
        .where(undone)
        .group_by(jobs.c.state, jobs.c.queue)
    )
    for state, queue, count in connection.execute(counts):
        row(queue)[state] = count
    gain = results.c.psnr - results.c.psnr_input
    done = sa.select(results.c.noise, sa.func.count(), sa.func.count(gain), sa.func.avg(gain))
    done = done.where(results.c.job_id.not_in(sa.select(jobs.c.id).where(undone))).group_by(
        results.c.noise
    )
    for noise, count, scored, mean in connection.execute(done):
        row(noise).update(done=count, scored=scored, mean_psnr_gain=mean)
    return dict(sorted(found.items()))


def _first_queued() -> sa.ScalarSelect[Any]:
    return sa.select(sa.func.min(jobs.c.id)).where(jobs.c.state == QUEUED).scalar_subquery()


def _jobs_per_minute(connection: sa.Connection, now: float) -> float | None:
    """Over the last few minutes, or since the work began if that is less."""
    query = sa.select(
        sa.func.count(), sa.func.min(jobs.c.created_at), sa.func.max(jobs.c.finished_at)
    )
    count, first, last = connection.execute(
        query.where(jobs.c.finished_at > now - _RECENT_SECONDS)
    ).one()
    return 60 * count / max(1e-3, last - max(first, now - _RECENT_SECONDS)) if count else None


def _troubled(home: Home, connection: sa.Connection, which: sa.ColumnElement[bool]) -> list[Record]:
    rows = connection.execute(
        sa.select(jobs).where(which).order_by(jobs.c.id.desc()).limit(_LISTED)
    )
    return [{"id": row.id, "input": home.describe(row.place), "error": row.error} for row in rows]


def _part(row: sa.Row[Any]) -> Record:
    return {
        "name": row.name,
        "kind": row.kind,
        "device": row.device,
        "queues": row.queues,
        "seen_at": timestamp(row.seen_at),
    }


def _problems(alive: Any, noises: dict[str, Record]) -> list[str]:
    if not alive:
        return ["the daemon is not running; start it with `dctl up`"]
    kinds = {row.kind for row in alive}
    problems = [
        f"no {kind} is running" for kind in ("watcher", "scheduler", "worker") if kind not in kinds
    ]
    served = {queue for row in alive for queue in row.queues or ()}
    stuck = [
        noise
        for noise, counts in noises.items()
        if counts[QUEUED] and served and noise not in served
    ]
    problems += [f"no worker serves the queue {noise}" for noise in stuck]
    return problems + [f"{row.kind}: {row.problem}" for row in alive if row.problem]
