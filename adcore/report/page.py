"""Making a night's report and storing it beside its version."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import date
from itertools import islice
from typing import Any

from adcore.checks.incidents import Incident
from adcore.checks.scope import time_covered
from adcore.evaluation.metrics import VolumePoint
from adcore.features.levels import feature_name
from adcore.insight.freshness import loss_by_age, turnover
from adcore.insight.influence import rank_factors
from adcore.insight.plots import draw_curves, draw_influence
from adcore.insight.tables import Tabulator
from adcore.night.checked_days import CheckedDays
from adcore.night.outcome import METRIC_NAMES, Outcome
from adcore.night.plan import RunPlan
from adcore.report import figures
from adcore.report.rendering import render
from adcore.store.records import Manifest, log_day
from adcore.store.store import report_key

_RECENT_NIGHTS = 14
"""The earlier versions in the plot of recent gains. More show a longer trend, but each is a read from the store."""
_INFLUENCE_DAYS = 7
"""The latest days on which influence is measured. More are steadier, but slow the report."""
_FACTORS_SHOWN = 12
"""The factors in the influence plot. More crowd it."""
_COLUMNS_SHOWN = 4
"""The columns in the turnover plots. More crowd them."""


def write_report(plan: RunPlan, data: CheckedDays, outcome: Outcome) -> Outcome:
    """Write a run's HTML report to the store, and return the outcome with its `report` and `plots` filled in.

    A failure only adds a note to the outcome. A dry run writes nothing, and an unchanged run keeps its report.
    An hourly update writes one only if people are to be told of it, in place of any from earlier in its day.
    """
    if plan.is_dry_run or (plan.is_hourly and not outcome.has_news):
        return outcome
    backend = plan.store.backend
    key = report_key(f"{outcome.date}-hourly" if plan.is_hourly else outcome.version or str(outcome.date))
    try:
        plots = {}
        if outcome.status != "unchanged" or not backend.get(key):
            earlier = filter(
                None, map(plan.store.manifest, islice(plan.store.trusted_before(plan.date), _RECENT_NIGHTS))
            )
            manifests = [manifest for manifest in earlier if manifest.metrics.rows]
            plots = dict(_plots(plan, data, outcome, manifests))
            backend.put(key, _render_page(plan, data, outcome, manifests, plots).encode())
    except Exception as error:  # bidders may have the model by now, so the night must not look failed
        return outcome.model_copy(update={"notes": [*outcome.notes, f"there is no report: {error!r}"]})
    shown = [plots[name] for name in (("calibration", "curve") if outcome.holdout else ("rows", "rate")) if plots]
    return outcome.model_copy(update={"report": f"{plan.store.location}/{key}", "plots": shown})


def _render_page(
    plan: RunPlan, data: CheckedDays, outcome: Outcome, earlier: list[Manifest], plots: dict[str, str]
) -> str:
    """Return the report's HTML. `earlier` has the manifests of earlier versions, newest first."""
    manifest = plan.store.manifest(outcome.version) if outcome.version else None
    return render(
        "page.html",
        title=f"{plan.config.name} {outcome.date}: {outcome.status}",
        name=plan.config.name,
        outcome=outcome,
        live=(pointer := plan.store.pointer()) and pointer.version,
        metric_names=METRIC_NAMES,
        thresholds=manifest.thresholds if manifest else {},
        plots=plots,
        previous=earlier[0] if earlier else None,
        changes=list(_version_differences(earlier[0], manifest)) if earlier and manifest else [],
        days=_day_rows(plan, data),
    )


def _plots(plan: RunPlan, data: CheckedDays, outcome: Outcome, earlier: list[Manifest]) -> Iterator[tuple[str, str]]:
    """Yield the name and `data:` URL of each plot that the run has the data for."""
    rows = {day.date: float(day.rows) for day in data.extracted}
    rates = {day.date: 100 * day.positives / day.rows for day in data.extracted if day.rows}
    broken = {day.date for day in data.extracted if time_covered(data.review.scopes, day.start, day.stop)}
    yield "rows", figures.as_data_url(lambda panel: figures.draw_days(panel, rows, broken, "rows"), 2.2)
    yield "rate", figures.as_data_url(lambda panel: figures.draw_days(panel, rates, broken, "% positive"), 2.2)
    if not (holdout := outcome.holdout):
        return
    curve = [VolumePoint(**dict(point)) for point in holdout.curve]
    yield "calibration", figures.as_data_url(lambda panel: figures.draw_calibration(panel, {"on the holdout": curve}))
    expected = [point._replace(rate=point.predicted) for point in curve]
    yield "curve", figures.as_data_url(lambda panel: draw_curves(panel, {"observed": curve, "predicted": expected}))
    if earlier:
        nights = {log_day(manifest.version): manifest.metrics for manifest in reversed(earlier)} | {
            outcome.date: holdout
        }
        gains = {day: metrics.gain["log_loss"] or 0 for day, metrics in nights.items()}
        yield "recent", figures.as_data_url(lambda panel: figures.draw_recent_nights(panel, gains))
    if not outcome.parent:  # an update is meant to be quick
        yield from _influence_plot(plan, data)
        yield from _freshness_plots(plan, data)


def _freshness_plots(plan: RunPlan, data: CheckedDays) -> Iterator[tuple[str, str]]:
    """Yield the plots of new levels, of levels' lifetimes and of loss by model age, where there is data for them."""
    names = [column.name for column in plan.inputs.columns if column.kind == "category"]
    columns = [turnover(name, data.sound.days) for name in names] if len(data.sound.days) > 2 else []
    columns.sort(key=lambda measured: (-measured.launched, -measured.new[data.sound.days[-1].date]))
    if changing := [measured for measured in columns if any(measured.new.values())][:_COLUMNS_SHOWN]:
        yield "new", figures.as_data_url(lambda panel: figures.draw_new_levels(panel, changing))
    if ads := [measured for measured in changing if len(measured.running)]:
        yield "lifetimes", figures.as_data_url(lambda panel: figures.draw_lifetimes(panel, ads))
    if losses := loss_by_age(plan.store, plan.inputs, data.sound.days[-1], data.sound.shards[-1]):
        yield "age", figures.as_data_url(lambda panel: figures.draw_loss_by_age(panel, losses))


def _influence_plot(plan: RunPlan, data: CheckedDays) -> Iterator[tuple[str, str]]:
    """Yield the plot of the factors' influence on the latest sound days, if those have both labels."""
    days = data.sound.days[-_INFLUENCE_DAYS:]
    if 0 < sum(day.positives for day in days) < sum(day.rows for day in days):
        shards = data.sound.shards[-_INFLUENCE_DAYS:]
        tabulator = Tabulator.of(plan.config, days, shards)
        ranked = rank_factors(tabulator, list(tabulator.factors), shards, order=2, pairs=0)
        yield "influence", figures.as_data_url(lambda panel: draw_influence(panel, ranked, _FACTORS_SHOWN), 3.8)


def _version_differences(before: Manifest, after: Manifest) -> Iterator[tuple[str, str]]:
    """Yield a label and a text for each difference between two versions' features, inputs, training days and bits."""

    def names_by_kind(manifest: Manifest) -> dict[str, set[str]]:
        return {
            "Features": set(map(feature_name, manifest.features)),
            "Inputs": {column.name for column in manifest.inputs},
            "Days": set() if before.parent or after.parent else {str(day.date) for day in manifest.training.days},
        }

    for (kind, old), new in zip(names_by_kind(before).items(), names_by_kind(after).values(), strict=True):
        for label, names in ((f"{kind} added", new - old), (f"{kind} gone", old - new)):
            if names:
                yield label, ", ".join(sorted(names))
    if before.bits != after.bits:
        yield "Bits", f"from {before.bits} to {after.bits}"


def _day_rows(plan: RunPlan, data: CheckedDays) -> list[dict[str, Any]]:
    """Return the rows of the report's table of days, newest first, including days with an incident but no logs."""
    extracted, incidents = {day.date: day for day in data.extracted}, defaultdict[date, list[Incident]](list)
    for incident in data.review.incident_history:
        incidents[plan.calendar.day_of(incident.finding.start)].append(incident)
    dates = sorted({*extracted, *incidents}, reverse=True)
    return [{"date": day, "logs": extracted.get(day), "incidents": incidents[day]} for day in dates]
