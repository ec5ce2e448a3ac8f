"""Compares the archive and the outbox with the hashes that were recorded."""

from collections.abc import Iterator
from dataclasses import dataclass

from ...config.errors import UnavailableError
from ...config.home import Home, Place
from ...db.catalogue import Catalogue
from ...db.records import Job, Result
from ...storage import disk
from ...storage.roots import Roots

ORIGINAL, RESULT = "original", "result"
INTACT, CHANGED, MISSING, UNREADABLE = "intact", "changed", "missing", "unreadable"


@dataclass(frozen=True)
class Check:
    job: int
    kind: str
    path: str
    status: str
    detail: str | None = None


class Verifier:
    """Safe beside a running daemon. Each file is read once, however many jobs it has had."""

    def __init__(self, home: Home, catalogue: Catalogue) -> None:
        self._home, self._catalogue, self._roots = home, catalogue, Roots(home, catalogue)
        self._seen: set[str] = set()

    def checks(self) -> Iterator[list[Check]]:
        """For each done job, newest first, the checks of the files that no later job has had."""
        for job, result in self._catalogue.done():
            yield list(self._check_job(job, result)) if result else []

    def _check_job(self, job: Job, result: Result) -> Iterator[Check]:
        if job.original and job.original.parts[0] == "archive" and self._is_new(job.original):
            yield self._check(job, ORIGINAL, job.original, result.input_sha256)
        if result.superseded_at is None and self._is_new(result.output):
            check = self._check(job, RESULT, result.output, result.output_sha256)
            if check.status == INTACT or not self._was_replaced(job, result):
                yield check

    def _is_new(self, place: Place) -> bool:
        count = len(self._seen)
        self._seen.add(str(place))
        return len(self._seen) > count

    def _was_replaced(self, job: Job, result: Result) -> bool:
        """By a worker, since this job's row was read."""
        *_, (latest, now) = self._catalogue.made_at(result.output)
        return latest.id != job.id or now != result

    def _check(self, job: Job, kind: str, place: Place, digest: str) -> Check:
        detail = None
        try:
            status = INTACT if disk.sha256(self._roots.mounted(place)) == digest else CHANGED
        except FileNotFoundError:
            status = MISSING
        except (OSError, UnavailableError) as error:
            status, detail = UNREADABLE, str(error)
        return Check(job.id, kind, self._home.describe(place), status, detail)
