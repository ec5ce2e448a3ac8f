"""The daemon's processes and their heartbeats. Light, so that `dctl status` starts quickly."""

from enum import StrEnum

BEAT_SECONDS = 3
SILENT_SECONDS = 4 * BEAT_SECONDS  # a part that has missed this many heartbeats counts as dead
STARTING = "starting"  # a worker's device, until it has loaded torch and chosen one


class PartKind(StrEnum):
    WATCHER = "watcher"
    SCHEDULER = "scheduler"
    WORKER = "worker"
