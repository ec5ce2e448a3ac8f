"""The Celery app. A message is only a job's id, and may be lost, late or doubled."""

import time
import uuid
from pathlib import Path
from typing import Any

from celery import Celery
from kombu.entity import Queue
from kombu.transport import filesystem
from kombu.utils.json import dumps

from ..config.errors import UsageError
from ..config.home import Home
from ..config.treatment import NOISES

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


class EmbeddedTransport(filesystem.Transport):
    Channel = _Channel


def make_app(home: Home) -> Celery:
    app = Celery("denoised")
    app.conf.update(
        _broker_settings(home),
        task_queues=[Queue(noise, routing_key=noise) for noise in NOISES],
        task_default_queue=NOISES[0],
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


def _broker_settings(home: Home) -> dict[str, Any]:
    if home.settings.broker_url:
        url = home.settings.broker_url.get_secret_value()
        if not url.startswith(("redis://", "rediss://", "redis+socket://")):
            raise UsageError("broker_url must start with redis://, rediss:// or redis+socket://")
        options = {
            "socket_timeout": _SOCKET_SECONDS,
            "socket_connect_timeout": _SOCKET_SECONDS,
            "max_retries": 0,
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
