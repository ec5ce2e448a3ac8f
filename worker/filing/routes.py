"""Where a job's files go, and what is to be done with its image today."""

from dataclasses import replace

from ...config.home import Home, Inbox, Place, Route
from ...config.settings import InboxHandling
from ...config.treatment import StoredTreatment, Treatment, stored_form
from ...db.records import Job


def route_of(home: Home, job: Job) -> Route:
    """Reprocessing handles an original as its inbox would, but leaves it where it is."""
    if job.inbox is None or job.target is None:
        route = home.route(job.place)
        return replace(route, inbox=with_own_treatment(home, route.inbox, job.own_treatment))
    home.locate(Place(job.inbox))  # raises if that inbox has left the settings
    inbox = with_own_treatment(home, home.inboxes[job.inbox], job.own_treatment)
    root, *folders = job.target.parent.parts
    if root == "outbox":
        folders = folders[1:]  # the first is the noise type's
    relative = Place(*folders, job.place.name)
    return Route(replace(inbox, keep=True), job.folder, relative, job.target, {})


def with_own_treatment(home: Home, inbox: Inbox, own: StoredTreatment | None) -> Inbox:
    """`inbox` with those of its settings replaced that a job has of its own."""
    if not own:
        return inbox
    changes = dict(own)
    if changes.get("model"):
        changes["model"] = home.resolve(home.path / changes["model"])
    return replace(inbox, handling=inbox.handling.overridden(changes))


def treatment_of(inbox: Inbox, noise: str, own: StoredTreatment | None) -> Treatment:
    """`inbox` comes from `with_own_treatment`. This adds fields that are no setting, as `sigma`.

    Raises `UsageError` where they do not go together.
    """
    others = {
        name: value for name, value in (own or {}).items() if name not in InboxHandling.model_fields
    }
    return replace(inbox.handling.treatment(noise), **others)


def stored_treatment(inbox: Inbox, noise: str, own: StoredTreatment | None) -> StoredTreatment:
    return stored_form(treatment_of(inbox, noise, own), inbox.handling.encoding())
