"""The state of the whole daemon, as `dctl status` shows it."""

import time
from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from ..config.home import Home
from ..config.outcome import State
from ..config.settings import FILE_NAME
from .database import Database
from .history import Record, timestamp
from .presence import SILENT_SECONDS
from .records import REPROCESSING
from .tables import has_error, is_open, jobs, parts, schedules, tallies

_RECENT_SECONDS = 300
_LISTED = 3


def summarise(home: Home, database: Database) -> Record:
    now = time.time()
    with database.reading() as connection:
        alive = connection.execute(
            sa.select(parts).where(parts.c.seen_at > now - SILENT_SECONDS)
        ).all()
        tallied = connection.execute(sa.select(tallies)).all()
        noises = _per_noise(connection, tallied)
        totals = {state: sum(row[state] for row in noises.values()) for state in State}
        oldest = connection.scalar(sa.select(jobs.c.created_at).where(jobs.c.id == _first_queued()))
        rate = _jobs_per_minute(connection, now)
        waiting = _troubled(home, connection, State.QUEUED)
        failures = _troubled(home, connection, State.FAILED)
        reprocessing = connection.scalar(
            sa.select(sa.func.count()).where(is_open, jobs.c.priority == REPROCESSING)
        )
        timetable = _schedules(home, connection)
    unserved = _unserved(alive, noises)
    coming = [
        {"name": each["name"], "at": each["next_at"]} for each in timetable if each["next_at"]
    ]
    left = totals[State.QUEUED] + totals[State.RUNNING]
    return {
        "home": str(home.path),
        "parts": [_part(row) for row in sorted(alive, key=lambda row: row.name)],
        "problems": _problems(alive, unserved, timetable) + _outdated(home, alive),
        "jobs": totals,
        "noises": noises,
        **_gains(tallied),
        "oldest_wait_seconds": None if oldest is None else now - oldest,
        "jobs_per_minute": rate,
        "seconds_left": 60 * left / rate if rate and left else None,
        "waiting": waiting,
        "failures": failures,
        "reprocessing": reprocessing,
        "unserved_queues": unserved,
        "schedules": timetable,
        "next_run": min(coming, key=lambda each: each["at"], default=None),
    }


def _per_noise(connection: sa.Connection, tallied: Sequence[sa.Row[Any]]) -> dict[str, Record]:
    """Done jobs count under the noise that was treated, and the others under their queue."""
    undone = connection.execute(
        sa.select(jobs.c.state, jobs.c.queue, sa.func.count())
        .where(jobs.c.state.in_([state for state in State if state != State.DONE]))
        .group_by(jobs.c.state, jobs.c.queue)
    )
    counts = {(state, queue): count for state, queue, count in undone}
    found = {}
    for noise in sorted({queue for _, queue in counts} | {row.noise for row in tallied}):
        own = [row for row in tallied if row.noise == noise]
        found[noise] = {state: counts.get((state, noise), 0) for state in State}
        found[noise] |= {State.DONE: sum(row.done for row in own), **_gains(own)}
    return found


def _gains(tallied: Sequence[sa.Row[Any]]) -> Record:
    """Measured and estimated gains are never averaged together."""

    def mean(kind: str) -> float | None:
        own = [row for row in tallied if row.psnr_kind == kind]
        return sum(row.gain for row in own) / sum(row.done for row in own) if own else None

    return {
        "scored": sum(row.done for row in tallied if row.psnr_kind == "measured"),
        "mean_psnr_gain": mean("measured"),
        "mean_estimated_gain": mean("estimated"),
    }


def _first_queued() -> sa.ScalarSelect[Any]:
    return sa.select(sa.func.min(jobs.c.id)).where(jobs.c.state == State.QUEUED).scalar_subquery()


def _jobs_per_minute(connection: sa.Connection, now: float) -> float | None:
    """Over the last few minutes, or since the work began if that is less."""
    query = sa.select(
        sa.func.count(), sa.func.min(jobs.c.created_at), sa.func.max(jobs.c.finished_at)
    )
    count, first, last = connection.execute(
        query.where(jobs.c.finished_at > now - _RECENT_SECONDS)
    ).one()
    return 60 * count / max(1e-3, last - max(first, now - _RECENT_SECONDS)) if count else None


def _troubled(home: Home, connection: sa.Connection, state: str) -> list[Record]:
    query = sa.select(jobs).where(jobs.c.state == state, has_error)
    rows = connection.execute(query.order_by(jobs.c.id.desc()).limit(_LISTED))
    return [
        {"id": row.id, "input": home.describe(row.place), "error": row.error, "remedy": row.remedy}
        for row in rows
    ]


def _part(row: sa.Row[Any]) -> Record:
    return {
        "name": row.name,
        "kind": row.kind,
        "device": row.device,
        "queues": row.queues,
        "seen_at": timestamp(row.seen_at),
    }


def _schedules(home: Home, connection: sa.Connection) -> list[Record]:
    """As a scheduler last saw them: one that is new in the settings appears when that starts."""
    query = sa.select(schedules).where(schedules.c.name.in_(home.settings.schedules))
    return [
        {
            "name": row.name,
            "next_at": timestamp(row.next_at),
            "last_run_at": timestamp(row.started_at),
            "last_run_queued": row.queued,
            "problem": row.problem,
        }
        for row in connection.execute(query.order_by(schedules.c.name))
    ]


def _unserved(alive: Any, noises: dict[str, Record]) -> list[str]:
    served = {queue for row in alive for queue in row.queues or ()}
    return [
        queue for queue, counts in noises.items() if counts[State.QUEUED] and queue not in served
    ]


def _problems(alive: Any, unserved: list[str], timetable: list[Record]) -> list[str]:
    if not alive:
        return ["the daemon is not running; start it with `dctl up`"]
    kinds = {row.kind for row in alive}
    return [
        *(
            f"no {kind} is running"
            for kind in ("watcher", "scheduler", "worker")
            if kind not in kinds
        ),
        *(f"no worker serves the queue {queue}" for queue in unserved if "worker" in kinds),
        *(f"{row.kind}: {row.problem}" for row in alive if row.problem),
        *(f"schedule {each['name']}: {each['problem']}" for each in timetable if each["problem"]),
    ]


def _outdated(home: Home, alive: Any) -> list[str]:
    """Or a user would change a setting, reprocess, and get the same results again."""
    path = home.path / FILE_NAME
    changed = path.stat().st_mtime if path.exists() else 0
    if any(row.started_at < changed < time.time() for row in alive):
        return [f"{FILE_NAME} has changed; restart the daemon to use it"]
    return []
