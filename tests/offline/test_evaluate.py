import html
import re
import shutil
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from adcore import memory
from adcore.offline.evaluate import evaluate
from adcore.store.pointer import rollback
from adcore.store.store import POINTER
from tests.support.aggregated import aggregated, both_forms
from tests.support.conversions import WINDOW_DAYS, conversion_day, write_conversions
from tests.support.coverage import FORMS, coverage
from tests.support.project import WORLD, Project, frame

HOSTILE = "<script>$x^{$</script> {{ 1 }}"


def logged(rows):
    """A rival that knows the truth, a column that isn't a feature, and a rival that is three times too high."""
    odd = np.where(rows.index % 2, HOSTILE, "even")
    return rows.assign(truth=rows.true_probability, odd=odd, high=(3 * rows.true_probability).clip(0, 0.99))


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("trained")).write_days(5, change=logged)
    return project, [project.night(day).version for day in (1, 2, 3)]


@pytest.fixture
def project(trained, tmp_path):
    project = trained[0].copy(tmp_path)
    project.versions = trained[1]
    return project


def result(project, first, last, **options):
    return evaluate(project.config, WORLD.date(first), WORLD.date(last), **options)


def command(project, first, last, *options):
    return project.json("evaluate", "--start", WORLD.date(first), "--end", WORLD.date(last), *options)


def scored(project, days):
    """Each day's rows, by the night before."""
    scores = (project.scorer(project.versions[day - 2]).score_batch(frame(day)) for day in days)
    return pd.concat(logged(frame(day)).assign(ours=p) for day, p in zip(days, scores, strict=True))


def assert_agrees(measured, labels, predicted):
    assert (measured["rows"], measured["positives"]) == (len(labels), labels.sum())
    assert measured["log_loss"] == pytest.approx(metrics.log_loss(labels, predicted), rel=1e-9)
    assert measured["rmse"] == pytest.approx(metrics.root_mean_squared_error(labels, predicted), rel=1e-9)
    assert measured["auroc"] == pytest.approx(metrics.roc_auc_score(labels, predicted), abs=1e-4)
    assert measured["auprc"] == pytest.approx(metrics.average_precision_score(labels, predicted), abs=1e-3)
    assert measured["predicted_over_observed"] == pytest.approx(predicted.sum() / labels.sum())


def test_it_agrees_with_scikit_learn_overall_by_day_and_by_group_and_leaves_the_store_alone(project):
    before, rows = project.stored_files(), scored(project, [2, 3, 4])
    found = command(project, 2, 4, "--against", "truth", "--by", "odd")
    parts = [
        (found, rows),
        *((day, rows[rows.ts.dt.date.astype(str) == day["date"]]) for day in found["days"]),
        *((group, rows[rows.odd == group["level"]]) for group in found["groups"]),
    ]
    assert len(parts) == 6
    for measured, part in parts:
        assert_agrees(measured, part.click, part.ours)
        assert_agrees(measured["against"], part.click, part.truth)
    assert [day["versions"] for day in found["days"]] == [[version] for version in project.versions]
    assert found["better"] == "truth"
    assert re.fullmatch(r"truth is better than adcore: .*% lower, and lower on 3 of 3 days\.", found["summary"])
    assert project.stored_files() == before

    page = Path(found["report"]).read_text()
    assert html.escape(HOSTILE) in page
    assert "<script" not in page
    assert [source[:15] for source in re.findall(r'(?:src|href)="([^"]*)', page)] == ["data:image/png;"] * 6


def test_the_sentence_follows_the_intervals(project):
    assert result(project, 3, 3).summary.startswith("The predictions of adcore are calibrated")
    high = result(project, 4, 4, against="high")
    assert high.summary.startswith("adcore is better than high")
    assert re.match(r"high predicts [23]\.\d+ times the positives", high.warnings[0])

    rows = scored(project, [4])
    project.write(4, rows.assign(near=rows.ours * np.random.default_rng(0).uniform(0.99, 1.01, len(rows))))
    near = result(project, 4, 4, against="near")
    assert (near.better, near.summary[:25]) == (None, "Neither is clearly better")
    assert "too high" in result(project.write(4, rows.assign(click=rows.click * (rows.index % 2))), 4, 4).summary
    assert "too little" in result(project.write(4, rows[:10]), 4, 4, against="truth").summary


def with_history(project, *moves):
    """Back-date the pointer's moves, each to a day and an hour."""
    pointer = project.store.pointer()
    for move, (day, hour) in zip(pointer.history, moves, strict=True):
        move.at = datetime.combine(WORLD.date(day), datetime.min.time(), UTC) + timedelta(hours=hour)
    project.store.backend.put(POINTER, pointer.encoded())


def test_a_row_is_scored_by_the_version_that_was_live_even_one_that_was_rolled_back(project):
    first, second, third = project.versions
    rollback(project.store, first)
    assert result(project, 4, 4).days[0].versions == [first]

    with_history(project, (2, 4), (3, 4), (4, 4), (4, 15))
    found, rows = result(project, 4, 4), frame(4)
    by_version = [project.scorer(version).score_batch(rows) for version in (second, third, first)]
    live = np.select([rows.ts.dt.hour < 4, rows.ts.dt.hour < 15, True], by_version)
    assert (found.days[0].versions, found.notes) == ([second, third, first], [])
    assert found.log_loss == pytest.approx(metrics.log_loss(rows.click, live), rel=1e-9)

    shutil.rmtree(project.folder / "models" / "ctr" / "versions" / third)
    pruned = result(project, 4, 4)
    assert pruned.days[0].versions == [second, first]
    assert "no live version is on record" in pruned.notes[0]


def test_a_live_version_never_scores_rows_that_it_has_learned(project):
    with_history(project, (0, 1), (0, 2), (0, 3))
    assert [day.versions for day in result(project, 2, 4).days][:2] == [[version] for version in project.versions[:2]]


def test_hourly_versions_score_the_hours_after_them(project):
    update = project.hourly(4, 12).version
    assert result(project, 4, 4).days[0].versions == [project.versions[2], update]


def test_a_named_version_that_has_trained_on_the_rows_is_warned_of(project):
    version = project.versions[1]
    assert result(project, 3, 4, version=version).warnings == []
    found, rows = result(project, 2, 3, version=version), pd.concat([frame(2), frame(3)])
    assert "has trained on these rows, up to 2026-03-05 00:00" in found.warnings[0]
    assert found.log_loss == pytest.approx(metrics.log_loss(rows.click, project.scorer(version).score_batch(rows)))


def test_rows_that_either_model_cannot_score_are_left_out_of_both(project):
    rows = scored(project, [2])
    project.write(2, rows.assign(truth=rows.truth.mask(rows.index % 4 == 0)))
    found, kept = result(project, 1, 2, against="truth"), rows[rows.index % 4 > 0]
    assert_agrees(found.model_dump(), kept.click, kept.ours)
    assert [warning.partition(",")[0] for warning in found.warnings] == [
        "50% of the rows are from before the oldest version",
        "12.5% of the rows have no truth",
    ]


def test_a_version_is_scored_on_a_column_that_the_config_has_since_dropped(project):
    rows = scored(project, [4])
    project.configure(features={"categorical": ["position"]})
    assert_agrees(result(project, 4, 4).model_dump(), rows.click, rows.ours)


def test_missing_days_and_incidents_are_named(project):
    project.write(4, frame(4).assign(click=0)).night(4)
    found = result(project, 3, 6)
    assert "labels stop" in found.warnings[0]
    assert "there are no logs for 2026-03-07, 2026-03-08" in found.notes[-1]


@pytest.mark.parametrize(
    ("days", "options", "status", "message"),
    [
        ((4, 3), [], 2, "reversed"),
        ((0, 1), [], 1, "no version of this label"),
        ((8, 9), [], 1, "no such file"),
        ((4, 4), ["--against", "trth"], 1, "did you mean 'truth'"),
        ((4, 4), ["--against", "click"], 2, "is the label"),
        ((4, 4), ["--against", "request_id"], 1, "request_id"),
        ((4, 4), ["--version", "2026-03-04-0123456789abcdef"], 1, "no version"),
        ((4, 4), ["--report", "adcore.toml"], 2, "not an .html file"),
    ],
)
def test_a_mistake_is_named(project, days, options, status, message):
    found = project.command("evaluate", "--start", WORLD.date(days[0]), "--end", WORLD.date(days[1]), *options)
    assert (found.exit_code, message in found.stderr) == (status, True), found.stderr


def test_percentages_are_not_taken_for_probabilities(project):
    project.write(4, frame(4).assign(percent=100 * frame(4).true_probability))
    assert re.match(
        r"percent: [\d.]+, on 2026-03-06, is not a prob", command(project, 4, 4, "--against", "percent")["error"]
    )


def test_aggregated_logs_give_what_their_impressions_would(tmp_path):
    results = []
    for project in both_forms(tmp_path, [aggregated(day) for day in range(3)]):
        project.night(1)
        found = result(project, 2, 2, against="true_probability")
        results.append([found.rows, found.log_loss, found.auroc, *found.against.log_loss_above_ours])
    assert results[0] == pytest.approx(results[1], rel=1e-3)


@pytest.mark.parametrize("events", ["partitions", "one file"])
def test_rows_count_only_once_their_events_have_all_come(tmp_path, events):
    world, last = replace(WORLD, rows_per_day=3000), WINDOW_DAYS + 4
    project = write_conversions(Project(tmp_path), world, last, launch=99)
    if events == "one file":
        pd.read_parquet(tmp_path / "events").drop(columns="date").to_parquet(tmp_path / "events.parquet")
        project.configure(label={"events": "events.parquet"})
    version = project.night(WINDOW_DAYS + 1).version
    found = result(project, 2, last - 1)
    rows = pd.concat(conversion_day(world, day, 99) for day in (2, 3))
    rows = rows[rows.ts <= pd.read_parquet(tmp_path / "events").converted_at.max() - pd.Timedelta(days=WINDOW_DAYS)]
    assert_agrees(found.model_dump(), rows.converted_at.notna(), project.scorer(version).score_batch(rows))
    assert any("hasn't closed" in note for note in found.notes)


@pytest.mark.parametrize("is_cached", [True, False])
def test_expired_events_never_pass_for_negatives(tmp_path, is_cached):
    world, last = replace(WORLD, rows_per_day=3000), WINDOW_DAYS + 6
    project = write_conversions(Project(tmp_path), world, last, launch=99).configure(label={"events": "events/*/*"})
    project.night(WINDOW_DAYS + 1)
    whole = result(project, 2, 4)
    for day in range(3):
        project.file(day, log="events").unlink()
    if not is_cached:
        shutil.rmtree(project.config.cache_folder)
    found = result(project, 2, 4, by="gender")
    assert found.days[-1].positives == whole.days[-1].positives
    assert sum(day.rows for day in found.days if day.date == WORLD.date(2)) < 10
    assert any("2026-03-04" in note and "events" in note for note in found.notes)


def test_it_keeps_to_the_memory_budget_and_warns_of_changed_spellings(project, monkeypatch):
    monkeypatch.setattr(memory, "_budget", memory._Budget())
    found = result(project.configure(memory={"gigabytes": 1}, logs={"missing": ["pos-1"]}), 4, 4)
    assert (memory._budget.total, "logs.missing" in found.warnings[0]) == (1e9, True)
    found = result(project.configure(logs={"missing": None, "sql": "FROM logs WHERE gender <> 'gen-1'"}), 3, 3)
    assert ["another logs.sql" in found.warnings[0], "fewer rows of 2026-03-05" in found.warnings[1]] == [True] * 2


def test_a_rival_that_is_certain_and_wrong_is_warned_of(project):
    rows = logged(frame(4))
    found = result(project.write(4, rows.assign(truth=rows.truth.mask(rows.index < 100, 0))), 4, 4, against="truth")
    assert f"exactly 0 or 1 on {rows.click[:100].sum()} rows" in found.warnings[0]


@pytest.mark.slow
@pytest.mark.parametrize("form", FORMS)
def test_intervals_cover_the_truth_about_95_times_in_100(tmp_path, form):
    assert coverage(tmp_path, form, samples=400, rows_each=1500) == pytest.approx(0.95, abs=0.03)
