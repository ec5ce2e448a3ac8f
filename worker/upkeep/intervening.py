"""What an operator does to a job: cancel it, or try it again."""

from ...config.errors import DenoisedError, ImageError
from ...config.home import Home, Place
from ...config.outcome import State
from ...db.catalogue import Catalogue
from ...db.ledger import Ledger
from ...db.presence import part_name
from ...db.records import LIVE, OPEN, Arrival, Job
from ...storage.local import open_store
from ...storage.roots import Roots
from ...storage.sidecars import Sidecars
from ..filing.archiving import CANCELLATION, Archiver
from ..filing.notes import Notes
from ..filing.publishing import Publisher
from ..filing.routes import route_of

_RETRY_SECONDS = 3600  # far longer than moving one file back takes


class DeclinedError(DenoisedError):
    """The job is in no state for what was asked."""


class Intervention:
    def __init__(self, home: Home, ledger: Ledger) -> None:
        self._home = home
        self._ledger = ledger
        self._store = open_store(home)
        self._catalogue = Catalogue(ledger.database)
        self._roots = Roots(home, self._catalogue)
        self._sidecars = Sidecars(self._store)
        self._notes = Notes(self._store, self._roots)
        self._publisher = Publisher(home, ledger, self._roots)
        self._archiver = Archiver(home, ledger, self._roots)

    def cancel(self, job_id: int) -> None:
        """A dropped file goes to `failed`. A worker that has the job publishes nothing."""
        self._find(job_id, *OPEN)
        name = part_name("dctl")
        job = self._ledger.seize(job_id, name)
        if job is None:
            raise DeclinedError("it has already been processed")
        try:
            self._put_aside(job)
        finally:
            self._ledger.expire(worker=name)

    def retry(self, job_id: int) -> None:
        """The job keeps its id and its history, and its file goes back to its inbox."""
        job = self._find(job_id, State.FAILED, State.CANCELLED)
        stored = self._stored_file(job)
        route = route_of(self._home, job)
        if stored == job.place:
            place = job.place
            noted = self._notes.free_place(job, route)
        else:
            place = self._bring_back(job, stored)
            noted = stored
        # Where the watcher was quicker, the file has a new job instead.
        if version := self._store.version(place):
            self._ledger.reopen(job, Arrival(place, route.noise, version, route.queue))
        self._notes.remove(noted, job)

    def _find(self, job_id: int, *states: State) -> Job:
        job = self._ledger.job(job_id)
        wanted = " or ".join(states)
        if job is None:
            raise DeclinedError(f"it is gone, not {wanted}")
        if job.state not in states:
            raise DeclinedError(f"it is {job.state}, not {wanted}")
        return job

    def _stored_file(self, job: Job) -> Place:
        if job.original is None:
            raise DeclinedError("its file was gone; drop it again")
        latest = self._catalogue.history(job.original)[-1].job
        if latest.id != job.id:
            raise DeclinedError(f"job {latest.id} has had its file since")
        if self._store.version(self._roots.mounted(job.original)) is None:
            raise DeclinedError(f"its file is no longer at {self._home.describe(job.original)}")
        return job.original

    def _put_aside(self, job: Job) -> None:
        inbox = job.inbox or job.place.parts[0]
        if inbox in self._home.inboxes:
            route = route_of(self._home, job)
            self._publisher.discard_partials(job, route)
            if job.priority == LIVE and self._is_in_inbox(job):
                remedy = f"Run `dctl retry {job.id}` to process it after all."
                self._archiver.fail(job, route, ImageError(CANCELLATION, remedy))
                return
        self._ledger.finish(job, State.CANCELLED, original=job.original, error=CANCELLATION)

    def _is_in_inbox(self, job: Job) -> bool:
        if self._store.is_linked(job.place.parent):
            return False
        return self._store.version(job.place) == job.fingerprint

    def _bring_back(self, job: Job, stored: Place) -> Place:
        if not self._store.is_folder(Place(job.place.parts[0])):
            raise DeclinedError(f"the inbox of {self._home.describe(job.place)} is missing")
        # Or the scheduler might remove the copy in the inbox while we remove the one in `failed`.
        self._catalogue.put_off_recheck(job, _RETRY_SECONDS)
        has_copy = job.in_place and self._is_in_inbox(job)
        if has_copy and self._store.holds(job.place, self._store.sha256(stored)):
            self._sidecars.move_all(stored, job.place)
            self._store.remove(stored)
            return job.place
        place = next(filter(self._is_vacant, self._store.alternatives(job.place, stored)))
        self._sidecars.move_all(stored, place)
        self._store.move(stored, place)
        return place

    def _is_vacant(self, place: Place) -> bool:
        last = self._catalogue.last_dropped([place])
        is_busy = last is not None and last.state in OPEN
        return not is_busy and not self._store.exists(place)
