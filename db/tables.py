"""The schema. A change here needs a migration in `migrations/versions`."""

import re
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import quote, unquote

import sqlalchemy as sa
from sqlalchemy import JSON, BigInteger, Boolean, Column, Double, Integer, Table, Text

from ..config.noises import NOISES
from ..config.outcome import State

REVISION = "0002"  # of the newest migration
# PostgreSQL cannot index a value of more than 2,704 bytes. This leaves room for the longer places
# that a file's result and original get. SQLite keeps to it too, so that a history can be moved.
LONGEST_PLACE_BYTES = 2000
_MOST_BYTES_PER_CHARACTER = 4  # in UTF-8; an escape takes 3
# NUL, bytes of a file's name that are not UTF-8, and the sign that escapes them.
_UNSTORABLE = re.compile("[%\0\udc80-\udcff]")


def is_indexable(place: PurePosixPath) -> bool:
    text = str(place)
    if len(text) * _MOST_BYTES_PER_CHARACTER <= LONGEST_PLACE_BYTES:
        return True  # the watcher asks this of every file at every scan
    return len(_escaped(text).encode()) <= LONGEST_PLACE_BYTES


def _escaped(text: str) -> str:
    return _UNSTORABLE.sub(lambda match: quote(match[0], errors="surrogateescape"), text)


class AnyText(sa.TypeDecorator[str]):
    """Text that may hold a file name's bytes that are not UTF-8, which no database accepts."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: Any, dialect: sa.Dialect) -> str | None:
        if value is None:
            return None
        return _escaped(str(value))

    def process_result_value(self, value: Any, dialect: sa.Dialect) -> Any:
        if value is None:
            return None
        return unquote(value, errors="surrogateescape")


class PlaceText(AnyText):
    cache_ok = True

    def process_result_value(self, value: Any, dialect: sa.Dialect) -> Any:
        if value is None:
            return None
        return PurePosixPath(super().process_result_value(value, dialect))


metadata = sa.MetaData()

# Times are seconds since the epoch.
jobs = Table(
    "jobs",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("place", PlaceText, nullable=False, index=True),
    Column("folder", Text, nullable=False),  # the noise type or chain that it was dropped as
    Column("queue", Text, nullable=False),
    Column("state", Text, nullable=False),
    Column("priority", Integer, nullable=False, server_default="0"),  # LIVE or REPROCESSING
    Column("inbox", Text),  # reprocessing: the inbox whose handling applies
    Column("target", PlaceText),  # reprocessing: the result to replace, or the name for a first one
    Column("schedule", Text),  # reprocessing: the schedule that queued it
    Column("size", BigInteger, nullable=False),
    Column("modified_ns", BigInteger, nullable=False),
    Column("changed_ns", BigInteger, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("unchanged_since", Double, nullable=False),
    Column("not_before", Double, nullable=False),
    Column("attempt", Integer, nullable=False),
    Column("crashes", Integer, nullable=False),
    Column("lease_until", Double),
    Column("finished_at", Double, index=True),
    Column("error", AnyText),
    Column("refusal", AnyText),  # why its file is on its way to `failed`
    Column("remedy", AnyText),
    Column("original", PlaceText, index=True),  # where the dropped file is kept, or is about to be
    Column("reference", PlaceText),  # likewise
    Column("mask", PlaceText),  # likewise
    Column("in_place", Boolean, nullable=False),  # finished, and its file is still in the inbox
    Column("recheck_at", Double, index=True),
    # Random, and in the names of its temporary files: ids repeat once a backup is restored.
    Column("tag", Text),
    Column("own_treatment", JSON(none_as_null=True)),  # fields that override its inbox's settings
    Column("refused_sha256", Text),  # of a failed file that stays in its inbox
    # How many attempts in a row a disk, a share or a server has stopped.
    Column("blocked", Integer, nullable=False, server_default="0"),
    sa.CheckConstraint(f"state IN {tuple(map(str, State))}", name="known_state"),
    sa.CheckConstraint(
        f"(state = '{State.RUNNING}') = (lease_until IS NOT NULL)", name="leased_while_running"
    ),
    sa.Index("ix_jobs_state_queue", "state", "queue", "priority", "not_before", "id"),
    sqlite_autoincrement=True,  # no id is used twice, even after its job was deleted
)
first_dropped_type = sa.case(
    *((jobs.c.folder.startswith(f"{noise},"), noise) for noise in NOISES), else_=jobs.c.folder
)
is_open = jobs.c.state.in_((State.QUEUED, State.RUNNING))
sa.Index(
    "one_open_job_per_place",
    jobs.c.place,
    unique=True,
    sqlite_where=is_open,
    postgresql_where=is_open,
)
has_error = jobs.c.error.is_not(None)
sa.Index(
    "ix_jobs_troubled", jobs.c.state, jobs.c.id, sqlite_where=has_error, postgresql_where=has_error
)

attempts = Table(
    "attempts",
    metadata,
    Column("job_id", sa.ForeignKey(jobs.c.id), primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("worker", Text, nullable=False),
    Column("started_at", Double, nullable=False),
    Column("ended_at", Double),
    Column("outcome", AnyText),
)

results = Table(
    "results",
    metadata,
    Column("job_id", sa.ForeignKey(jobs.c.id), primary_key=True),
    Column("partial", PlaceText, nullable=False),
    Column("output", PlaceText, nullable=False, index=True),
    Column("archive", PlaceText),
    Column("treatment", JSON(none_as_null=True)),  # what it was made with, less the defaults
    # Set only where the result reached `output` and its job could not be finished.
    Column("published", Boolean, nullable=False, server_default=sa.false()),
    Column("superseded_at", Double),  # when it left `output`, or lost to the result that was there
    Column("superseded", PlaceText, index=True),  # where it went, until it is deleted
    Column("noise", Text, nullable=False),
    Column("engine", Text, nullable=False),
    Column("model", Text),
    Column("sigma", Double),
    Column("psnr_input", Double),
    Column("psnr", Double),
    Column("psnr_kind", Text),
    Column("peak", Double),
    Column("seconds", Double, nullable=False),
    Column("timings", JSON, nullable=False),
    Column("device", Text, nullable=False),
    Column("megapixels", Double, nullable=False),
    Column("input_sha256", Text, nullable=False),
    Column("output_sha256", Text, nullable=False),
    Column("details", JSON, nullable=False),
    Column("level", Double),
    Column("review", JSON, server_default="[]"),
    # It has reasons for review, its job is done, and no later result has taken its place.
    Column("in_review", Boolean, nullable=False, server_default=sa.false()),
    Column("removed_sha256", Text),  # of the file of what was removed, if one was asked for
    Column("removed", PlaceText),  # where that file was last put
)
is_in_review = results.c.in_review.is_(sa.true())
sa.Index(
    "ix_results_in_review",
    results.c.job_id,
    sqlite_where=is_in_review,
    postgresql_where=is_in_review,
)

# Totals of the done jobs, so that `dctl status` need not read a long history.
tallies = Table(
    "tallies",
    metadata,
    Column("noise", Text, primary_key=True),
    Column("psnr_kind", Text, primary_key=True),  # empty for results with no gain to count
    Column("done", BigInteger, nullable=False),
    Column("gain", Double, nullable=False),  # dB, summed
)

# Each schedule of the settings, with its latest run.
schedules = Table(
    "schedules",
    metadata,
    Column("name", Text, primary_key=True),
    Column("ticked_at", Double, nullable=False),  # when it last came due, or was first seen
    Column("next_at", Double),
    Column("started_at", Double),
    Column("deadline", Double),  # until the jobs that missed it have been withdrawn
    Column("scan_lease", Double),  # set until the run has looked through its folder
    Column("queued", Integer, nullable=False),
    Column("problem", AnyText),
)

# Which image each name in an outbox or the archive belongs to, also after a user collects it.
names = Table(
    "names",
    metadata,
    Column("place", PlaceText, primary_key=True),
    Column("input_sha256", Text, nullable=False),
)

# Folders that have been given a marker. Without it, they are an unmounted share.
roots = Table("roots", metadata, Column("name", Text, primary_key=True))

parts = Table(
    "parts",
    metadata,
    Column("name", Text, primary_key=True),
    Column("kind", Text, nullable=False),
    Column("started_at", Double, nullable=False),
    Column("seen_at", Double, nullable=False),
    Column("device", Text),
    Column("queues", JSON),
    Column("problem", AnyText),
)
