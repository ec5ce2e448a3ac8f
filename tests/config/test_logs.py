import json
import logging

import pytest

from denoised.config.errors import UsageError
from denoised.config.logs import Formatter, about_job
from denoised.db.database import Database
from denoised.worker.broker import make_app


def line(style, message):
    return Formatter("worker", style).format(logging.makeLogRecord({"msg": message}))


def test_an_entry_is_one_line_and_carries_its_job():
    with about_job(7):
        assert line("text", "a\nb").endswith("worker: job 7: a\\nb")
        entry = json.loads(line("json", "a\nb\udcff"))
    assert (entry["job"], entry["part"], entry["message"]) == (7, "worker", "a\nb\udcff")
    assert json.loads(line("json", "idle"))["job"] is None


@pytest.mark.parametrize(
    "url",
    ["redis://:hunter2@h/0", "postgresql://u:a@hunter2@h/d", "redis+socket:///s?password=hunter2"],
)
def test_a_password_is_never_logged(url):
    assert "hunter2" not in line("text", f"cannot reach {url}") + line("json", url)


@pytest.mark.parametrize(
    ("text", "start"),
    [
        ("database_url = 'postgresql://u:a@hunter2@/d?host=/absent'", Database),
        ("broker_url = 'redis://:hunter2/a@localhost/0'", make_app),
    ],
)
def test_a_password_that_breaks_its_url_is_refused_and_not_shown(make_home, text, start):
    with pytest.raises(UsageError, match="password") as caught:
        start(make_home(text))
    assert "hunter2" not in str(caught.value)
