"""Days in the logs' time zone. Instants are microseconds since the epoch."""

from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from zoneinfo import ZoneInfo

from adcore.features.values import EPOCH

MICROSECOND = timedelta(microseconds=1)
DAY = timedelta(days=1)
HOUR_LENGTH = 3_600_000_000
DAY_LENGTH = 24 * HOUR_LENGTH


@dataclass(frozen=True)
class Calendar:
    timezone: str

    def start(self, day: date) -> int:
        return instant(datetime.combine(day, time(), ZoneInfo(self.timezone)))

    def end(self, day: date) -> int:
        return self.start(day + DAY)

    def local(self, at: int) -> datetime:
        return (EPOCH + at * MICROSECOND).astimezone(ZoneInfo(self.timezone))

    def day_of(self, at: int) -> date:
        return self.local(at).date()

    def yesterday(self) -> date:
        return datetime.now(ZoneInfo(self.timezone)).date() - DAY


def instant(moment: datetime) -> int:
    return round(moment.timestamp() * 1e6)


def days_from(first: date, last: date) -> list[date]:
    return [first + step * DAY for step in range((last - first).days + 1)]
