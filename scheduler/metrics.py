"""Prometheus metrics. They are read from the database, so one address covers a whole cluster."""

from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from typing import TYPE_CHECKING, Any

from ..config.errors import UnavailableError, UsageError
from ..config.home import Home
from ..config.outcome import State
from ..db.database import Database
from ..db.history import Record
from ..db.summary import summarise

if TYPE_CHECKING:
    from wsgiref.simple_server import WSGIServer

    from prometheus_client import Metric

_GAINS = {"measured": "mean_psnr_gain", "estimated": "mean_estimated_gain"}
_PARTS = ("watcher", "scheduler", "worker")


def serve_metrics(home: Home) -> None:
    """In a background thread, where the `metrics_address` setting asks for it."""
    _start(home)


def check_metrics(home: Home) -> None:
    """Raises what `serve_metrics` would, and leaves the port free."""
    if server := _start(home):
        server.shutdown()
        server.server_close()


def _start(home: Home) -> "WSGIServer | None":
    if home.settings.metrics_endpoint is None:
        return None
    try:
        from prometheus_client import CollectorRegistry, start_http_server
    except ImportError as error:
        raise UsageError("metrics_address needs the `metrics` extra of denoised") from error
    host, port = home.settings.metrics_endpoint
    registry = CollectorRegistry()
    registry.register(_Collector(home))
    try:
        return start_http_server(port, host, registry)[0]
    except OSError as error:
        cause = f"cannot serve metrics on {host}:{port}: {error.strerror}"
        raise UsageError(f"{cause}; change metrics_address") from error


class _Collector:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._database: Database | None = None  # opened by the first scrape that finds it up

    def collect(self) -> Iterator["Metric"]:
        try:
            self._database = self._database or Database(self._home)
            summary = summarise(self._home, self._database)
        except UnavailableError:
            summary = None
        yield _gauge("database_up", "Whether the database answers.", summary is not None)
        if summary:
            yield from _health(summary)
            yield from _work(summary)


def _health(summary: Record) -> Iterator["Metric"]:
    alive = Counter(part["kind"] for part in summary["parts"])
    yield _gauge("problems", "Problems that `dctl status` shows.", len(summary["problems"]))
    yield _gauges("parts", "Parts that are alive.", ["kind"], {(k,): alive[k] for k in _PARTS})
    unserved = len(summary["unserved_queues"])
    yield _gauge("unserved_queues", "Queues that have jobs and no worker.", unserved)
    runs = {
        (each["name"],): datetime.fromisoformat(each["last_run_at"]).timestamp()
        for each in summary["schedules"]
        if each["last_run_at"]
    }
    yield _gauges("last_run_timestamp_seconds", "When a schedule last ran.", ["schedule"], runs)


def _work(summary: Record) -> Iterator["Metric"]:
    noises = summary["noises"].items()
    counts = {(noise, state): row[state] for noise, row in noises for state in State}
    yield _gauges("jobs", "Jobs in each state.", ["noise", "state"], counts)
    rate, wait = summary["jobs_per_minute"], summary["oldest_wait_seconds"]
    yield _gauge("jobs_per_second", "Jobs ended, over the last five minutes.", (rate or 0) / 60)
    yield _gauge("oldest_wait_seconds", "The age of the oldest queued job.", wait or 0)
    gains = {
        (noise, kind): row[key]
        for noise, row in noises
        for kind, key in _GAINS.items()
        if row[key] is not None
    }
    yield _gauges("psnr_gain_decibels", "The mean gain in PSNR.", ["noise", "kind"], gains)


def _gauge(name: str, about: str, value: float) -> "Metric":
    return _gauges(name, about, [], {(): value})


def _gauges(name: str, about: str, labels: list[str], values: dict[Any, float]) -> "Metric":
    from prometheus_client.core import GaugeMetricFamily

    family = GaugeMetricFamily(f"denoised_{name}", about, labels=labels)
    for key, value in values.items():
        family.add_metric(key, float(value))
    return family
