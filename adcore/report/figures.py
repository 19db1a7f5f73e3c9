"""The report's plots, and their encoding as `data:` URLs to embed in the page."""

import base64
import io
from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import date

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import DateFormatter
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.ticker import MaxNLocator, PercentFormatter

from adcore.evaluation.metrics import Estimate, VolumePoint
from adcore.insight.freshness import Turnover
from adcore.insight.plots import panels

OURS, RIVAL, BAD = "#2563eb", "#94a3b8", "#dc2626"
MODEL_COLORS = OURS, "#ea580c"


def as_data_url(draw: Callable[[Axes], None], height: float = 3.0) -> str:
    """Call `draw` on a new panel, and return the picture as a PNG `data:` URL."""
    with panels(1, height, 5.2) as (figure, [panel]):
        draw(panel)
        ConstrainedLayoutEngine().execute(figure)
        figure.set_layout_engine(None)  # or saving would draw it twice
        figure.savefig(buffer := io.BytesIO(), format="png", dpi=150, metadata={"Software": None})
    return f"data:image/png;base64,{base64.b64encode(buffer.getvalue()).decode()}"


def draw_calibration(panel: Axes, curves: Mapping[str, Sequence[VolumePoint]]) -> None:
    """Draw each named model's observed against its predicted rate, for each band of scores.

    A curve is cumulative, so the bands are the differences between its points.
    """
    for (name, curve), color in zip(curves.items(), MODEL_COLORS, strict=False):
        shares, rates, predicted = np.array([(0, 0, 0), *((p.share, p.rate, p.predicted) for p in curve)]).T
        observed, expected = (np.diff(shares * cumulative) / np.diff(shares) for cumulative in (rates, predicted))
        panel.plot(expected, observed, "o", color=color, markersize=4, label=f" {name}")
    top = max(panel.get_xlim()[1], panel.get_ylim()[1])
    panel.plot([0, top], [0, top], color=RIVAL, linewidth=1, zorder=0)
    panel.set(xlabel="predicted rate", ylabel="observed rate")
    for axis in (panel.xaxis, panel.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    panel.legend(frameon=False)


def draw_recent_nights(panel: Axes, gains: Mapping[date, float]) -> None:
    """Draw each night's relative gain in log loss over the constant model."""
    panel.plot(list(gains), list(gains.values()), "o-", color=OURS)  # type: ignore[arg-type]
    panel.set(
        ylabel="log loss gained over the constant", ylim=(min(panel.get_ylim()[0], 0), 1.15 * panel.get_ylim()[1])
    )
    panel.yaxis.set_major_formatter(PercentFormatter(1))
    format_date_axis(panel)


def draw_days(panel: Axes, values: Mapping[date, float], broken: Collection[date], label: str) -> None:
    """Draw a bar for each day's value, in red for the `broken` days."""
    panel.bar(list(values), list(values.values()), color=[BAD if day in broken else RIVAL for day in values])  # type: ignore[arg-type]
    panel.set_ylabel(label)
    format_date_axis(panel)


def draw_new_levels(panel: Axes, columns: Sequence[Turnover]) -> None:
    """Draw, for each column, the daily share of rows whose level no earlier day had."""
    for turnover in columns:
        panel.plot(list(turnover.new), list(turnover.new.values()), ".-", label=f" {turnover.column}")  # type: ignore[arg-type]
    _format_share_axis(panel, "rows on a level never seen before")
    format_date_axis(panel)


def draw_lifetimes(panel: Axes, columns: Sequence[Turnover]) -> None:
    """Draw, for each column, the share of its levels that are still running against the days since their launch."""
    for turnover in columns:
        panel.step(range(len(turnover.running) + 1), [1, *turnover.running], where="post", label=f" {turnover.column}")
    _format_share_axis(panel, "still running")
    panel.set_xlabel("days since launch")
    panel.xaxis.set_major_locator(MaxNLocator(integer=True))


def draw_loss_by_age(panel: Axes, losses: Mapping[int, Estimate]) -> None:
    """Draw how far older versions' log loss exceeds the youngest's, with 95% intervals."""
    means, errors = np.array(list(losses.values())).T
    panel.axhline(0, color=RIVAL, linewidth=1)
    panel.errorbar(list(losses), means, 1.96 * errors, fmt="o-", color=OURS, capsize=3)
    panel.set(xlabel="age of the model in days", ylabel="log loss above the youngest's")
    panel.xaxis.set_major_locator(MaxNLocator(integer=True))
    panel.yaxis.set_major_formatter(PercentFormatter(1))


def _format_share_axis(panel: Axes, label: str) -> None:
    """Label the y axis, show it as percentages from zero, and add the legend."""
    panel.set(ylabel=label, ylim=(0, None))
    panel.yaxis.set_major_formatter(PercentFormatter(1))
    panel.legend(frameon=False)


def format_date_axis(panel: Axes) -> None:
    """Put dates on the x axis, and make it span at least four days."""
    first, last = panel.get_xlim()
    middle = (first + last) / 2
    panel.set_xlim((middle - 2, middle + 2) if last - first > 1000 or last - first < 4 else (first, last))
    # Evenly spaced, where matplotlib's own ticks start again on each month's first day, and overlap there.
    panel.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 3, 4, 7, 10]))
    panel.xaxis.set_major_formatter(DateFormatter("%b %d"))  # type: ignore[no-untyped-call]
