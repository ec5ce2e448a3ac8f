"""A schedule's `cron` line, as Celery's `crontab` reads it."""

import re
from datetime import UTC, datetime

from celery import Celery
from celery.schedules import ParseException, crontab, crontab_parser
from celery.utils.time import remaining

from ..config.errors import UsageError
from ..config.settings import Schedule

_DAYS_A_WEEK = 7
_SEVEN = re.compile(r"(?<![\d/])0?7(?!\d)")  # as a weekday, and not as the step after a slash


def parse_cron(name: str, schedule: Schedule) -> crontab:
    minute, hour, day, month, weekday = schedule.cron.split()
    if "*" not in (day, weekday):
        # cron would run when either matches, and Celery only when both do.
        raise UsageError(f"schedules.{name}.cron: give days of the month or of the week, not both")
    clock = Celery(set_as_current=False, loader="app", fixups=[])
    clock.conf.update(timezone=schedule.timezone)
    try:
        return crontab(minute, hour, _weekdays(weekday), day, month, app=clock)
    except (ValueError, ParseException) as error:
        raise UsageError(f"schedules.{name}.cron: {' '.join(str(error).split())}") from None


def next_tick(cron: crontab, after: float) -> int:
    """The first of its times that follows `after`. Both are seconds since the epoch."""
    start, step, now = cron.remaining_delta(datetime.fromtimestamp(after, UTC))
    return round(now.timestamp() + remaining(start, step, now).total_seconds())


def _weekdays(field: str) -> set[int]:
    """Sunday is 0 or 7 in cron, but only 0 in Celery."""
    days: set[int] = set()
    for term in field.split(","):
        # Other terms keep the week of seven days, which matters where a range wraps around.
        count = _DAYS_A_WEEK + 1 if _SEVEN.search(term) else _DAYS_A_WEEK
        days.update(day % _DAYS_A_WEEK for day in crontab_parser(count).parse(term))
    return days
