import numpy as np
import pytest
from sklearn.metrics import log_loss

from adcore.errors import ConfigError, LogError
from adcore.night.records import accept_incident
from adcore.offline.backtest import backtest
from benchmarks.faults import scale_odds
from tests.support.project import COLUMNS, SMALL, WORLD, Project, frame, invoke


def replayed(project, first, last, **other):
    """With changes to the config, the changed one is the rival."""
    configs = [("first", project.config)]
    if other:
        configs.append(("second", project.configure(**other).config))
    return backtest(configs, WORLD.date(first), WORLD.date(last))


def test_it_makes_the_real_nights_versions_and_scores_each_on_its_next_day(project):
    found = replayed(project.write_days(4, SMALL), 1, 2)
    assert not (project.folder / "models").exists()
    versions = [project.night(day).version for day in (1, 2)]
    assert [night.version for night in found.nights] == versions
    for day, version, result in zip((2, 3), versions, found.days, strict=True):
        rows = frame(day, SMALL)
        assert result.log_loss == pytest.approx(log_loss(rows.click, project.scorer(version).score_batch(rows)))


def test_the_day_after_a_held_night_is_scored_by_the_version_that_bidders_kept(project):
    project.write_days(5, SMALL).write(3, frame(3, SMALL).assign(click=0)).night(2)
    before = project.stored_files()
    result = project.command("backtest", "--start", WORLD.date(2), "--end", WORLD.date(3), "--by", "position")
    assert result.exit_code == 0
    assert "night of 2026-03-05: held. 2026-03-05: labels stop" in result.stdout
    assert project.stored_files() == before
    assert [day.versions for day in replayed(project, 2, 3).days] == [[project.scorer().version]] * 2


def test_a_change_that_was_accepted_holds_nothing(project):
    project.write_days(3).write_days([3, 4], change=lambda rows: scale_odds(rows, "click", "true_probability", 5))
    assert [night.status for night in replayed(project, 2, 3).nights] == ["published", "held"]
    accept_incident(project.config, project.night(3).incidents[0].id)
    assert [night.status for night in replayed(project, 2, 3).nights] == ["published", "published"]


def test_two_configs_are_compared_and_neither_evicts_the_cache(project, tmp_path):
    project.write_days(6, SMALL).night(2)
    other = Project(tmp_path / "other").configure(
        logs={"path": "../logs/date={date}/*"},
        cache={"path": "../.adcore"},
        features={"categorical": ["gender"]},
        train={"days": 2},
    )
    days = ("--start", WORLD.date(4), "--end", WORLD.date(4))
    assert f"{project.path} is better than {other.path}" in invoke("backtest", other.path, project.path, *days).stdout
    assert (project.config.cache_folder / "days" / str(WORLD.date(0))).exists()


def test_other_logs_never_replace_a_cached_day_whose_logs_have_expired(project):
    def cached():
        return {path: path.read_bytes() for path in (project.config.cache_folder / "days").rglob("*") if path.is_file()}

    project.write_days(3, SMALL).night(2)
    for day in range(3):
        project.write(day, frame(day, SMALL)[:2000], log="sample").file(day).unlink()
    before = cached()
    assert replayed(project, 1, 1).rows == SMALL.rows_per_day
    assert replayed(project.configure(logs={"path": "sample/date={date}/*"}), 1, 1).rows == 2000
    assert cached() == before


def test_a_new_column_does_not_lose_for_the_days_that_only_the_cache_has(project):
    project.write_days(6, SMALL).night(3)
    for day in range(3):
        project.file(day).unlink()
    found = replayed(project, 4, 4, features={"categorical": [*COLUMNS, "test_group"]})
    assert found.better is None
    assert found.warnings[0].startswith("neither config trains on 2026-03-02, 2026-03-03, 2026-03-04,")


def test_a_column_that_only_the_second_configs_sql_makes_is_compared(project):
    sql = "SELECT *, round(true_probability, 1) AS hint FROM logs"
    found = replayed(project.write_days(3), 1, 1, logs={"sql": sql}, features={"categorical": [*COLUMNS, "hint"]})
    assert (found.better, found.rows, found.warnings) == ("second", len(frame(2)), [])


def test_a_config_that_filters_rows_is_scored_on_all_of_them(project):
    found = replayed(project.write_days(3, SMALL), 1, 1, logs={"sql": "FROM logs WHERE position <> 'pos-1'"})
    assert (found.rows, found.warnings[0][:34]) == (SMALL.rows_per_day, "second reads other rows than first")


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ({"logs": {"sql": "SELECT * REPLACE (upper(position) AS position) FROM logs"}}, "read 'position' differently"),
        (
            {"logs": {"sql": "SELECT * REPLACE (upper(position) AS position) FROM logs WHERE gender <> 'gen-1'"}},
            "read 'p",
        ),
        ({"logs": {"negative_rate": 0.85}}, "negative_rate"),
        ({"label": {"column": "sale"}}, "differ in their label"),
    ],
)
def test_configs_that_cannot_share_rows_are_refused(project, other, message):
    with pytest.raises(ConfigError, match=message):
        replayed(project.write_days(3, SMALL), 1, 1, **other)


def test_the_schedules_updates_are_replayed(project):
    found = replayed(project.write_days(4, SMALL).configure(schedule={"retrain": ["wed"]}), 1, 2)
    assert [night.version for night in found.nights] == [project.night(1).version, project.update(2).version]


def test_a_night_that_fails_does_not_stop_the_others(project):
    project.write_days([1, 2], SMALL)
    found = replayed(project, 0, 1)
    assert [night.status for night in found.nights] == ["failed", "published"]
    assert np.isfinite(found.log_loss)
    with pytest.raises(LogError, match="no night would publish"):
        replayed(project, 0, 0)
