"""Whether an original's result is still what today's settings and models would make of it."""

from dataclasses import dataclass
from enum import StrEnum

from ...config.errors import UsageError
from ...config.files import Fingerprint
from ...config.home import Home, Inbox, Place
from ...config.model_files import current_labels, detector_label
from ...config.noises import AUTO
from ...config.outcome import State
from ...config.treatment import StoredTreatment, Treatment
from ...db.records import OPEN, Entry, Job, Result, standing
from ...storage.local import open_store
from ...storage.roots import Roots
from ..filing.routes import stored_treatment, treatment_of, with_own_treatment


class Reason(StrEnum):
    """Why an original is to be processed again."""

    NEW = "never processed"
    CHANGED = "file changed"
    SETTINGS = "settings changed"
    MODEL = "model changed"
    MISSING = "result missing"
    FORCED = "forced"


class Skip(StrEnum):
    """Why it is not."""

    FRESH = "up to date"
    BUSY = "already queued"
    FAILED_BEFORE = "failed before"
    ORPHANED = "its inbox has left the settings"


@dataclass(frozen=True, kw_only=True)
class Original:
    """A file that could be reprocessed, with all that is known of it."""

    place: Place
    version: Fingerprint
    history: list[Entry]  # oldest first
    inbox: str  # whose settings apply
    noise: str

    @property
    def is_archived(self) -> bool:
        return self.place.parts[0] == "archive"

    @property
    def history_of_version(self) -> list[Entry]:
        return [entry for entry in self.history if not self.has_changed_since(entry.job)]

    @property
    def own_treatment(self) -> StoredTreatment | None:
        """What was last chosen for this version of the file alone, and then carried out."""
        for job, _ in reversed(self.history_of_version):
            if job.state == State.DONE:
                return job.own_treatment
        return None

    def has_changed_since(self, job: Job) -> bool:
        """In the archive a change is damage, which is for `dctl verify` to find."""
        return not self.is_archived and not self.version.has_size_and_date_of(job.fingerprint)


class Staleness:
    def __init__(self, home: Home, roots: Roots, *, force: bool, restore_missing: bool) -> None:
        self._home = home
        self._roots = roots
        self._force = force
        self._restore_missing = restore_missing
        self._store = open_store(home)
        self._labels: dict[Treatment, set[str]] = {}

    def of(self, original: Original) -> Reason | Skip:
        if original.inbox not in self._home.inboxes:
            return Skip.ORPHANED
        if any(job.state in OPEN for job, _ in original.history):
            return Skip.BUSY
        if self._force:
            return Reason.FORCED
        ended = [each for each in original.history if each.job.state != State.CANCELLED]
        if not ended:
            return Reason.NEW
        job, result = ended[-1]
        if original.has_changed_since(job):
            return Reason.CHANGED
        if job.state == State.FAILED or result is None:
            return Skip.FAILED_BEFORE
        return self._of_result(original, result)

    def _of_result(self, original: Original, result: Result) -> Reason | Skip:
        own = original.own_treatment
        inbox = with_own_treatment(self._home, self._home.inboxes[original.inbox], own)
        try:
            if result.treatment != stored_treatment(inbox, original.noise, own):
                return Reason.SETTINGS
        except UsageError:  # today's engine does not treat this noise; the job will say so
            return Reason.SETTINGS
        used = {label for label in (result.model or "").split(", ") if "@" in label}
        if used - self._current_labels(inbox):
            return Reason.MODEL
        treatment = treatment_of(inbox, original.noise, own)
        was_detected = not treatment.noises and not treatment.model
        if was_detected and result.details.get("detector") != detector_label():
            return Reason.MODEL
        if self._restore_missing and self._is_missing(original):
            return Reason.MISSING
        return Skip.FRESH

    def _current_labels(self, inbox: Inbox) -> set[str]:
        """Remembered, since finding them hashes every model file."""
        treatment = inbox.handling.treatment(AUTO)
        if treatment not in self._labels:
            self._labels[treatment] = current_labels(treatment, self._home.models)
        return self._labels[treatment]

    def _is_missing(self, original: Original) -> bool:
        result = standing(original.history)
        return result is None or not self._store.exists(self._roots.mounted(result.output))
