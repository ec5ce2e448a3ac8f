"""Redis's URL and certificate, and Celery's variables."""

import runpy
import socket
import subprocess
from pathlib import Path

import pytest
from helpers import program

from denoised.config.errors import UnavailableError, UsageError
from denoised.service.server_checks import check_broker
from denoised.worker.broker import TASK, make_app

SERVERS = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "servers.py"))


@pytest.fixture(scope="module")
def tls_redis(tmp_path_factory):
    """Its port, and the private CA that has signed its certificate for the name localhost."""
    program("redis-server")
    folder = tmp_path_factory.mktemp("tls")
    new = [program("openssl"), "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "1"]
    authority = "-subj /CN=ca -keyout ca.key -out ca.pem -addext keyUsage=keyCertSign"
    server = (
        "-subj /CN=redis -keyout redis.key -out redis.pem -CA ca.pem -CAkey ca.key "
        "-addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE"
    )
    for options in (authority, server):
        subprocess.run([*new, *options.split()], cwd=folder, check=True, capture_output=True)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = ["--bind", "127.0.0.1", "--tls-port", str(port), "--tls-auth-clients", "no"]
    options += ["--tls-cert-file", f"{folder}/redis.pem", "--tls-key-file", f"{folder}/redis.key"]
    with SERVERS["Redis"](*options):
        yield port, folder / "ca.pem"


@pytest.mark.parametrize(
    ("host", "query", "refusal"),
    [
        ("localhost", "", "certificate verify failed"),
        ("localhost", "?ssl_check_hostname=false", "certificate verify failed"),
        ("127.0.0.1", "?ssl_ca_certs={ca}", "mismatch"),
        ("localhost", "?ssl_ca_certs={ca}", None),
        ("127.0.0.1", "?ssl_ca_certs={ca}&ssl_check_hostname=false", None),
        ("127.0.0.1", "?ssl_cert_reqs=CERT_NONE", None),
    ],
)
def test_the_certificate_and_its_name_are_verified(make_home, tls_redis, host, query, refusal):
    port, ca = tls_redis
    home = make_home(f"broker_url = 'rediss://{host}:{port}/0{query.format(ca=ca)}'")
    if refusal:
        with pytest.raises(UnavailableError, match=refusal):
            list(check_broker(home))
    else:
        assert [finding.text for finding in check_broker(home)] == ["Redis answers"]


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("localhost:6379", "must start with"),
        ("redis://:hunter2@localhost:port/0", "is not a URL"),
        ("redis://:hunter2@localhost:99999/0", "is not a URL"),
        ("redis://:hunter2@[::1/0", "is not a URL"),
        ("redis://:hunter2@local..host/0", "is not a URL"),
        ("redis://:hunter2;x@localhost/0", "; as %3B"),
        ("redis://:hunter2@localhost/jobs", "databases have numbers"),
        ("redis://localhost/0?password=hunter2", "unknown option"),
        ("rediss://localhost?ssl_cert_reqs=yes", "required, optional or none"),
        ("rediss://localhost?ssl_check_hostname=0", "true or false"),
        ("rediss://localhost?ssl_ca_certs=absent.pem", "there is no file"),
        ("redis+socket://redis.sock", "whole path"),
        ("redis+socket:///absent.sock?db=1", "use virtual_host"),
    ],
)
def test_an_odd_url_is_refused_and_its_password_is_not_shown(make_home, url, message):
    with pytest.raises(UsageError, match=message) as caught:
        make_app(make_home(f"broker_url = '{url}'"))
    assert "hunter2" not in str(caught.value)


def test_celerys_variables_do_not_redirect_a_job(make_home, redis_server, monkeypatch, tmp_path):
    for name in ("BROKER_URL", "BROKER_READ_URL", "BROKER_WRITE_URL", "RESULT_BACKEND"):
        monkeypatch.setenv(f"CELERY_{name}", f"redis+socket://{tmp_path}/absent.sock")
    monkeypatch.setenv("CELERY_LOADER", "absent:Loader")
    app = make_app(make_home(f"broker_url = '{redis_server.url}'"))
    app.send_task(TASK, (1,), queue="awg")
    assert redis_server.client.llen("awg") == 1
    with app.connection_for_read() as connection:
        assert connection.default_channel.queue_declare("awg").message_count == 1
