"""A real Redis and a real PostgreSQL on private sockets, for benchmarks and tests."""

import os
import shutil
import subprocess
import tempfile
import time
import uuid
from abc import ABC, abstractmethod
from contextlib import suppress
from pathlib import Path
from typing import Self

import psutil
import psycopg
import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

POSTGRES_PATH = os.pathsep.join(map(str, Path("/usr/lib/postgresql").glob("*/bin")))
_START_SECONDS = 90  # PostgreSQL replays its log after a kill, on a machine that may be busy
_POLL_SECONDS = 0.05


def kill_family(process: psutil.Process) -> None:
    with suppress(psutil.NoSuchProcess):
        for each in (process, *process.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                each.kill()


class _Server(ABC):
    def __init__(self) -> None:
        self._folder = Path(tempfile.mkdtemp())  # a socket's path must be short
        self._process: psutil.Popen | None = None

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
        shutil.rmtree(self._folder, ignore_errors=True)

    def start(self) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while self._process is None or not self._answers():
            if time.monotonic() > deadline:
                raise TimeoutError(f"{type(self).__name__} did not start")
            # PostgreSQL refuses to start until the last of its killed processes has gone.
            if self._process is None or self._process.poll() is not None:
                self._process = self._launch()
            time.sleep(_POLL_SECONDS)

    def kill(self) -> None:
        if self._process:
            kill_family(self._process)
            self._process.wait()
        self._process = None

    @abstractmethod
    def _launch(self) -> psutil.Popen: ...

    @abstractmethod
    def _answers(self) -> bool: ...


class Redis(_Server):
    """Keeps nothing over a restart. `options` are more arguments for redis-server."""

    def __init__(self, *options: str) -> None:
        super().__init__()
        self._options = options
        self._socket = self._folder / "redis.sock"
        self.url = f"redis+socket://{self._socket}"
        self.client = redis.Redis(unix_socket_path=str(self._socket), retry=Retry(NoBackoff(), 0))

    def _launch(self) -> psutil.Popen:
        options = ["--port", "0", "--unixsocket", self._socket, "--save", "", *self._options]
        return psutil.Popen(["redis-server", *options], stdout=subprocess.DEVNULL)

    def _answers(self) -> bool:
        with suppress(redis.ConnectionError):
            return self._socket.exists() and bool(self.client.ping())
        return False


class Postgres(_Server):
    """It does not sync: what it has written outlives its processes, if not the machine."""

    def __init__(self) -> None:
        super().__init__()
        self._user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
        if self._user:
            shutil.chown(self._folder, self._user)
        options = ["--no-sync", "--auth=trust", "--username=test", "--encoding=UTF8"]
        if self._run("initdb", *options).wait():
            raise RuntimeError("initdb failed")

    def new_database(self, encoding: str = "UTF8") -> str:
        """Returns its URL."""
        name = f"test_{uuid.uuid4().hex}"
        with self._connect() as admin:
            options = f"ENCODING '{encoding}' LOCALE 'C' TEMPLATE template0"
            admin.execute(f"CREATE DATABASE {name} {options}".encode())
        return f"postgresql://test@/{name}?host={self._folder}"

    def _launch(self) -> psutil.Popen:
        return self._run("postgres", "-k", str(self._folder), "-h", "", "-F")

    def _answers(self) -> bool:
        with suppress(psycopg.OperationalError), self._connect():
            return True
        return False

    def _connect(self) -> psycopg.Connection:
        return psycopg.connect(
            host=str(self._folder), user="test", dbname="postgres", autocommit=True
        )

    def _run(self, name: str, *options: str) -> psutil.Popen:
        program = shutil.which(name, path=POSTGRES_PATH) or name
        quiet = subprocess.DEVNULL
        command = [program, "-D", "data", *options]
        return psutil.Popen(command, user=self._user, cwd=self._folder, stdout=quiet, stderr=quiet)
