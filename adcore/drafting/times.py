"""Guessing, from a sample of the logs as text, how times are written and which days are whole."""

from collections.abc import Sequence
from datetime import UTC, date, datetime

import pyarrow as pa

from adcore.features.inputs import Inputs
from adcore.features.values import YEARS
from adcore.logs.calendar import DAY, HOUR_LENGTH, Calendar, instant

_TIME_FORMATS = (None, "%Y%m%d%H%M%S%g", "%Y%m%d%H%M%S", "%y%m%d%H")
_UTC = Calendar("UTC")


def time_formats(sample: pa.Table) -> dict[str, str | None]:
    """The columns that read as times, each with its format."""
    formats: dict[str, str | None] = {}
    for name in sample.column_names:
        values = sample[name][:200].to_pylist()
        width = {len(value) for value in values if value}
        for form in _TIME_FORMATS:
            fits = not form or width == {len(datetime(2000, 1, 1).strftime(form.replace("%g", "000")))}
            if fits and _times(values, form):
                formats.setdefault(name, form)
    return formats


def last_full_day(last: int, sample: pa.Table, time: str, time_format: str | None) -> date:
    """The last day counts if its rows go on about as late as those of the days before."""
    day = _UTC.day_of(last)
    earlier = [
        at for at in _times(sample[time][:: len(sample) // 5000 + 1].to_pylist(), time_format) if at < _UTC.start(day)
    ]
    latest = max((at - _UTC.start(_UTC.day_of(at)) for at in earlier), default=0)
    return day if last - _UTC.start(day) >= latest - HOUR_LENGTH else day - DAY


def _times(values: Sequence[str | None], time_format: str | None) -> list[int]:
    """Empty unless every value is a time."""
    try:
        times = [Inputs((), time_format=time_format).local_time(value) for value in values if value]
    except ValueError:
        return []
    latest = datetime(YEARS.stop, 1, 1, tzinfo=UTC) if time_format else datetime.now(UTC) + 365 * DAY
    return [instant(time) for time in times] if all(time <= latest for time in times) else []
