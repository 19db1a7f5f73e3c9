"""Making a night's report and storing it beside its version."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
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
from adcore.logs.calendar import days_from
from adcore.model.low_rank import term_name
from adcore.night.checked_days import CheckedDays
from adcore.night.outcome import METRIC_NAMES, Outcome
from adcore.night.performance import record_performance
from adcore.night.plan import RunPlan
from adcore.report import figures
from adcore.report.rendering import render
from adcore.store.provenance import HoldoutMetrics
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

    It also records how the live versions did. A failure only adds a note to the outcome. A dry run writes nothing, and
    an unchanged run keeps its report. An hourly update writes one only if people are to be told of it, in place of any
    from earlier in its day.
    """
    if plan.is_hourly and not (outcome.has_news or plan.is_dry_run):
        return outcome
    notes = list(outcome.notes)
    with _noting_failure(notes, "there is no report"):
        outcome = _with_report(plan, data, outcome)
    if not (plan.is_hourly or plan.is_dry_run):
        with _noting_failure(notes, "the live versions' results aren't recorded"):
            record_performance(plan, data.sound)
    return outcome.model_copy(update={"notes": notes})


@contextmanager
def _noting_failure(notes: list[str], what: str) -> Iterator[None]:
    """Add a note for any error in the body. Bidders may have the model by now, so the night must not look failed."""
    try:
        yield
    except Exception as error:
        notes.append(f"{what}: {error!r}")


def _with_report(plan: RunPlan, data: CheckedDays, outcome: Outcome) -> Outcome:
    """Draw the plots that a run's artifact shows, write its report unless it has or needs none, and add them to it."""
    shown = dict(_holdout_plots(outcome.holdout) if outcome.holdout else _day_plots(data))
    if plan.is_dry_run:
        return outcome.model_copy(update={"plots": list(shown.values())})
    backend = plan.store.backend
    key = report_key(f"{outcome.date}-hourly" if plan.is_hourly else outcome.version or str(outcome.date))
    if outcome.status != "unchanged" or not backend.get(key):
        earlier = filter(None, map(plan.store.manifest, islice(plan.store.trusted_before(plan.date), _RECENT_NIGHTS)))
        manifests = [manifest for manifest in earlier if manifest.metrics.rows]
        plots = shown | dict(_other_plots(plan, data, outcome, manifests))
        backend.put(key, _render_page(plan, data, outcome, manifests, plots).encode())
    return outcome.model_copy(update={"report": f"{plan.store.location}/{key}", "plots": list(shown.values())})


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


def _day_plots(data: CheckedDays) -> Iterator[tuple[str, str]]:
    """Yield the name and `data:` URL of the plots of each day's rows and rate."""
    rows = {day.date: float(day.rows) for day in data.extracted}
    rates = {day.date: 100 * day.positives / day.rows for day in data.extracted if day.rows}
    broken = {day.date for day in data.extracted if time_covered(data.review.scopes, day.start, day.stop)}
    yield "rows", figures.as_data_url(lambda panel: figures.draw_days(panel, rows, broken, "rows"), 2.2)
    yield "rate", figures.as_data_url(lambda panel: figures.draw_days(panel, rates, broken, "% positive"), 2.2)


def _holdout_plots(holdout: HoldoutMetrics) -> Iterator[tuple[str, str]]:
    """Yield the plots of the judged model's calibration and of its response rate against volume."""
    curve, name = [VolumePoint(**dict(point)) for point in holdout.curve], "this run's model, on the holdout"
    yield "calibration", figures.as_data_url(lambda panel: figures.draw_calibration(panel, {name: curve}))
    curves = {
        "observed on the holdout": curve,
        "predicted by this run's model": [p._replace(rate=p.predicted) for p in curve],
    }
    yield "curve", figures.as_data_url(lambda panel: draw_curves(panel, curves))


def _other_plots(
    plan: RunPlan, data: CheckedDays, outcome: Outcome, earlier: list[Manifest]
) -> Iterator[tuple[str, str]]:
    """Yield the plots that only the report of a run with a model has."""
    if not (holdout := outcome.holdout):
        return
    yield from _day_plots(data)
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
            "Low-rank terms": set(map(term_name, manifest.low_rank)),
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
    """Return the rows of the report's table of days, newest first, with every date between even if it has no logs."""
    extracted, calendar = {day.date: day for day in data.extracted}, plan.calendar

    def of_day(incidents: Iterable[Incident], day: date) -> list[Incident]:
        return list({each.id: each for each in incidents if calendar.day_of(each.finding.start) == day}.values())

    with_incidents = (calendar.day_of(incident.finding.start) for incident in data.review.incident_history)
    dates = {*days_from(min(extracted), max(*extracted, *plan.window)), *with_incidents}
    return [
        {
            "date": day,
            "logs": extracted.get(day),
            "incidents": of_day(data.review.incident_history, day),
            "accepted": of_day(data.review.accepted, day),
            "is_excluded": day in plan.config.train.exclude,
        }
        for day in sorted(dates, reverse=True)
    ]
