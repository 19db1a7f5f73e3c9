"""The report's plots, as data: addresses."""

import base64
import io
from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import date

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, DateFormatter
from matplotlib.ticker import MaxNLocator, PercentFormatter

from adcore.evaluation.metrics import LossDifference, VolumePoint
from adcore.insight.freshness import Turnover
from adcore.insight.plots import panels

OURS, RIVAL, BAD = "#2563eb", "#94a3b8", "#dc2626"


def drawn(draw: Callable[[Axes], None], height: float = 3.0) -> str:
    with panels(1, height, 5.2) as (figure, [panel]):
        draw(panel)
        figure.savefig(buffer := io.BytesIO(), format="png", dpi=150, metadata={"Software": None})
    return f"data:image/png;base64,{base64.b64encode(buffer.getvalue()).decode()}"


def draw_calibration(panel: Axes, curve: Sequence[VolumePoint]) -> None:
    """The curve is cumulative, so the differences between its points are bands of score."""
    shares, rates, predicted = np.array([(0, 0, 0), *((p.share, p.rate, p.predicted) for p in curve)]).T
    observed, expected = (np.diff(shares * each) / np.diff(shares) for each in (rates, predicted))
    top = 1.05 * max(observed.max(), expected.max())
    panel.plot([0, top], [0, top], color=RIVAL, linewidth=1)
    panel.plot(expected, observed, "o", color=OURS, markersize=4)
    panel.set(xlabel="predicted rate", ylabel="observed rate")
    for axis in (panel.xaxis, panel.yaxis):
        axis.set_major_formatter(PercentFormatter(1))


def draw_recent_nights(panel: Axes, gains: Mapping[date, float]) -> None:
    panel.plot(list(gains), list(gains.values()), "o-", color=OURS)  # type: ignore[arg-type]
    panel.set(
        ylabel="log loss gained over the constant", ylim=(min(panel.get_ylim()[0], 0), 1.15 * panel.get_ylim()[1])
    )
    panel.yaxis.set_major_formatter(PercentFormatter(1))
    _days_axis(panel)


def draw_days(panel: Axes, values: Mapping[date, float], broken: Collection[date], label: str) -> None:
    panel.bar(list(values), list(values.values()), color=[BAD if day in broken else RIVAL for day in values])  # type: ignore[arg-type]
    panel.set_ylabel(label)
    _days_axis(panel)


def draw_new_levels(panel: Axes, columns: Sequence[Turnover]) -> None:
    for each in columns:
        panel.plot(list(each.new), list(each.new.values()), ".-", label=f" {each.column}")  # type: ignore[arg-type]
    _shares_by_column(panel, "rows on a level never seen before")
    _days_axis(panel)


def draw_lifetimes(panel: Axes, columns: Sequence[Turnover]) -> None:
    for each in columns:
        panel.step(range(len(each.running) + 1), [1, *each.running], where="post", label=f" {each.column}")
    _shares_by_column(panel, "still running")
    panel.set_xlabel("days since launch")
    panel.xaxis.set_major_locator(MaxNLocator(integer=True))


def draw_loss_by_age(panel: Axes, losses: Mapping[int, LossDifference]) -> None:
    means, errors = np.array(list(losses.values())).T
    panel.axhline(0, color=RIVAL, linewidth=1)
    panel.errorbar(list(losses), means, 1.96 * errors, fmt="o-", color=OURS, capsize=3)
    panel.set(xlabel="age of the model in days", ylabel="log loss above the youngest's")
    panel.xaxis.set_major_locator(MaxNLocator(integer=True))
    panel.yaxis.set_major_formatter(PercentFormatter(1))


def _shares_by_column(panel: Axes, label: str) -> None:
    panel.set(ylabel=label, ylim=(0, None))
    panel.yaxis.set_major_formatter(PercentFormatter(1))
    panel.legend(frameon=False)


def _days_axis(panel: Axes) -> None:
    first, last = panel.get_xlim()
    middle = (first + last) / 2
    panel.set_xlim((middle - 2, middle + 2) if last - first > 1000 or last - first < 4 else (first, last))
    panel.xaxis.set_major_locator(AutoDateLocator(minticks=3, maxticks=7))  # type: ignore[no-untyped-call]
    panel.xaxis.set_major_formatter(DateFormatter("%b %d"))  # type: ignore[no-untyped-call]
