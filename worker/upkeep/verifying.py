"""Compares the archive and the outbox with the hashes that were recorded."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum

from ...config.errors import UnavailableError
from ...config.home import Home, Place
from ...db.catalogue import Catalogue
from ...db.records import Job, Result
from ...storage.local import open_store
from ...storage.roots import Roots


class Kind(StrEnum):
    ORIGINAL = "original"
    RESULT = "result"


class Status(StrEnum):
    INTACT = "intact"
    CHANGED = "changed"
    MISSING = "missing"
    UNREADABLE = "unreadable"


@dataclass(frozen=True)
class Check:
    job: int
    kind: Kind
    path: str
    status: Status
    detail: str | None = None


class Verifier:
    """Safe beside a running daemon. Each file is read once, however many jobs it has had."""

    def __init__(self, home: Home, catalogue: Catalogue) -> None:
        self._home = home
        self._catalogue = catalogue
        self._roots = Roots(home, catalogue)
        self._store = open_store(home)
        self._checked: set[str] = set()  # places as text, which takes a fraction of the memory

    def checks(self) -> Iterator[list[Check]]:
        """For each done job, newest first, the checks of the files that no later job has had."""
        for job, result in self._catalogue.done():
            yield list(self._check_job(job, result))

    def _check_job(self, job: Job, result: Result | None) -> Iterator[Check]:
        if result is None:
            return
        original = job.original
        if original and original.parts[0] == "archive" and str(original) not in self._checked:
            yield self._check(job, Kind.ORIGINAL, original, result.input_sha256)
        if result.superseded_at is None and str(result.output) not in self._checked:
            check = self._check(job, Kind.RESULT, result.output, result.output_sha256)
            if check.status == Status.INTACT or not self._was_replaced(job, result):
                yield check

    def _was_replaced(self, job: Job, result: Result) -> bool:
        """By a worker, since this job's row was read."""
        latest = self._catalogue.made_at(result.output)[-1]
        return latest.job.id != job.id or latest.result != result

    def _check(self, job: Job, kind: Kind, place: Place, sha256: str) -> Check:
        self._checked.add(str(place))
        path = self._home.describe(place)
        try:
            found = self._store.sha256(self._roots.mounted(place))
        except FileNotFoundError:
            return Check(job.id, kind, path, Status.MISSING)
        except (OSError, UnavailableError) as error:
            return Check(job.id, kind, path, Status.UNREADABLE, str(error))
        if found != sha256:
            return Check(job.id, kind, path, Status.CHANGED)
        return Check(job.id, kind, path, Status.INTACT)
