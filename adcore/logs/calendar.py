"""Days in the logs' time zone. Instants are microseconds since the epoch."""

from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from zoneinfo import ZoneInfo

from adcore.features.values import EPOCH

MICROSECOND = timedelta(microseconds=1)
DAY = timedelta(days=1)
HOUR_LENGTH = 3_600_000_000
"""In microseconds, as are the other lengths."""
DAY_LENGTH = 24 * HOUR_LENGTH
MINUTE_LENGTH = HOUR_LENGTH // 60

Span = tuple[int, int]
"""A start and a stop instant. The stop is excluded."""


@dataclass(frozen=True)
class Calendar:
    """Converts between dates in one time zone and instants."""

    timezone: str

    def start(self, day: date) -> int:
        """Return the instant at which the day starts."""
        return instant(datetime.combine(day, time(), ZoneInfo(self.timezone)))

    def end(self, day: date) -> int:
        """Return the instant at which the day ends, which is the start of the next."""
        return self.start(day + DAY)

    def local(self, at: int) -> datetime:
        """Return an instant as a datetime in this time zone."""
        return (EPOCH + at * MICROSECOND).astimezone(ZoneInfo(self.timezone))

    def day_of(self, at: int) -> date:
        """Return the date in this time zone on which an instant falls."""
        return self.local(at).date()

    def yesterday(self) -> date:
        """Return yesterday's date in this time zone, by the system's clock."""
        return datetime.now(ZoneInfo(self.timezone)).date() - DAY


def instant(moment: datetime) -> int:
    """Return a datetime as microseconds since the epoch."""
    return round(moment.timestamp() * 1e6)


def days_from(first: date, last: date) -> list[date]:
    """Return every date from `first` to `last`, inclusive."""
    return [first + step * DAY for step in range((last - first).days + 1)]
