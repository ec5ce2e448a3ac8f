"""Totals and samples of a selection of jobs, for `dctl report`. Their size is bounded."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

import sqlalchemy as sa

from ..config.home import Home
from ..config.outcome import PsnrKind, State
from .database import Database
from .history import TREATED, JobRecord, matching, newest, selected_ids
from .selection import Selection
from .tables import is_in_review, jobs, results

MINUTE = 60
HOUR = 60 * MINUTE
DAY = 24 * HOUR

# The seconds that a bar of the throughput plot may cover.
_STEPS = (
    1,
    5,
    15,
    MINUTE,
    5 * MINUTE,
    15 * MINUTE,
    HOUR,
    3 * HOUR,
    12 * HOUR,
    DAY,
    7 * DAY,
    30 * DAY,
)
_MOST_STEPS = 90  # more bars would be under 3 pixels wide
_MOST_RESULTS = 400
_MOST_FAILURES = 100
_MOST_DOUBTFUL = 100
_GAIN = results.c.psnr - results.c.psnr_input


@dataclass(frozen=True)
class Group:
    """Jobs alike in state, noise type and kind of PSNR. The sums leave out what is unknown."""

    state: State
    noise: str
    psnr_kind: PsnrKind | None
    count: int
    scored: int
    gain: float
    seconds: float
    megapixels: float
    first_finished: float | None
    last_finished: float | None
    last_id: int
    to_review: int


@dataclass(frozen=True)
class Pace:
    """`counts[i]` jobs were done in the `step` seconds from `start + i * step`."""

    start: int
    step: int
    counts: list[int]


@dataclass(frozen=True)
class Digest:
    """The lists of records hold only the newest. `done` has every noise type that was treated."""

    groups: list[Group]
    pace: Pace | None
    done: list[JobRecord]
    scored: dict[PsnrKind, list[JobRecord]]
    failed: list[JobRecord]
    doubtful: list[JobRecord]


def digest_jobs(home: Home, database: Database, selection: Selection) -> Digest:
    with database.reading() as connection:

        def sample(which: sa.ColumnElement[bool], among: list[Group], most: int) -> list[JobRecord]:
            """The groups say where the newest is and how many there are, which ends the search."""
            last_id = max((group.last_id for group in among), default=0)
            count = sum(group.count for group in among)
            return newest(home, connection, which & (jobs.c.id <= last_id), min(most, count))

        selected = _bounded(connection, selection)
        is_done = selected & matching(Selection(states=(State.DONE,)))
        is_failed = selected & matching(Selection(states=(State.FAILED,)))
        groups = _groups(connection, selected)
        done_groups = [group for group in groups if group.state == State.DONE]
        failed_groups = [group for group in groups if group.state == State.FAILED]

        done = sample(is_done, done_groups, _MOST_RESULTS)
        older_ids = {group.last_id for group in done_groups} - {job.id for job in done}
        done += newest(home, connection, jobs.c.id.in_(older_ids), len(older_ids))

        scored = {}
        for kind in PsnrKind:
            alike = [group for group in done_groups if group.psnr_kind == kind]
            if any(group.scored for group in alike):
                has_gain = (results.c.psnr_kind == kind) & _GAIN.is_not(None)
                scored[kind] = sample(is_done & has_gain, alike, _MOST_RESULTS)

        pace = _pace(connection, is_done, done_groups)
        failed = sample(is_failed, failed_groups, _MOST_FAILURES)
        doubtful = newest(
            home, connection, selected & matching(Selection(review=True)), _MOST_DOUBTFUL
        )
        return Digest(groups, pace, done, scored, failed, doubtful)


def _bounded(connection: sa.Connection, selection: Selection) -> sa.ColumnElement[bool]:
    """From the first selected job on, so that a look at the last week skips the years before."""
    if selection.limit is None:
        query = selected_ids(selection).order_by(None).order_by(jobs.c.id).limit(1)
    else:
        query = sa.select(sa.func.min(selected_ids(selection).subquery().c.id))
    first_id = connection.scalar(query)
    if first_id is None:
        return sa.false()
    return matching(selection) & (jobs.c.id >= first_id)


def _groups(connection: sa.Connection, which: sa.ColumnElement[bool]) -> list[Group]:
    keys = (jobs.c.state, TREATED, results.c.psnr_kind)
    query = _select(
        *keys,
        sa.func.count(),
        sa.func.count(_GAIN),
        _total(_GAIN),
        _total(results.c.seconds),
        _total(results.c.megapixels),
        sa.func.min(jobs.c.finished_at),
        sa.func.max(jobs.c.finished_at),
        sa.func.max(jobs.c.id),
        sa.func.count().filter(is_in_review),
    )
    rows = connection.execute(query.where(which).group_by(*keys))
    return [
        Group(State(state), noise, PsnrKind(kind) if kind else None, *totals)
        for state, noise, kind, *totals in rows
    ]


def _pace(
    connection: sa.Connection, is_done: sa.ColumnElement[bool], groups: list[Group]
) -> Pace | None:
    if not groups:
        return None
    first = int(min(group.first_finished or 0 for group in groups))
    last = int(max(group.last_finished or 0 for group in groups))
    step = next((step for step in _STEPS if last - first < step * _MOST_STEPS), max(_STEPS))
    # Bars start at round local times.
    utc_offset = datetime.fromtimestamp(first).astimezone().utcoffset() or timedelta()
    start = first - (first + int(utc_offset.total_seconds())) % step
    last_index = (last - start) // step
    counts = [0] * (last_index + 1)
    step_index = ((sa.cast(jobs.c.finished_at, sa.BigInteger) - start) // step).label("step")
    query = _select(step_index, sa.func.count()).where(is_done).group_by("step")
    for index, count in connection.execute(query):
        counts[min(index, last_index)] += count  # PostgreSQL's cast may round up
    return Pace(start, step, counts)


def _total(column: sa.ColumnElement[Any]) -> sa.ColumnElement[Any]:
    return sa.func.coalesce(sa.func.sum(column), 0)


def _select(*columns: Any) -> sa.Select[*tuple[Any, ...]]:
    return sa.select(*columns).select_from(jobs.outerjoin(results))
