"""Making a night's report and storing it beside its version."""

from collections.abc import Iterator
from datetime import date
from importlib.resources import files
from itertools import islice
from typing import Any

import jinja2

from adcore.evaluation.metrics import Point
from adcore.features.levels import feature_name
from adcore.insight.freshness import loss_by_age, turnover
from adcore.insight.influence import rank_factors
from adcore.insight.plots import draw_curves, draw_influence
from adcore.insight.tables import Tabulator
from adcore.night.data import Data
from adcore.night.outcome import METRIC_NAMES, Outcome
from adcore.night.tonight import Tonight
from adcore.report import figures
from adcore.store.records import Manifest, log_day
from adcore.store.store import report_key

_RECENT_NIGHTS, _INFLUENCE_DAYS, _FACTORS_SHOWN, _COLUMNS_SHOWN = 14, 7, 12, 4


def write_report(tonight: Tonight, data: Data, outcome: Outcome) -> None:
    """Fills in the outcome's `report` and `plots`. The verdict stands whether or not this works."""
    if not tonight.publish:
        return
    backend, key = tonight.store.backend, report_key(outcome.version or str(outcome.date))
    try:
        if outcome.status != "unchanged" or not backend.get(key):
            backend.put(key, _page(tonight, data, outcome).encode())
        outcome.report = f"{tonight.store.location}/{key}"
    except Exception as error:  # bidders may have the model by now, so the night must not look failed
        outcome.notes.append(f"there is no report: {error!r}")


def _page(tonight: Tonight, data: Data, outcome: Outcome) -> str:
    earlier = [
        tonight.store.manifest(each) for each in islice(tonight.store.trusted_before(tonight.date), _RECENT_NIGHTS)
    ]
    manifests = [manifest for manifest in earlier if manifest and manifest.metrics]
    tonights = tonight.store.manifest(outcome.version) if outcome.version else None
    plots = dict(_plots(tonight, data, outcome, manifests))
    outcome.plots = [plots[name] for name in (("calibration", "curve") if outcome.holdout else ("rows", "rate"))]
    template = (files("adcore.report") / "page.html").read_text("utf-8")
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    return environment.from_string(template).render(
        name=tonight.config.name,
        outcome=outcome,
        live=(pointer := tonight.store.pointer()) and pointer.version,
        metric_names=METRIC_NAMES,
        thresholds=tonights.thresholds if tonights else {},
        plots=plots,
        previous=manifests[0] if manifests else None,
        changes=list(_changes(manifests[0], tonights)) if manifests and tonights else [],
        days=_days(data),
    )


def _plots(tonight: Tonight, data: Data, outcome: Outcome, earlier: list[Manifest]) -> Iterator[tuple[str, str]]:
    rows = {day.date: float(day.rows) for day in data.extracted}
    rates = {day.date: 100 * day.positives / day.rows for day in data.extracted if day.rows}
    yield "rows", figures.drawn(lambda panel: figures.draw_days(panel, rows, data.broken, "rows"), 2.2)
    yield "rate", figures.drawn(lambda panel: figures.draw_days(panel, rates, data.broken, "% positive"), 2.2)
    if not (holdout := outcome.holdout):
        return
    curve = [Point(**point) for point in holdout["curve"]]
    yield "calibration", figures.drawn(lambda panel: figures.draw_calibration(panel, curve))
    expected = [point._replace(rate=point.predicted) for point in curve]
    yield "curve", figures.drawn(lambda panel: draw_curves(panel, {"observed": curve, "predicted": expected}))
    if earlier:
        nights = {log_day(each.version): each.metrics for each in reversed(earlier)} | {outcome.date: holdout}
        yield "recent", figures.drawn(lambda panel: figures.draw_recent_nights(panel, nights))
    if not outcome.parent:  # an update is meant to be quick
        yield from _influence(tonight, data)
        yield from _freshness(tonight, data)


def _freshness(tonight: Tonight, data: Data) -> Iterator[tuple[str, str]]:
    names = [column.name for column in tonight.inputs.columns if column.kind == "category"]
    columns = [turnover(name, data.days) for name in names] if len(data.days) > 2 else []
    columns.sort(key=lambda each: (-each.launched, -each.new[data.days[-1].date]))
    if changing := [each for each in columns if any(each.new.values())][:_COLUMNS_SHOWN]:
        yield "new", figures.drawn(lambda panel: figures.draw_new_levels(panel, changing))
    if ads := [each for each in changing if len(each.running)]:
        yield "lifetimes", figures.drawn(lambda panel: figures.draw_lifetimes(panel, ads))
    if losses := loss_by_age(tonight.store, tonight.inputs, data.days[-1]):
        yield "age", figures.drawn(lambda panel: figures.draw_loss_by_age(panel, losses))


def _influence(tonight: Tonight, data: Data) -> Iterator[tuple[str, str]]:
    days = data.days[-_INFLUENCE_DAYS:]
    if 0 < sum(day.positives for day in days) < sum(day.rows for day in days):
        shards = [day.shard for day in days]
        tabulator = Tabulator.of(tonight.config, days, shards)
        ranked = rank_factors(tabulator, list(tabulator.factors), shards, order=2, pairs=0)
        yield "influence", figures.drawn(lambda panel: draw_influence(panel, ranked, _FACTORS_SHOWN), 3.8)


def _changes(before: Manifest, after: Manifest) -> Iterator[tuple[str, str]]:
    def parts(manifest: Manifest) -> dict[str, set[str]]:
        return {
            "Features": set(map(feature_name, manifest.features)),
            "Inputs": {column.name for column in manifest.inputs},
            "Days": set() if before.parent or after.parent else {d["date"] for d in manifest.training.get("days", [])},
        }

    for (kind, old), new in zip(parts(before).items(), parts(after).values(), strict=True):
        for label, names in ((f"{kind} added", new - old), (f"{kind} gone", old - new)):
            if names:
                yield label, ", ".join(sorted(names))
    if before.bits != after.bits:
        yield "Bits", f"from {before.bits} to {after.bits}"


def _days(data: Data) -> list[dict[str, Any]]:
    """Newest first, with those that have no logs."""
    extracted = {day.date: day for day in data.extracted}
    dates: list[date] = sorted({*extracted, *data.broken}, reverse=True)
    return [{"date": day, "logs": extracted.get(day), "findings": data.broken.get(day, [])} for day in dates]
