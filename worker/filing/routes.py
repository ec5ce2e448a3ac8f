"""How a job is to be handled, and a fingerprint of that for telling when it has changed."""

from dataclasses import replace

from ...config.errors import UsageError
from ...config.home import Home, Place, Route
from ...config.settings import InboxHandling
from ...config.treatment import StoredTreatment, stored_form
from ...db.records import Job


def route_of(home: Home, job: Job) -> Route:
    """Reprocessing handles an original as its inbox would, but leaves it where it is."""
    if job.inbox is None or job.target is None:
        return home.route(job.place)
    home.locate(Place(job.inbox))
    inbox, (root, *below) = replace(home.inboxes[job.inbox], keep=True), job.target.parts
    folders = below[root == "outbox" : -1]
    return Route(inbox, job.folder, Place(*folders, job.place.name), job.target, {})


def recipe(handling: InboxHandling, noise: str) -> StoredTreatment | None:
    """The settings that shape a result. None if the engine does not treat this noise."""
    try:
        return stored_form(handling.treatment(noise), handling.encoding())
    except UsageError:
        return None
