"""The ledger's SQL. It is built once, since building a statement costs more than running it.

An update sets the columns that are named among the parameters that it is run with.
"""

from dataclasses import fields

import sqlalchemy as sa

from ..config.engines import QUEUES
from ..config.outcome import State
from .database import Database
from .records import LIVE, Filing
from .tables import attempts, is_in_review, is_open, jobs, names, results, tallies

# Ids per queue that are in the broker at once: enough to feed workers between two dispatches.
WINDOW = 16

is_queued = jobs.c.state == State.QUEUED
is_running = jobs.c.state == State.RUNNING
# Nothing has been decided about its file yet, so there are no moves to finish.
is_undecided = jobs.c.refusal.is_(None) & ~sa.exists().where(results.c.job_id == jobs.c.id)
_is_this_job = jobs.c.id == sa.bindparam("job")
_is_latest_attempt = (attempts.c.job_id == jobs.c.id) & (attempts.c.number == jobs.c.attempt)
_is_ready = is_queued & (jobs.c.not_before <= sa.bindparam("now"))
_is_served = _is_ready & jobs.c.queue.in_(sa.bindparam("queues", expanding=True))

# A job that has had to wait goes behind those that have not, so it cannot starve them.
HEADS = sa.union_all(
    *(
        sa.select(jobs.c.id, jobs.c.attempt, jobs.c.queue)
        .where(_is_ready, jobs.c.queue == queue)
        .order_by(jobs.c.priority, jobs.c.not_before, jobs.c.id)
        .limit(WINDOW)
        .subquery()
        .select()
        for queue in QUEUES
    )
)
ANY_QUEUED = sa.select(jobs.c.id).where(is_queued).limit(1)
ANY_LIVE = sa.select(jobs.c.id).where(_is_served, jobs.c.priority == LIVE).limit(1)
PRIORITY = sa.select(jobs.c.priority).where(_is_served, _is_this_job)
# The jobs that have, or have left, a file at some places: oldest first, with that file's hash.
AT_PLACES = (
    sa.select(jobs, sa.func.coalesce(results.c.input_sha256, jobs.c.refused_sha256).label("sha256"))
    .outerjoin(results)
    .where(jobs.c.place.in_(sa.bindparam("places", expanding=True)), is_open | jobs.c.in_place)
    .order_by(jobs.c.id)
)
UNDER_WAY = (
    sa.select(jobs.c.id, attempts.c.worker, attempts.c.started_at)
    .where(is_running, _is_latest_attempt)
    .order_by(attempts.c.started_at)
)
FILING = sa.select(*(results.c[field.name] for field in fields(Filing))).where(
    results.c.job_id == sa.bindparam("job")
)

TAKE = (
    jobs.update()
    .where(_is_this_job, is_queued)
    .values(state=State.RUNNING, attempt=jobs.c.attempt + 1, lease_until=sa.bindparam("until"))
    .returning(jobs)
)
UPDATE_RUNNING = jobs.update().where(is_running).returning(jobs.c.id, jobs.c.attempt)
UPDATE_HELD = UPDATE_RUNNING.where(_is_this_job, jobs.c.attempt == sa.bindparam("token"))
UPDATE_ATTEMPT = attempts.update().where(
    attempts.c.job_id == sa.bindparam("job"), attempts.c.number == sa.bindparam("token")
)
UPDATE_RESULT = results.update().where(results.c.job_id == sa.bindparam("job"))
MARK_PUBLISHED = UPDATE_RESULT.where(results.c.partial == sa.bindparam("file")).values(
    published=True
)
DELETE_RESULT = results.delete().where(results.c.job_id == sa.bindparam("job"))
_stands = (results.c.job_id == sa.bindparam("job")) & results.c.superseded_at.is_(None)
ENTER_REVIEW = (
    results.update()
    .where(_stands, sa.cast(results.c.review, sa.Text) != "[]")
    .values(in_review=True)
)
# An earlier result that was collected, or made again alike, is replaced without being superseded.
_image = sa.select(results.c.input_sha256).where(_stands).correlate(None).scalar_subquery()
_same_original = sa.select(jobs.c.id).where(jobs.c.original == sa.bindparam("original"))
END_EARLIER_REVIEWS = (
    results.update()
    .where(results.c.job_id.in_(_same_original), is_in_review, results.c.input_sha256 == _image)
    .values(in_review=False)
)
NEW_ATTEMPT = attempts.insert()
NEW_RESULT = results.insert()


def is_held_by(worker: str) -> sa.Exists:
    return sa.exists().where(_is_latest_attempt, attempts.c.worker == worker)


def reserve_name(database: Database) -> sa.Executable:
    """Returns the name's owner. The update changes nothing, but makes a taken name return one."""
    return (
        database.insert(names)
        .on_conflict_do_update(index_elements=["place"], set_={"place": names.c.place})
        .returning(names.c.input_sha256)
    )


def add_to_tally(database: Database) -> sa.Executable:
    gain = results.c.psnr - results.c.psnr_input
    kind = sa.case((gain.is_(None), ""), else_=sa.func.coalesce(results.c.psnr_kind, ""))
    row = sa.select(results.c.noise, kind, sa.literal(1), sa.func.coalesce(gain, 0))
    insert = database.insert(tallies).from_select(
        list(tallies.c), row.where(results.c.job_id == sa.bindparam("job"))
    )
    sums = {name: tallies.c[name] + insert.excluded[name] for name in ("done", "gain")}
    return insert.on_conflict_do_update(index_elements=["noise", "psnr_kind"], set_=sums)
