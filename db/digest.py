"""A selection of jobs boiled down for `dctl report`: its size is the same for any history."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from ..config.home import Home
from ..config.outcome import State
from .database import Database
from .history import TREATED, Record, matching, newest, selected_ids
from .selection import Selection
from .tables import jobs, results

_HOUR, _DAY = 3600, 86400
_STEPS = (1, 5, 15, 60, 300, 900, _HOUR, 3 * _HOUR, 12 * _HOUR, _DAY, 7 * _DAY, 30 * _DAY)
_MOST_STEPS = 90
_SAMPLE, _FAILURES = 400, 100
_GAIN = results.c.psnr - results.c.psnr_input


@dataclass(frozen=True)
class Group:
    """Jobs alike in state, noise type and kind of PSNR. The sums leave out what is unknown."""

    state: str
    noise: str
    psnr_kind: str | None
    count: int
    scored: int
    gain: float | None
    seconds: float | None
    megapixels: float | None
    first_finished: float | None
    last_finished: float | None
    last_id: int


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
    done: list[Record]
    scored: dict[str, list[Record]]  # by kind of PSNR
    failed: list[Record]


def digest_jobs(home: Home, database: Database, selection: Selection) -> Digest:
    with database.reading() as connection:
        which = _bounded(connection, selection)
        groups = _groups(connection, which)
        good = [group for group in groups if group.state == State.DONE]
        done, failed = (
            which & matching(Selection(states=(state,))) for state in (State.DONE, State.FAILED)
        )

        def sample(wanted: sa.ColumnElement[bool], among: list[Group], most: int) -> list[Record]:
            """What the groups know of where and how many saves most of a search."""
            start = jobs.c.id <= max((group.last_id for group in among), default=0)
            return newest(home, connection, wanted & start, min(most, sum(g.count for g in among)))

        latest = sample(done, good, _SAMPLE)
        rare = {group.last_id for group in good} - {record["id"] for record in latest}
        return Digest(
            groups,
            _pace(connection, done, good) if good else None,
            latest + newest(home, connection, jobs.c.id.in_(rare), len(rare)),
            {
                kind: sample(
                    done & (results.c.psnr_kind == kind) & _GAIN.is_not(None),
                    [group for group in good if group.psnr_kind == kind],
                    _SAMPLE,
                )
                for kind in {group.psnr_kind for group in good if group.scored}
                if kind
            },
            sample(failed, [group for group in groups if group.state == State.FAILED], _FAILURES),
        )


def _bounded(connection: sa.Connection, selection: Selection) -> sa.ColumnElement[bool]:
    """From the first selected job on, so that a look at the last week skips the years before."""
    if selection.limit is None:
        query = selected_ids(selection).order_by(None).order_by(jobs.c.id).limit(1)
    else:
        query = sa.select(sa.func.min(selected_ids(selection).subquery().c.id))
    first = connection.scalar(query)
    return sa.false() if first is None else matching(selection) & (jobs.c.id >= first)


def _groups(connection: sa.Connection, which: sa.ColumnElement[bool]) -> list[Group]:
    alike = jobs.c.state, TREATED, results.c.psnr_kind
    query = _select(
        *alike,
        sa.func.count(),
        sa.func.count(_GAIN),
        *map(sa.func.sum, (_GAIN, results.c.seconds, results.c.megapixels)),
        sa.func.min(jobs.c.finished_at),
        sa.func.max(jobs.c.finished_at),
        sa.func.max(jobs.c.id),
    )
    return [Group(*row) for row in connection.execute(query.where(which).group_by(*alike))]


def _pace(connection: sa.Connection, done: sa.ColumnElement[bool], groups: list[Group]) -> Pace:
    first = int(min(group.first_finished or 0 for group in groups))
    last = int(max(group.last_finished or 0 for group in groups))
    step = next((step for step in _STEPS if last - first < step * _MOST_STEPS), _STEPS[-1])
    zone = datetime.fromtimestamp(first).astimezone().utcoffset()
    start = first - (first + int(zone.total_seconds() if zone else 0)) % step
    counts = [0] * ((last - start) // step + 1)
    index = ((sa.cast(jobs.c.finished_at, sa.BigInteger) - start) // step).label("step")
    for at, count in connection.execute(
        _select(index, sa.func.count()).where(done).group_by("step")
    ):
        counts[min(at, len(counts) - 1)] += count  # PostgreSQL's cast may round up
    return Pace(start, step, counts)


def _select(*columns: Any) -> sa.Select[*tuple[Any, ...]]:
    return sa.select(*columns).select_from(jobs.outerjoin(results))
