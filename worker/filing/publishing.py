"""Puts a job's result into the outbox.

Each step can be repeated after a crash, and none replaces or removes the only copy of anything.
"""

import logging
from collections.abc import Iterator

from ...config.home import Home, Place, Route
from ...config.outcome import Outcome, PsnrKind
from ...config.treatment import strips_metadata
from ...db.catalogue import Catalogue
from ...db.ledger import Ledger
from ...db.records import Filing, Job, standing
from ...storage.local import open_store
from ...storage.roots import Roots
from ...storage.sidecars import Sidecars
from .claims import unclaimed
from .errors import RedoError
from .removed import RemovedFiles, removed_partial
from .superseding import Superseder

log = logging.getLogger(__name__)


class Publisher:
    def __init__(self, home: Home, ledger: Ledger, roots: Roots) -> None:
        self._roots = roots
        self._store = open_store(home)
        self._sidecars = Sidecars(self._store)
        self._catalogue = Catalogue(ledger.database)
        self._removed = RemovedFiles(self._store, self._catalogue)
        self._superseder = Superseder(home, self._catalogue, roots)

    def partial(self, job: Job, route: Route) -> Place:
        """Where this attempt writes."""
        return self._roots.writable(_partial(job, route, job.attempt))

    def discard_partials(self, job: Job, route: Route) -> None:
        """Remove what earlier attempts wrote. After a power cut, one may have had this number."""
        for attempt in range(1, job.attempt + 1):
            self.discard(_partial(job, route, attempt))

    def discard(self, partial: Place) -> None:
        """Remove what one attempt wrote."""
        self._store.remove(partial)
        self._store.remove(removed_partial(partial))

    def outputs(self, job: Job, route: Route, name: str, outcome: Outcome) -> Iterator[Place]:
        """Where a result of this name may go, in order of preference.

        Reprocessing keeps the old result's name, and its place if a reference shows it was better.
        """
        wanted = route.output
        if wanted.suffix != Place(name).suffix:
            wanted = wanted.with_name(name)
        partial = _partial(job, route, job.attempt)
        if job.target and self._is_beaten(job, outcome):
            return self._superseder.free_places(wanted, partial)
        places = self._store.alternatives(wanted, partial)
        places = unclaimed(self._store, self._catalogue, places, outcome.input_sha256)
        return filter(self._can_take, places)

    def publish(self, job: Job, filing: Filing) -> None:
        """Deliver the result, unless that is done. What lies beside it goes first."""
        if filing.published:
            return
        partial = self._roots.writable(filing.partial)
        output = self._roots.writable(filing.output)
        if self._store.holds(output, filing.output_sha256):
            self._prepare(job, filing)
            self._store.remove(partial)
        elif self._store.exists(partial):
            self._superseder.retire(output, filing.input_sha256)
            if self._store.exists(output):
                raise RedoError("another file took its name")
            self._prepare(job, filing)
            self._store.move(partial, output)
        elif self._can_be_made_again(job):
            raise RedoError("its result was removed before it was published")
        else:
            self._removed.publish(job, filing)

    def _prepare(self, job: Job, filing: Filing) -> None:
        """Retire an old result that has another name, and see to what lies beside the new one."""
        if job.target and job.target != filing.output and not filing.is_superseded:
            self._superseder.retire(job.target, filing.input_sha256)
        self._removed.publish(job, filing)
        if filing.is_superseded:
            return
        if strips_metadata(filing.treatment):
            self._withdraw_sidecars(job, filing)
        else:
            self._sidecars.copy_all(job.place, filing.output, renew=job.target is None)

    def _withdraw_sidecars(self, job: Job, filing: Filing) -> None:
        """Remove copies that an earlier result was given. The original keeps its own."""
        results = filter(None, {filing.output, job.target})
        copies = {sidecar.place for result in results for sidecar in self._sidecars.of(result)}
        if not copies:
            return
        originals = filter(None, {job.place, filing.archive})
        kept = {sidecar.place for original in originals for sidecar in self._sidecars.of(original)}
        digests = set(map(self._store.sha256, kept))
        versions = set(map(self._store.version, kept))
        for copy in copies:
            if self._store.version(copy) in versions:
                continue  # the original's own, seen through a link between the two folders
            if self._store.sha256(copy) in digests:
                self._store.remove(copy)
            else:
                log.warning("%s is not the original's sidecar, and stays despite stripping", copy)

    def _can_take(self, place: Place) -> bool:
        return not self._store.exists(place) or self._superseder.unedited(place) is not None

    def _can_be_made_again(self, job: Job) -> bool:
        version = self._store.version(job.place)
        return version is not None and version.has_size_and_date_of(job.fingerprint)

    def _is_beaten(self, job: Job, outcome: Outcome) -> bool:
        old = standing(self._catalogue.history(job.place))
        return (
            old is not None
            and old.psnr_kind == outcome.psnr_kind == PsnrKind.MEASURED
            and (old.psnr or 0) > (outcome.psnr or 0)
            and self._superseder.unedited(old.output, outcome.input_sha256) is not None
        )


def _partial(job: Job, route: Route, attempt: int) -> Place:
    return route.output.with_name(f".denoised-{job.tag or job.id}-{attempt}.part")
