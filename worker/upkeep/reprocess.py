"""Finds the originals in a folder whose results are stale, and queues them behind live work."""

import os
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import islice
from pathlib import Path

from ...config.errors import UnavailableError, UsageError
from ...config.files import Fingerprint, fingerprint, walk
from ...config.home import COMPANIONS, Home, Place
from ...config.model_files import current_labels
from ...config.noises import AUTO, NOISES
from ...config.outcome import State
from ...db.catalogue import Catalogue
from ...db.ledger import Ledger
from ...db.records import Arrival, Entry, Redo, standing
from ...imaging.writing import IMAGE_SUFFIXES
from ...storage.roots import Roots
from ..filing.routes import recipe

NEW, CHANGED, SETTINGS, MODEL, MISSING, FORCED = _REASONS = (
    "never processed",
    "file changed",
    "settings changed",
    "model changed",
    "result missing",
    "forced",
)
FRESH, BUSY, FAILED_BEFORE, ORPHANED = (
    "up to date",
    "already queued",
    "failed before",
    "its inbox has left the settings",
)
_BATCH = 500


@dataclass(frozen=True)
class Scope:
    """`folder` may also be one file. `noise` is for folders that are not the daemon's own."""

    folder: Path
    noise: str | None = None
    restore_missing: bool = False
    force: bool = False


@dataclass(frozen=True)
class Stale:
    reason: str
    redo: Redo


@dataclass
class Findings:
    """What a survey passed over."""

    skipped: Counter[str] = field(default_factory=Counter)
    unreadable: list[OSError] = field(default_factory=list)


def check_scope(home: Home, scope: Scope) -> None:
    """Only originals that stay where they are can be reprocessed, and never results."""
    root = home.places(scope.folder)[0].parts[0]
    own = root == "archive" or (root in home.inboxes and home.inboxes[root].keep)
    if own and scope.noise:
        raise UsageError(f"files in {scope.folder} keep the noise type that they were dropped as")
    for name, folder in () if own else (*home.roots.items(), ("state", home.state)):
        if folder.is_relative_to(scope.folder) or scope.folder.is_relative_to(folder):
            raise UsageError(
                f"{scope.folder} overlaps {name} ({folder}); reprocess the archive, "
                "an inbox that keeps its files, or a folder apart from the daemon's"
            )


class Survey:
    """One pass over a folder. It only reads, and so a later pass takes up where this one stops."""

    def __init__(self, home: Home, ledger: Ledger, scope: Scope) -> None:
        check_scope(home, scope)
        self._home, self._scope, self._catalogue = home, scope, Catalogue(ledger.database)
        self._roots, self._place = Roots(home, self._catalogue), home.places(scope.folder)[0]
        self._root = self._place.parts[0]
        self._labels = cache(self._current_labels)
        self.findings = Findings()

    def batches(self, most: int | None = None) -> Iterator[list[Stale]]:
        """What is stale among each few hundred files, up to `most` in all."""
        places = self._places()
        while most != 0 and (batch := list(islice(places, _BATCH))):
            histories = self._catalogue.histories(batch)
            judged = (self._judge(place, histories.get(place, [])) for place in batch)
            stale = list(islice(filter(None, judged), most))
            most = most and most - len(stale)
            yield stale

    def _places(self) -> Iterator[Place]:
        folder = self._roots.mounted(self._place)
        if not folder.exists() and self._place != Place("archive"):
            raise UnavailableError(f"{folder} is missing: check the path, or mount the share")
        kept_with_originals = [("archive", f"{kind}s") for kind in COMPANIONS]
        for path in walk(folder, self.findings.unreadable) if folder.is_dir() else [folder]:
            place = self._place / path.relative_to(folder)
            if place.parts[:2] not in kept_with_originals:
                yield place

    def _judge(self, place: Place, history: Sequence[Entry]) -> Stale | None:
        if not history and place.suffix.lower() not in IMAGE_SUFFIXES:
            return None
        try:
            seen = fingerprint(self._home.locate(place))
        except OSError as error:
            self.findings.unreadable.append(error)
            return None
        if seen is None:
            return None
        inbox, noise = self._handling(place, history)
        verdict = self._verdict(seen, history, inbox, noise)
        if verdict in _REASONS:
            return Stale(verdict, self._redo(place, seen, history, inbox, noise))
        self.findings.skipped[verdict] += 1
        return None

    def _handling(self, place: Place, history: Sequence[Entry]) -> tuple[str, str]:
        """The inbox whose settings apply, and the noise type."""
        if self._root in self._home.inboxes:
            return self._root, self._home.route(place).noise
        if history:
            job = history[-1].job
            return job.inbox or job.place.parts[0], self._scope.noise or job.folder
        return "inbox", self._archived_as(place) or self._scope.noise or AUTO

    def _archived_as(self, place: Place) -> str | None:
        root, *folders = place.parent.parts
        return folders[0] if root == "archive" and folders and folders[0] in NOISES else None

    def _verdict(self, seen: Fingerprint, history: Sequence[Entry], inbox: str, noise: str) -> str:
        if inbox not in self._home.inboxes:
            return ORPHANED
        if any(job.state in (State.QUEUED, State.RUNNING) for job, _ in history):
            return BUSY
        if self._scope.force:
            return FORCED
        job, result = next(
            (e for e in history[::-1] if e.job.state in (State.DONE, State.FAILED)), (None, None)
        )
        if job is None:
            return NEW
        if self._has_changed(seen, job.fingerprint):
            return CHANGED
        if job.state == State.FAILED or result is None:
            return FAILED_BEFORE
        if result.treatment != recipe(self._home.inboxes[inbox].handling, noise):
            return SETTINGS
        used = {label for label in (result.model or "").split(", ") if "@" in label}
        if used - self._labels(inbox):
            return MODEL
        return MISSING if self._scope.restore_missing and self._is_missing(history) else FRESH

    def _has_changed(self, seen: Fingerprint, then: Fingerprint) -> bool:
        """In the archive a change is damage, which is for `dctl verify` to find."""
        return self._root != "archive" and seen[:2] != then[:2]

    def _is_missing(self, history: Sequence[Entry]) -> bool:
        result = standing(history)
        return result is None or not os.path.lexists(self._roots.mounted(result.output))

    def _current_labels(self, inbox: str) -> set[str]:
        treatment = self._home.inboxes[inbox].handling.treatment(AUTO)
        return current_labels(treatment, self._home.models)

    def _redo(
        self, place: Place, seen: Fingerprint, history: Sequence[Entry], inbox: str, noise: str
    ) -> Redo:
        archived = self._root == "archive" and bool(history)  # and so known to be whole
        changed_at = 0 if archived else min(time.time(), seen.changed_ns / 1e9)
        settled_at = changed_at + self._home.settings.settle_seconds
        same = [e for e in history if not self._has_changed(seen, e.job.fingerprint)]
        kept = {
            kind: next(filter(None, (getattr(job, kind) for job, _ in same[::-1])), None)
            for kind in COMPANIONS
        }
        return Redo(
            Arrival(place, noise, seen, self._home.inboxes[inbox].queue(noise)),
            inbox=inbox,
            target=self._target(place, noise, history, same),
            unchanged_since=changed_at,
            not_before=settled_at if settled_at > time.time() else 0,
            **kept,
        )

    def _target(
        self, place: Place, noise: str, history: Sequence[Entry], same: Sequence[Entry]
    ) -> Place:
        """The result of this version of the file, or else the name that a first one would have."""
        result = standing(history)
        if result and result.output.parts[0] in self._home.roots:
            return result.output if standing(same) else result.output.with_name(place.name)
        if self._root in self._home.inboxes:
            return self._home.route(place).output
        if self._root == "archive":
            return Place("outbox", noise, *place.parts[2 if self._archived_as(place) else 1 :])
        below = place.name if place == self._place else place.relative_to(self._place)
        return Place("outbox", noise, below)
