"""Which jobs a user has asked for. Light enough to import while options are parsed."""

from dataclasses import dataclass
from datetime import datetime


@dataclass(frozen=True)
class Selection:
    """`noise` is the folder that a file was dropped in, or what was treated in it."""

    states: tuple[str, ...] = ()
    noise: str | None = None
    since: datetime | None = None
    limit: int | None = None  # keeps the newest
    review: bool = False  # keeps the current results that need a look
