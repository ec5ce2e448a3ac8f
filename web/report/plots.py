"""Places the marks of the plots, from 0 to 1 along each axis. `plots.html` draws them."""

import math
from dataclasses import dataclass
from datetime import datetime

from ...db.digest import DAY, HOUR, MINUTE, Pace
from ...db.history import JobRecord

Ticks = list[tuple[float, str]]  # the position and the label of each

_MOST_INTERVALS = 5
_TIME_LABELS = 3  # more would run into one another
_UNITS = {"day": DAY, "hour": HOUR, "minute": MINUTE, "second": 1}


@dataclass(frozen=True)
class Axis:
    """Runs between round numbers."""

    low: float
    high: float
    step: float

    @classmethod
    def covering(cls, low: float, high: float) -> "Axis":
        rough = max(1, (high - low) / _MOST_INTERVALS)
        power = 10 ** math.floor(math.log10(rough))
        step = next(power * each for each in (1, 2, 5, 10) if power * each >= rough)
        first = math.floor(low / step)
        last = max(first + 1, math.ceil(high / step))
        return cls(first * step, last * step, step)

    def place(self, value: float) -> float:
        return (value - self.low) / (self.high - self.low)

    def ticks(self) -> Ticks:
        count = round((self.high - self.low) / self.step)
        return [(i / count, f"{self.low + i * self.step:,.0f}") for i in range(count + 1)]


@dataclass(frozen=True)
class Point:
    x: float
    y: float
    job: JobRecord


@dataclass(frozen=True)
class Scatter:
    """Both axes are alike, so that the diagonal is no change."""

    ticks: Ticks
    points: list[Point]


@dataclass(frozen=True)
class Bar:
    height: float
    caption: str


@dataclass(frozen=True)
class Bars:
    x_ticks: Ticks
    y_ticks: Ticks
    period: str
    bars: list[Bar]


def psnr_plot(jobs: list[JobRecord]) -> Scatter:
    """PSNR after against before, of the jobs that have both."""
    in_decibels = []
    for job in jobs:
        outcome = job.outcome
        if outcome and outcome.psnr_input is not None and outcome.psnr is not None:
            in_decibels.append(Point(outcome.psnr_input, outcome.psnr, job))
    values = [value for point in in_decibels for value in (point.x, point.y)]
    axis = Axis.covering(min(values), max(values))
    points = [Point(axis.place(each.x), axis.place(each.y), each.job) for each in in_decibels]
    return Scatter(axis.ticks(), points)


def pace_plot(pace: Pace) -> Bars:
    axis = Axis.covering(0, max(pace.counts))
    steps = len(pace.counts)
    label_every = math.ceil(steps / _TIME_LABELS)
    x_ticks = []
    bars = []
    for index, count in enumerate(pace.counts):
        start = datetime.fromtimestamp(pace.start + index * pace.step)
        label = start.strftime(_time_format(pace.step))
        bars.append(Bar(axis.place(count), f"{label}: {count:,}"))
        if index % label_every == 0:
            x_ticks.append(((index + 0.5) / steps, label))
    return Bars(x_ticks, axis.ticks(), _period(pace.step), bars)


def _time_format(step: int) -> str:
    if step < MINUTE:
        return "%H:%M:%S"
    if step < DAY:
        return "%d %b %H:%M"
    return "%Y-%m-%d"


def _period(step: int) -> str:
    """Such as "hour" or "5 minutes"."""
    unit = next(name for name, seconds in _UNITS.items() if seconds <= step)
    count = step // _UNITS[unit]
    if count == 1:
        return unit
    return f"{count} {unit}s"
