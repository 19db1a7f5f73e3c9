"""Plots of influence, and of response rate against volume."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from adcore.errors import ConfigError
from adcore.evaluation.metrics import VolumePoint
from adcore.files import atomic_write
from adcore.insight.influence import Influence

_MEASURES = {"dispersion": "dispersion", "shannon": "Shannon", "renyi": "Rényi", "reference_mi": "reference MI"}
# Without parse_math, a column named with dollar signs would be read as a formula.
_STYLE: Any = {"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False, "font.size": 9}


@contextmanager
def panels(count: int, height: float, width: float = 7) -> Iterator[tuple[Figure, list[Axes]]]:
    """Yield a figure in adcore's style and its `count` panels, two to a row. Sizes are in inches for each panel."""
    with matplotlib.rc_context(_STYLE):
        columns = min(count, 2)
        rows = -(-count // columns)
        figure = Figure((width * columns, height * rows), layout="constrained")
        yield figure, [figure.add_subplot(rows, columns, place + 1) for place in range(count)]


def plot_influence(by_group: Mapping[str, Sequence[Influence]], path: Path) -> None:
    """Save a bar chart of the single factors' influences to a file, with a panel for each group of rows."""
    with panels(len(by_group), 6.5) as (figure, axes):
        for panel, (group, influences) in zip(axes, by_group.items(), strict=True):
            draw_influence(panel, [influence for influence in influences if "×" not in influence.feature])
            panel.set_title(group)
        _save(figure, path)


def plot_curves(by_group: Mapping[str, Mapping[str, Sequence[VolumePoint]]], path: Path) -> None:
    """Save a plot of each model's response rate against volume to a file, with a panel for each group of rows."""
    with panels(len(by_group), 4.5) as (figure, axes):
        for panel, (group, curves) in zip(axes, by_group.items(), strict=True):
            draw_curves(panel, curves)
            panel.set_title(group)
        _save(figure, path)


def draw_influence(panel: Axes, influences: Sequence[Influence], max_shown: int = 20) -> None:
    """Draw the first influences as horizontal bars, with each measure scaled to its largest value."""
    shown = influences[:max_shown]
    for offset, (measure, label) in enumerate(_MEASURES.items()):
        values = np.array([getattr(influence, measure) or 0 for influence in shown])
        values = np.abs(values) if measure == "renyi" else np.maximum(values, 0)
        panel.barh(np.arange(len(shown)) + 0.2 * offset - 0.3, values / (values.max(initial=0) or 1), 0.2, label=label)
    panel.set_yticks(range(len(shown)), [influence.feature[:40] for influence in shown])
    panel.invert_yaxis()
    panel.set_xlabel("influence, relative to the largest")
    panel.legend(frameon=False, loc="lower right")


def draw_curves(panel: Axes, curves: Mapping[str, Sequence[VolumePoint]]) -> None:
    """Draw each named curve of response rate against the share of requests bought."""
    for name, curve in curves.items():
        panel.plot([point.share for point in curve], [point.rate for point in curve], marker=".", label=name)
    panel.set(xlabel="share of requests bought, best first", ylabel="response rate", ylim=(0, None))
    panel.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    panel.yaxis.set_major_formatter(PercentFormatter(1))
    panel.legend(frameon=False)


def _save(figure: Figure, path: Path) -> None:
    """Write a figure atomically, as PNG, SVG or PDF according to the path's suffix."""
    if path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise ConfigError(f"{path}: a plot is a .png, .svg or .pdf file")
    with atomic_write(path) as temporary:
        figure.savefig(temporary, format=path.suffix[1:].lower(), dpi=120)
