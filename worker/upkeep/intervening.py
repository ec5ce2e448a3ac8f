"""What an operator does to a job: cancel it, or try it again."""

import os
from pathlib import Path

from ...config.errors import DenoisedError, ImageError
from ...config.files import fingerprint
from ...config.home import Home, Place
from ...config.outcome import State
from ...db.catalogue import Catalogue
from ...db.ledger import Ledger
from ...db.presence import part_name
from ...db.records import LIVE, Arrival, Job
from ...storage import disk
from ...storage.sidecars import carry_sidecars
from ..filing import notes
from ..filing.filer import CANCELLATION, Filer
from ..filing.routes import route_of

_RETRY_SECONDS = 3600  # far longer than moving one file back takes


class DeclinedError(DenoisedError):
    """The job is in no state for what was asked."""


class Intervention:
    def __init__(self, home: Home, ledger: Ledger) -> None:
        self._home, self._ledger = home, ledger
        self._filer, self._catalogue = Filer(home, ledger), Catalogue(ledger.database)

    def cancel(self, job_id: int) -> None:
        """A dropped file goes to `failed`. A worker that has the job publishes nothing."""
        self._find(job_id, State.QUEUED, State.RUNNING)
        name = part_name("dctl")
        if (job := self._ledger.seize(job_id, name)) is None:
            raise DeclinedError("it has already been processed")
        try:
            self._put_aside(job)
        finally:
            self._ledger.expire(worker=name)

    def retry(self, job_id: int) -> None:
        """The job keeps its id and its history, and its file goes back to its inbox."""
        job = self._find(job_id, State.FAILED, State.CANCELLED)
        if job.original is None:
            raise DeclinedError("its file was gone; drop it again")
        if (latest := self._catalogue.history(job.original)[-1].job).id != job.id:
            raise DeclinedError(f"job {latest.id} has had its file since")
        stored, route = self._filer.roots.mounted(job.original), route_of(self._home, job)
        if fingerprint(stored) is None:
            raise DeclinedError(f"its file is no longer at {stored}")
        in_failed = job.original != job.place
        place = self._bring_back(job, stored) if in_failed else job.place
        # Where the watcher was quicker, the file has a new job instead.
        if seen := fingerprint(self._home.locate(place)):
            self._ledger.reopen(job, Arrival(place, route.noise, seen, route.queue))
        noted = job.original if in_failed else notes.free_place(self._filer.roots, job, route)
        notes.remove(self._home.locate(noted), job)

    def _find(self, job_id: int, *states: str) -> Job:
        job = self._ledger.job(job_id)
        if job is None or job.state not in states:
            raise DeclinedError(f"it is {job.state if job else 'gone'}, not {' or '.join(states)}")
        return job

    def _put_aside(self, job: Job) -> None:
        has_route = (job.inbox or job.place.parts[0]) in self._home.inboxes
        if has_route:
            self._filer.discard_partials(job, route_of(self._home, job))
        if job.priority == LIVE and has_route and self._is_in_inbox(job):
            error = ImageError(CANCELLATION, f"Run `dctl retry {job.id}` to process it after all.")
            self._filer.fail(job, route_of(self._home, job), error)
        else:
            self._ledger.finish(job, State.CANCELLED, original=job.original, error=CANCELLATION)

    def _is_in_inbox(self, job: Job) -> bool:
        path = self._home.locate(job.place)
        return path.parent.resolve() == path.parent and fingerprint(path) == job.fingerprint

    def _bring_back(self, job: Job, stored: Path) -> Place:
        dropped = self._home.locate(job.place)
        if not self._home.locate(Place(job.place.parts[0])).is_dir():
            raise DeclinedError(f"the inbox of {dropped} is missing")
        # Or the scheduler might remove the copy in the inbox while we remove the one in `failed`.
        self._catalogue.put_off_recheck(job, _RETRY_SECONDS)
        if job.in_place and self._is_in_inbox(job) and disk.holds(dropped, disk.sha256(stored)):
            carry_sidecars(stored, dropped, move=True)
            stored.unlink()
            return job.place
        place = next(filter(self._is_vacant, disk.numbered(job.place)))
        carry_sidecars(stored, self._home.locate(place), move=True)
        disk.move(stored, self._home.locate(place))
        return place

    def _is_vacant(self, place: Place) -> bool:
        last = self._catalogue.last_dropped([place])
        busy = last is not None and last.job.state in (State.QUEUED, State.RUNNING)
        return not busy and not os.path.lexists(self._home.locate(place))
