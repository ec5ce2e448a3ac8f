"""Holds each file back until it has stopped changing."""

from collections import OrderedDict
from pathlib import Path

from ..config.files import Fingerprint, fingerprint


class Settler:
    """Judges by this process's clock, since a share's clock or a copied date may say anything."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._pending: OrderedDict[str, tuple[Fingerprint, float]] = OrderedDict()  # soonest first

    def __len__(self) -> int:
        return len(self._pending)

    def notice(self, path: Path, now: float) -> None:
        """Start or restart the wait for `path`, unless it is as it was last seen."""
        seen, known = _look(path), self._pending.get(str(path))
        if known and known[0] == seen:
            return
        self._pending.pop(str(path), None)
        if seen:
            self._pending[str(path)] = seen, now + self._seconds

    def next_due(self) -> float | None:
        return next((due for _, due in self._pending.values()), None)

    def take(self, now: float, most: int) -> list[tuple[Path, Fingerprint]]:
        """Up to `most` files that have been unchanged for the whole wait."""
        settled = []
        for _ in range(min(most, len(self._pending))):
            if (self.next_due() or 0) > now:
                break
            name, (seen, _) = self._pending.popitem(last=False)
            if _look(path := Path(name)) == seen:
                settled.append((path, seen))
            else:
                self.notice(path, now)
        return settled


def _look(path: Path) -> Fingerprint | None:
    try:
        return fingerprint(path)
    except OSError:
        return None  # a busy or forbidden share: the next scan finds the file again
