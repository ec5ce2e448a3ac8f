"""The Celery app. A message is only a job's id, and may be lost, late or doubled."""

from typing import Any

from celery import Celery
from celery.loaders.app import AppLoader
from kombu.connection import Connection
from kombu.entity import Queue

from ..config.engines import QUEUES
from ..config.home import Home
from ..config.state import private_folder
from .file_transport import FileTransport
from .redis_url import redis_settings

TASK = "denoised.denoise"
_POLL_SECONDS = 0.05  # the most that the embedded broker adds to a job's wait
_CHILD_START_SECONDS = 300  # a worker's child loads torch and the models, perhaps from a share


class _App(Celery):
    """Connects to its own `broker_url`. Celery would prefer the variable CELERY_BROKER_URL.

    The variable stays set, since the user's `after_job` command may be a Celery client too.
    """

    backend_cls = "disabled"  # or else CELERY_RESULT_BACKEND would choose one

    def connection_for_read(self, url: str | None = None, **options: Any) -> Connection:
        return super().connection_for_read(self.conf.get("broker_url"), **options)

    def connection_for_write(self, url: str | None = None, **options: Any) -> Connection:
        return super().connection_for_write(self.conf.get("broker_url"), **options)


def make_app(home: Home, loader: type[AppLoader] = AppLoader) -> Celery:
    # Without these arguments, Celery would obey CELERY_LOADER and DJANGO_SETTINGS_MODULE.
    app = _App("denoised", loader=loader, fixups=[])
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
        worker_proc_alive_timeout=_CHILD_START_SECONDS,
        worker_lost_wait=1,
        worker_redirect_stdouts=False,
    )
    return app


def clear_embedded_broker(home: Home) -> None:
    """After a power cut its files may be empty. The ledger knows what they said."""
    for message in home.broker.glob("*"):
        message.unlink(missing_ok=True)


def _broker_settings(home: Home) -> dict[str, Any]:
    if home.settings.broker_url:
        return redis_settings(home, home.settings.broker_url.get_secret_value())
    home.create()
    folder = private_folder(home.state, home.broker)
    return {
        "broker_url": "filesystem://localhost",
        "broker_transport": f"{FileTransport.__module__}:{FileTransport.__name__}",
        "broker_transport_options": {
            "data_folder_in": str(folder),
            "data_folder_out": str(folder),
            "polling_interval": _POLL_SECONDS,
        },
    }
