"""Prometheus metrics. They are read from the database, so one address covers a whole cluster."""

from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

from ..config.errors import UnavailableError, UsageError
from ..config.home import Home
from ..config.outcome import PsnrKind
from ..db.monitor import Monitor
from ..db.parts import PartKind
from ..db.status import Status

if TYPE_CHECKING:
    from wsgiref.simple_server import WSGIServer

    from prometheus_client import Metric

Series = dict[tuple[str, ...], float]  # a value for each combination of labels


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
        server, _thread = start_http_server(port, host, registry)
    except (OSError, UnicodeError) as error:  # the second is for a name such as a..b
        cause = f"cannot serve metrics on {host}:{port}: {error}"
        raise UsageError(f"{cause}; change metrics_address") from error
    return server


class _Collector:
    def __init__(self, home: Home) -> None:
        self._monitor = Monitor(home)

    def collect(self) -> Iterator["Metric"]:
        try:
            status = self._monitor.read()
        except (UnavailableError, UsageError):  # away, or unusable
            status = None
        yield _gauge("database_up", "Whether the database answers.", status is not None)
        if status:
            yield from _health(status)
            yield from _work(status)


def _health(status: Status) -> Iterator["Metric"]:
    yield _gauge("problems", "Problems that `dctl status` shows.", len(status.problems))
    alive = Counter(part.kind for part in status.parts)
    parts: Series = {(kind,): alive[kind] for kind in PartKind}
    yield _gauges("parts", "Parts that are alive.", ["kind"], parts)
    unserved = len(status.unserved_queues)
    yield _gauge("unserved_queues", "Queues that have jobs and no worker.", unserved)
    yield _gauge("blocked_jobs", "Jobs that wait for a person to mend something.", status.blocked)
    runs: Series = {(each.name,): each.last_run_at for each in status.schedules if each.last_run_at}
    yield _gauges("last_run_timestamp_seconds", "When a schedule last ran.", ["schedule"], runs)


def _work(status: Status) -> Iterator["Metric"]:
    jobs: Series = {}
    gains: Series = {}
    for noise, counts in status.noises.items():
        for state, count in counts.jobs.items():
            jobs[noise, state] = count
        if counts.gains.mean_psnr_gain is not None:
            gains[noise, PsnrKind.MEASURED] = counts.gains.mean_psnr_gain
        if counts.gains.mean_estimated_gain is not None:
            gains[noise, PsnrKind.ESTIMATED] = counts.gains.mean_estimated_gain
    rate = (status.jobs_per_minute or 0) / 60
    wait = status.oldest_wait_seconds or 0
    yield _gauges("jobs", "Jobs in each state.", ["noise", "state"], jobs)
    yield _gauge("jobs_per_second", "Jobs ended, over the last five minutes.", rate)
    yield _gauge("oldest_wait_seconds", "The age of the oldest queued job.", wait)
    yield _gauges("psnr_gain_decibels", "The mean gain in PSNR.", ["noise", "kind"], gains)


def _gauge(name: str, about: str, value: float) -> "Metric":
    return _gauges(name, about, [], {(): value})


def _gauges(name: str, about: str, labels: list[str], values: Series) -> "Metric":
    from prometheus_client.core import GaugeMetricFamily

    family = GaugeMetricFamily(f"denoised_{name}", about, labels=labels)
    for key, value in values.items():
        family.add_metric(key, float(value))
    return family
