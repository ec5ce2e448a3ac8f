"""Places the marks of the plots, from 0 to 1 along each axis. `plots.html` draws them."""

import math
from dataclasses import dataclass
from datetime import datetime

from ...db.digest import Pace
from ...db.history import Record

Ticks = list[tuple[float, str]]

_TICKS = 5
_UNITS = {"day": 86400, "hour": 3600, "minute": 60, "second": 1}


@dataclass(frozen=True)
class Axis:
    """Runs between round numbers."""

    low: float
    high: float
    step: float

    @classmethod
    def covering(cls, low: float, high: float) -> "Axis":
        rough = max(1, (high - low) / _TICKS)
        power = 10 ** math.floor(math.log10(rough))
        step = next(power * each for each in (1, 2, 5, 10) if power * each >= rough)
        first = math.floor(low / step)
        return cls(first * step, max(first + 1, math.ceil(high / step)) * step, step)

    def place(self, value: float) -> float:
        return (value - self.low) / (self.high - self.low)

    def ticks(self) -> Ticks:
        count = round((self.high - self.low) / self.step)
        return [(i / count, f"{self.low + i * self.step:,.0f}") for i in range(count + 1)]


@dataclass(frozen=True)
class Scatter:
    """Both axes are alike, so that the diagonal is no change."""

    ticks: Ticks
    points: list[tuple[float, float, Record]]


@dataclass(frozen=True)
class Bars:
    x_ticks: Ticks
    y_ticks: Ticks
    period: str
    bars: list[tuple[float, str]]  # height and caption


def psnr_plot(records: list[Record]) -> Scatter:
    values = [record[key] for record in records for key in ("psnr_input", "psnr")]
    axis = Axis.covering(min(values), max(values))
    points = [(axis.place(r["psnr_input"]), axis.place(r["psnr"]), r) for r in records]
    return Scatter(axis.ticks(), points)


def pace_plot(pace: Pace) -> Bars:
    axis, count = Axis.covering(0, max(pace.counts)), len(pace.counts)
    form = "%H:%M:%S" if pace.step < 60 else "%d %b %H:%M" if pace.step < 86400 else "%Y-%m-%d"
    times = [f"{datetime.fromtimestamp(pace.start + i * pace.step):{form}}" for i in range(count)]
    unit = next(name for name, seconds in _UNITS.items() if seconds <= pace.step)
    units = pace.step // _UNITS[unit]
    return Bars(
        [((i + 0.5) / count, times[i]) for i in range(0, count, math.ceil(count / 3))],
        axis.ticks(),
        unit if units == 1 else f"{units} {unit}s",
        [(axis.place(n), f"{time}: {n:,}") for time, n in zip(times, pace.counts, strict=True)],
    )
