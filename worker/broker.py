"""The Celery app. A message is only a job's id, and may be lost, late or doubled."""

import os
import time
import uuid
from contextlib import suppress
from pathlib import Path
from queue import Empty
from typing import Any
from urllib.parse import urlsplit

from celery import Celery
from kombu.entity import Queue
from kombu.transport import filesystem
from kombu.utils.json import dumps, loads

from ..config.engines import QUEUES
from ..config.errors import UsageError
from ..config.home import Home

TASK = "denoised.denoise"
_POLL_SECONDS = 0.05
_SOCKET_SECONDS = 5  # Redis clients otherwise wait for ever


class _Channel(filesystem.Channel):
    supports_fanout = False  # no binding tables on disk, which a crash could leave half-written

    def _put(self, queue: str, payload: Any, **kwargs: Any) -> None:
        """Kombu writes under the final name, where a reader can meet an empty file."""
        partial = Path(str(self.data_folder_out), f"{time.time_ns()}_{uuid.uuid4()}.part")
        partial.write_text(dumps(payload))
        partial.rename(partial.with_suffix(f".{queue}.msg"))

    def _get(self, queue: str) -> Any:
        """Kombu moves a message to the system's temporary folder, where a crash would leave it."""
        folder, suffix = str(self.data_folder_in), f".{queue}.msg"
        for name in sorted(name for name in os.listdir(folder) if name.endswith(suffix)):  # noqa: PTH208
            with suppress(FileNotFoundError, ValueError):  # another worker's, or a power cut's
                text = Path(folder, name).read_text()
                Path(folder, name).unlink()
                return loads(text)
        raise Empty


class EmbeddedTransport(filesystem.Transport):
    Channel = _Channel


def make_app(home: Home) -> Celery:
    app = Celery("denoised")
    app.conf.update(
        _broker_settings(home),
        task_queues=[Queue(name, routing_key=name) for name in QUEUES],
        task_default_queue=QUEUES[0],
        task_ignore_result=True,
        task_publish_retry=False,
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        worker_enable_remote_control=False,
        # The next id is at hand when a job ends, and the rest stay free for other workers.
        worker_prefetch_multiplier=2,
        worker_pool_start_method="spawn",  # torch and CUDA do not survive a fork
        worker_proc_alive_timeout=300,  # its start loads torch and the models
        worker_lost_wait=1,
        worker_redirect_stdouts=False,
    )
    return app


def clear_embedded_broker(home: Home) -> None:
    """After a power cut its files may be empty. The ledger knows what they said."""
    for message in (home.state / "broker").glob("*"):
        message.unlink(missing_ok=True)


def _check_escaping(url: str) -> None:
    """Part of such a password would be taken for the host, and shown in errors."""
    try:
        parts = urlsplit(url)
        is_sound = ("@" not in url or url.count("@") == parts.netloc.count("@")) and parts.port != 0
    except ValueError:
        is_sound = False
    if not is_sound:
        raise UsageError(
            "broker_url is not a URL; in a password, write / as %2F, # as %23, ? as %3F"
        )


def _broker_settings(home: Home) -> dict[str, Any]:
    if home.settings.broker_url:
        url = home.settings.broker_url.get_secret_value()
        if not url.startswith(("redis://", "rediss://", "redis+socket://")):
            raise UsageError("broker_url must start with redis://, rediss:// or redis+socket://")
        _check_escaping(url)
        options = {
            "socket_timeout": _SOCKET_SECONDS,
            "socket_connect_timeout": _SOCKET_SECONDS,
            "max_retries": 0,
            # The ledger sends lost ids again. Kombu's own way to do so also leaks a prefetch slot
            # for each acknowledgement that fails, and then the worker never takes another job.
            "ack_emulation": False,
        }
        return {"broker_url": url, "broker_transport_options": options}
    folder = home.state / "broker"
    folder.mkdir(parents=True, exist_ok=True)
    return {
        "broker_url": "filesystem://localhost",
        "broker_transport": f"{__name__}:EmbeddedTransport",
        "broker_transport_options": {
            "data_folder_in": str(folder),
            "data_folder_out": str(folder),
            "polling_interval": _POLL_SECONDS,
        },
    }
