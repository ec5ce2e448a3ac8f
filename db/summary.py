"""Reads the daemon's `Status`, from indexes and tallies so that a long history costs little."""

import time
from collections.abc import Iterator, Sequence
from typing import Any

import sqlalchemy as sa

from ..config.home import Home
from ..config.outcome import PsnrKind, State
from ..config.settings import FILE_NAME
from .database import Database
from .history import JsonObject
from .parts import SILENT_SECONDS, PartKind
from .records import REPROCESSING
from .status import Counts, DoubtfulResult, Gains, Part, ScheduleStatus, Status, TroubledJob
from .tables import has_error, is_in_review, is_open, jobs, parts, results, schedules, tallies

_RECENT_SECONDS = 300  # the pace is that of this period
_SHORTEST_PERIOD_SECONDS = 1e-3  # keeps the pace finite
_LISTED = 3  # of waiting jobs, failed ones and doubtful results: what fits on one screen
# Five attempts take at least 5 s, in which a share that was only busy has recovered.
_BLOCKED_ATTEMPTS = 5
_IS_BLOCKED = is_open & has_error & (jobs.c.blocked >= _BLOCKED_ATTEMPTS)

Rows = Sequence[sa.Row[Any]]


def read_status(home: Home, database: Database) -> Status:
    now = time.time()
    with database.reading() as connection:
        alive = _live_parts(connection, now)
        tallied = connection.execute(sa.select(tallies)).all()
        noises = _counts_per_noise(connection, tallied)
        totals = {state: sum(each.jobs[state] for each in noises.values()) for state in State}
        unserved = _unserved_queues(alive, noises)
        timetable = _schedules(home, connection)
        blocked = _count(connection, _IS_BLOCKED)
        problems = list(_daemon_problems(home, alive, unserved, timetable))
        if blocked:
            example = _troubled(home, connection, _IS_BLOCKED)[0]
            problems.append(_explain_blocked(blocked, example))
        return Status(
            home=str(home.path),
            parts=alive,
            problems=problems,
            total=Counts(totals, _gains(tallied)),
            noises=noises,
            oldest_wait_seconds=_oldest_wait(connection, now),
            jobs_per_minute=_jobs_per_minute(connection, now),
            waiting=_troubled(home, connection, jobs.c.state == State.QUEUED),
            failures=_troubled(home, connection, jobs.c.state == State.FAILED),
            blocked=blocked,
            to_review=_count(connection, is_in_review),
            review=_doubtful(home, connection),
            reprocessing=_count(connection, is_open & (jobs.c.priority == REPROCESSING)),
            unserved_queues=unserved,
            schedules=timetable,
        )


def summarise(home: Home, database: Database) -> JsonObject:
    """`read_status` as `dctl status --json` prints it."""
    return read_status(home, database).as_json()


def _live_parts(connection: sa.Connection, now: float) -> list[Part]:
    rows = connection.execute(sa.select(parts).where(parts.c.seen_at > now - SILENT_SECONDS))
    return [
        Part(
            name=row.name,
            kind=PartKind(row.kind),
            device=row.device,
            queues=row.queues,
            settings_loaded_at=row.started_at,
            seen_at=row.seen_at,
            problem=row.problem,
        )
        for row in sorted(rows, key=lambda row: row.name)
    ]


def _counts_per_noise(connection: sa.Connection, tallied: Rows) -> dict[str, Counts]:
    """Done jobs count under the noise that was treated, and the others under their queue."""
    query = (
        sa.select(jobs.c.state, jobs.c.queue, sa.func.count())
        .where(jobs.c.state.in_([state for state in State if state != State.DONE]))
        .group_by(jobs.c.state, jobs.c.queue)
    )
    not_done = {(state, queue): count for state, queue, count in connection.execute(query)}
    noises = {queue for _, queue in not_done} | {row.noise for row in tallied}
    counts = {}
    for noise in sorted(noises):
        own_tallies = [row for row in tallied if row.noise == noise]
        by_state = {state: not_done.get((state, noise), 0) for state in State}
        by_state[State.DONE] = sum(row.done for row in own_tallies)
        counts[noise] = Counts(by_state, _gains(own_tallies))
    return counts


def _gains(tallied: Rows) -> Gains:
    measured = [row for row in tallied if row.psnr_kind == PsnrKind.MEASURED]
    estimated = [row for row in tallied if row.psnr_kind == PsnrKind.ESTIMATED]
    return Gains(sum(row.done for row in measured), _mean_gain(measured), _mean_gain(estimated))


def _mean_gain(tallied: Rows) -> float | None:
    if not tallied:
        return None
    return sum(row.gain for row in tallied) / sum(row.done for row in tallied)


def _count(connection: sa.Connection, which: sa.ColumnElement[bool]) -> int:
    return connection.execute(sa.select(sa.func.count()).where(which)).scalar_one()


def _oldest_wait(connection: sa.Connection, now: float) -> float | None:
    first = sa.select(sa.func.min(jobs.c.id)).where(jobs.c.state == State.QUEUED).scalar_subquery()
    created_at = connection.scalar(sa.select(jobs.c.created_at).where(jobs.c.id == first))
    if created_at is None:
        return None
    return now - created_at


def _jobs_per_minute(connection: sa.Connection, now: float) -> float | None:
    """Over the last few minutes, or since the work began if that is less."""
    period_start = now - _RECENT_SECONDS
    query = sa.select(
        sa.func.count(), sa.func.min(jobs.c.created_at), sa.func.max(jobs.c.finished_at)
    ).where(jobs.c.finished_at > period_start)
    count, first_created, last_finished = connection.execute(query).one()
    if not count:
        return None
    seconds = last_finished - max(first_created, period_start)
    return 60 * count / max(seconds, _SHORTEST_PERIOD_SECONDS)


def _explain_blocked(count: int, example: TroubledJob) -> str:
    if count == 1:
        return f"job {example.id} is blocked: {example.error}"
    return f"{count:,} jobs are blocked, such as job {example.id}: {example.error}"


def _troubled(
    home: Home, connection: sa.Connection, which: sa.ColumnElement[bool]
) -> list[TroubledJob]:
    query = sa.select(jobs).where(which, has_error).order_by(jobs.c.id.desc()).limit(_LISTED)
    return [
        TroubledJob(row.id, home.describe(row.place), row.error, row.remedy)
        for row in connection.execute(query)
    ]


def _doubtful(home: Home, connection: sa.Connection) -> list[DoubtfulResult]:
    query = sa.select(results.c.job_id, results.c.output, results.c.review).where(is_in_review)
    rows = connection.execute(query.order_by(results.c.job_id.desc()).limit(_LISTED))
    return [DoubtfulResult(row.job_id, home.describe(row.output), row.review) for row in rows]


def _schedules(home: Home, connection: sa.Connection) -> list[ScheduleStatus]:
    """As a scheduler last saw them: one that is new in the settings appears when that starts."""
    query = sa.select(schedules).where(schedules.c.name.in_(home.settings.schedules))
    return [
        ScheduleStatus(row.name, row.next_at, row.started_at, row.queued, row.problem)
        for row in connection.execute(query.order_by(schedules.c.name))
    ]


def _unserved_queues(alive: list[Part], noises: dict[str, Counts]) -> list[str]:
    served = {queue for part in alive for queue in part.queues or ()}
    wanted = [queue for queue, counts in noises.items() if counts.jobs[State.QUEUED]]
    return [queue for queue in wanted if queue not in served]


def _daemon_problems(
    home: Home, alive: list[Part], unserved: list[str], timetable: list[ScheduleStatus]
) -> Iterator[str]:
    if not alive:
        yield "the daemon is not running; start it with `dctl up`"
        return
    kinds = {part.kind for part in alive}
    for kind in PartKind:
        if kind not in kinds:
            yield f"no {kind} is running"
    if PartKind.WORKER in kinds:
        for queue in unserved:
            yield f"no worker serves the queue {queue}"
    for part in alive:
        if part.problem:
            yield f"{part.kind}: {part.problem}"
    for schedule in timetable:
        if schedule.problem:
            yield f"schedule {schedule.name}: {schedule.problem}"
    # Without this, a user would change a setting, reprocess, and get the same results again.
    if _has_old_settings(home, alive):
        yield f"{FILE_NAME} has changed; restart the daemon to use it"


def _has_old_settings(home: Home, alive: list[Part]) -> bool:
    path = home.path / FILE_NAME
    if not path.exists():
        return False
    changed_at = path.stat().st_mtime
    # A date in the future is a wrong clock, and no restart would get past it.
    return any(part.settings_loaded_at < changed_at < time.time() for part in alive)
