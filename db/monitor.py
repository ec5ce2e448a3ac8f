"""Reads the status again and again, through times when the database is away."""

from ..config.errors import UnavailableError
from ..config.home import Home
from .database import Database
from .status import Status
from .summary import read_status


class Monitor:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._database: Database | None = None

    def read(self) -> Status:
        """After an `UnavailableError`, the next call opens the database afresh."""
        database = self._database or Database(self._home)
        try:
            status = read_status(self._home, database)
        except UnavailableError:
            self._database = None
            database.close()
            raise
        self._database = database
        return status
