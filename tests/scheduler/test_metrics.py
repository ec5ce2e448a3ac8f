import socket
import sys
import threading
from http.client import HTTPConnection

import psutil
import pytest
from helpers import encoded, picture, put, spoil
from histories import queue_files, run_files
from prometheus_client.parser import text_string_to_metric_families

from denoised.config.errors import UsageError
from denoised.scheduler.metrics import check_metrics, serve_metrics


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


def scrape(port):
    connection = HTTPConnection("127.0.0.1", port)
    connection.request("GET", "/metrics")
    families = text_string_to_metric_families(connection.getresponse().read().decode())
    connection.close()
    samples = (sample for family in families for sample in family.samples)
    return {(s.name.removeprefix("denoised_"), *s.labels.values()): s.value for s in samples}


def test_metrics_follow_the_jobs_and_listen_on_loopback(make_home, ledger, denoiser, port):
    home = make_home(f"metrics_address = {port}")
    check_metrics(home)
    serve_metrics(home)
    assert scrape(port)["parts", "worker"] == scrape(port)["blocked_jobs",] == 0
    put(home.roots["references"] / "awg/a.png", encoded(picture()))
    run_files(home, ledger, denoiser, {"awg/a.png": encoded(spoil(picture()))})
    queue_files(home, ledger, {"jpeg/b.jpg": b"later"})
    found = scrape(port)
    assert found["jobs", "awg", "done"] == found["jobs", "jpeg", "queued"] == 1
    assert found["psnr_gain_decibels", "measured", "awg"] > 5
    assert found["database_up",] == found["problems",] == found["unserved_queues",] == 1
    ours = [c.laddr for c in psutil.Process().net_connections() if c.status == "LISTEN"]
    assert [address.ip for address in ours if address.port == port] == ["127.0.0.1"]
    with pytest.raises(UsageError, match="change metrics_address"):
        check_metrics(home)


def test_a_database_that_is_down_is_a_metric(make_home, port, tmp_path):
    url = f"postgresql://a@/b?host={tmp_path}"
    serve_metrics(make_home(f"metrics_address = {port}\ndatabase_url = '{url}'"))
    assert scrape(port) == {("database_up",): 0}


def test_the_extra_is_needed_only_with_the_setting(make_home, port, monkeypatch):
    monkeypatch.setitem(sys.modules, "prometheus_client", None)
    before = set(threading.enumerate())
    serve_metrics(make_home())
    assert set(threading.enumerate()) <= before
    with pytest.raises(UsageError, match="`metrics` extra"):
        serve_metrics(make_home(f"metrics_address = {port}"))
