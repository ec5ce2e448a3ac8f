"""How a job is to be handled, and a fingerprint of that for telling when it has changed."""

import json
from dataclasses import replace

from ...config.home import Home, Place, Route
from ...config.settings import InboxHandling
from ...db.records import Job


def route_of(home: Home, job: Job) -> Route:
    """Reprocessing handles an original as its inbox would, but leaves it where it is."""
    if job.inbox is None or job.target is None:
        return home.route(job.place)
    home.locate(Place(job.inbox))
    inbox, (root, *below) = replace(home.inboxes[job.inbox], keep=True), job.target.parts
    folders = below[root == "outbox" : -1]
    return Route(inbox, job.folder, Place(*folders, job.place.name), job.target, {})


def recipe(handling: InboxHandling, noise: str) -> str:
    """The settings that shape a result. The weights that did are recorded apart."""
    model = handling.model and handling.model.name
    return json.dumps(
        [noise, handling.engine, model, handling.strength, *vars(handling.encoding()).values()]
    )
