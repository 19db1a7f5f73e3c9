"""An evaluation's self-contained HTML page, with its plots."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from matplotlib.axes import Axes
from matplotlib.dates import date2num
from matplotlib.ticker import PercentFormatter

from adcore.evaluation.metrics import VolumePoint
from adcore.files import atomic_write
from adcore.insight.plots import draw_curves
from adcore.logs.calendar import DAY
from adcore.offline.results import Evaluation, Result
from adcore.offline.tables import group_name, night_remarks, shortened, tables_of
from adcore.report.figures import BAD, MODEL_COLORS, RIVAL, as_data_url, draw_calibration, format_date_axis
from adcore.report.rendering import render
from adcore.tables import Interval

_GROUPS_DRAWN = 20
"""The most groups in a plot. More crowd it."""

Point = tuple[float | None, Interval | None]
"""A figure and its interval, where there are such."""


class _Measure(NamedTuple):
    """A figure to plot for each day or group."""

    title: str
    axis: str
    neutral: float
    """The value that means no difference."""
    points: Callable[[Result], list[Point]]
    """Returns a point for each series."""
    series: Sequence[str]


def write_page(title: str, evaluation: Evaluation, path: Path) -> None:
    """Write the page of an evaluation to a file."""
    tables, plots, held = list(tables_of(evaluation)), list(_plots(evaluation)), night_remarks(evaluation)
    page = render(
        "evaluation.html",
        title=title,
        evaluation=evaluation,
        tables=tables,
        plots=plots,
        held=held,
    )
    with atomic_write(path) as temporary:
        temporary.write_text(page, "utf-8")


def _plots(evaluation: Evaluation) -> Iterator[tuple[str, str]]:
    """Yield the title and the `data:` URL of each plot."""
    measures = _measures(evaluation)
    for measure in measures:
        yield f"{measure.title} by day", as_data_url(partial(_draw_by_day, evaluation, measure))
    points = ([VolumePoint(**dict(point)) for point in curve] for curve in evaluation.curves)
    curves = dict(zip(map(shortened, evaluation.models_compared), points, strict=True))
    yield "Calibration by band of scores", as_data_url(lambda panel: draw_calibration(panel, curves))
    yield "Response rate against volume", as_data_url(lambda panel: draw_curves(panel, curves))
    height = 1 + 0.22 * len(evaluation.groups[:_GROUPS_DRAWN])
    for measure in measures if evaluation.by else ():
        yield f"{measure.title} by {evaluation.by}", as_data_url(partial(_draw_by_group, evaluation, measure), height)


def _measures(evaluation: Evaluation) -> list[_Measure]:
    """Return what is plotted: the share of log loss that our model saves, and each model's calibration."""

    def saved(result: Result) -> list[Point]:
        if not (rival := result.against):
            return [(result.gain["log_loss"], None)]
        low, high = rival.log_loss_above_ours or (None, None)
        interval = None if low is None or high is None else (low / rival.log_loss, high / rival.log_loss)
        return [(1 - result.log_loss / rival.log_loss, interval)]

    def calibration(result: Result) -> list[Point]:
        return [(each.predicted_over_observed, each.predicted_over_observed_interval) for each in result.models]

    names = list(map(shortened, evaluation.models_compared))
    rival = names[1] if evaluation.against else "a constant"
    return [
        _Measure("Log loss saved", "above zero is better", 0, saved, [f"{names[0]}, against {rival}"]),
        _Measure("Calibration", "predicted over observed", 1, calibration, names),
    ]


def _draw_by_day(evaluation: Evaluation, measure: _Measure, panel: Axes) -> None:
    """Draw a measure for each day, and shade the days after a backtest's held and failed nights."""
    to_number: Callable[[Any], Any] = date2num
    for place, value, errors, style in _markers(evaluation.days, measure):
        panel.errorbar(to_number(evaluation.days[round(place)].date) + place - round(place), value, errors, **style)
    stale = sorted({night.date + DAY for night in evaluation.nights if night.status in ("held", "failed")})
    for day in stale:
        label = "after a held or failed night" * (day == stale[0])
        panel.axvspan(to_number(day) - 0.5, to_number(day) + 0.5, color=BAD, alpha=0.1, linewidth=0, label=label)
    panel.axhline(measure.neutral, color=RIVAL, linewidth=1)
    first, last = to_number([evaluation.days[0].date, evaluation.days[-1].date])
    panel.set(ylabel=measure.axis, xlim=(first - 0.5, last + 0.5))
    panel.yaxis.set_major_formatter(PercentFormatter(1))
    format_date_axis(panel)
    _add_legend(panel, measure)


def _draw_by_group(evaluation: Evaluation, measure: _Measure, panel: Axes) -> None:
    """Draw a measure for each of the largest groups."""
    groups = evaluation.groups[:_GROUPS_DRAWN]
    for place, value, errors, style in _markers(groups, measure):
        panel.errorbar(value, place, xerr=errors, **style)
    panel.axvline(measure.neutral, color=RIVAL, linewidth=1)
    panel.set_yticks(range(len(groups)), list(map(group_name, groups)))
    panel.set(xlabel=measure.axis, ylim=(len(groups) - 0.5, -0.5))
    panel.xaxis.set_major_formatter(PercentFormatter(1))
    _add_legend(panel, measure)


def _markers(results: Sequence[Result], measure: _Measure) -> Iterator[tuple[float, float, Any, dict[str, Any]]]:
    """Yield each point's place among the results, its value, its error bar and its style. Series stand side by side."""
    for index, result in enumerate(results):
        for series, (value, interval) in enumerate(measure.points(result)):
            if value is not None and result.log_loss_interval:  # a few positives would only stretch the axis
                errors = interval and [[abs(end - value)] for end in interval]
                style = {"fmt": "o", "markersize": 4, "color": MODEL_COLORS[series]}
                yield index + 0.2 * (series - (len(measure.series) - 1) / 2), value, errors, style


def _add_legend(panel: Axes, measure: _Measure) -> None:
    """Name the measure's series above the panel."""
    for name, color in zip(measure.series, MODEL_COLORS, strict=False):
        panel.plot([], [], "o", markersize=4, color=color, label=f" {name}")
    panel.legend(frameon=False, loc="lower left", bbox_to_anchor=(0, 1), borderaxespad=0)
