"""Every row that a night reads is used, or set aside for a reason."""

import shutil

import pandas as pd
import pytest

from adcore.errors import LogError
from tests.support.project import COLUMNS, WORLD, frame

ROWS = len(frame(0))


def entries(ledger):
    assert ledger.read == ledger.used + sum(ledger.set_aside.values())
    return {"read": ledger.read, "used": ledger.used} | {reason: n for reason, n in ledger.set_aside.items() if n}


def as_csv(rows):
    return rows[["ts", "request_id", "click", *COLUMNS]].to_csv(index=False)


def test_each_reason_has_its_rows(project):
    project.configure(
        logs={"key": "request_id", "sql": "FROM logs WHERE request_id IS DISTINCT FROM 'test'"},
        label={"window": "27h"},
        train={"exclude": [WORLD.date(1)], "negative_rate": 0.5},
    ).write_days(4)
    rows = frame(0)
    odd = [rows[:7], rows[:11].assign(request_id="test"), rows[20:33].assign(ts=rows.ts - pd.Timedelta("400D"))]
    project.file(0, "odd.csv").write_text(as_csv(pd.concat(odd)) + ",,,,,,,\n" * 3)
    waiting = ROWS + sum(frame(2).ts.dt.hour >= 21)
    found = entries(project.checked(3).ledger)
    assert found == {
        "read": 4 * ROWS + 7 + 11 + 13 + 3,
        "used": 3 * ROWS - waiting,
        "repeat": 7,
        "sql": 11,
        "blank": 3,
        "another_day": 13,
        "excluded": ROWS,
        "open_window": waiting,
    }


def test_a_row_with_values_only_in_unread_columns_is_blank(project):
    project.file(0, "a.csv").write_text(frame(0).to_csv(index=False) + "," * (frame(0).shape[1] - 1) + "total\n")
    assert entries(project.checked(0).ledger) == {"read": ROWS + 1, "used": ROWS, "blank": 1}


def test_rows_whose_events_are_missing_are_counted(project):
    label = {"column": None, "events": "events/date={date}/*", "window": "2h"}
    project.configure(logs={"key": "request_id"}, label=label).write_days(3)
    for day in (0, 2):
        project.write(day, frame(day).query("click == 1")[["request_id", "ts"]], log="events")
    found, late = entries(project.checked(2).ledger), [sum(frame(day).ts.dt.hour >= 22) for day in (0, 2)]
    assert (found["read"], found["missing_events"], found["open_window"]) == (3 * ROWS, ROWS + late[0], late[1])


def test_the_hours_of_an_incident_are_counted_exactly_though_negatives_are_sampled(project):
    project.configure(train={"negative_rate": 0.2}).write_days(5)
    dead = frame(5).ts.dt.hour.between(12, 17)
    project.write(5, frame(5).assign(click=lambda rows: rows.click.where(~dead, 0)))
    assert entries(project.checked(5).ledger) == {"read": 6 * ROWS, "used": 6 * ROWS - sum(dead), "incident": sum(dead)}


def test_the_ledger_of_an_update_and_of_expired_days_is_in_the_json_and_the_report(project):
    project.write_days(4).configure(selection={"max_conjunctions": 0}).night(2)
    shutil.rmtree(project.file(0).parent)
    outcome = project.update(3, report=True)
    assert entries(outcome.ledger) == {"read": 4 * ROWS, "used": ROWS, "learned_before": 3 * ROWS}
    assert outcome.model_dump(mode="json")["ledger"]["set_aside"]["learned_before"] == 3 * ROWS
    assert ("rows", "48,000 read, 12,000 used, 36,000 learned before") in outcome.facts()
    [report] = (project.folder / "models").rglob("*.html")
    assert 'learned before</td><td class="number">36,000' in report.read_text()


def test_rows_far_from_their_partition_are_told_of(project):
    far = frame(2).index < 3600
    project.write_days(2).write(2, frame(2).assign(ts=lambda rows: rows.ts.mask(far, rows.ts - pd.Timedelta("365D"))))
    outcome = project.configure(selection={"max_conjunctions": 0}).night(2)
    assert outcome.ledger.set_aside["another_day"] == 3600
    assert "3,600 of the 12,000 rows in the partition of 2026-03-04 are dated 2025-03-04" in outcome.announcements[0]


@pytest.mark.parametrize("key", [None, "request_id"])
def test_a_file_delivered_twice_counts_once_and_stands_in_for_no_expired_day(project, key):
    project.configure(logs={"key": key}).write_days(2)
    project.write(0, frame(0)[:5000])
    project.write(0, frame(0)[5000:], "rest.parquet")
    before = project.checked(1).version
    project.file(1, "retry.csv").write_text(as_csv(frame(0)[:5000][::-1]))
    data = project.checked(1)
    assert entries(data.ledger) == {"read": 2 * ROWS + 5000, "used": 2 * ROWS, "repeat": 5000}
    assert data.version == before
    assert any("retry.csv has the same rows as" in note for note in data.notes)
    shutil.rmtree(project.file(0).parent)
    assert entries(project.checked(1).ledger) == entries(data.ledger)


def test_files_that_are_only_alike_both_count(project):
    rows = frame(0).assign(ts=lambda rows: rows.ts.dt.floor("D"))
    for name, part in {"a": rows[:500], "b": rows[500:1000], "c": rows.loc[[0] * 50], "d": rows.loc[[0] * 50]}.items():
        project.write(0, part, f"{name}.parquet")
    assert project.extract(0).days[0].rows == 1100


def test_an_aggregated_row_is_one_row_whatever_it_counts(project):
    project.configure(logs={"count": "n"}).write(0, frame(0)[:3].assign(n=[1000, 0, 5], click=[30, 0, 5]))
    data = project.checked(0)
    assert entries(data.ledger) == {"read": 3, "used": 3}
    assert [(day.rows, day.positives, day.stored_rows) for day in data.extracted] == [(1005, 35, 3)]


@pytest.mark.parametrize(
    ("count", "clicks", "cause"),
    [
        (3, 4, "row 2: click: '4' is not between 0 and the row's n"),
        (3, -1, "row 2: click: '-1' is not between 0"),
        (2.5, 1, "row 2: n: '2.5' is not a whole number"),
        (None, 0, "row 2: n: an empty value is not a whole number"),
    ],
)
def test_a_count_that_cannot_be_is_refused(project, count, clicks, cause):
    project.configure(logs={"count": "n"}).write(0, frame(0)[:2].assign(n=[9, count], click=[0, clicks]))
    with pytest.raises(LogError, match=cause):
        project.extract(0)


@pytest.mark.parametrize("stragglers", [0, 5])
def test_a_late_row_does_not_replace_an_expired_day(project, stragglers):
    project.write_days(3).write(1, frame(0)[:stragglers].assign(position="late"), "stragglers.parquet").extract(2)
    project.file(0).unlink()
    project.write(3, pd.concat([frame(3), frame(0)[:1]]))
    for _ in range(2):
        used = 4 * ROWS + stragglers
        assert entries(project.checked(3).ledger) == {"read": used + 1, "used": used, "late": 1}


def test_a_correction_counts_though_a_few_rows_of_its_day_have_expired(project):
    project.write_days([1, 2]).write(0, frame(1)[:5].assign(position="early")).extract(2)
    project.file(0).unlink()
    project.write(1, frame(1)[::2])
    assert project.extract(2).days[0].rows == ROWS // 2


def test_a_late_row_does_not_cost_a_day_its_first_hour(project):
    early, rest = (frame(0)[side] for side in (frame(0).ts.dt.hour < 1, frame(0).ts.dt.hour >= 1))
    project.write(0, early, "early.parquet").write(0, rest).extract(0)
    project.file(0, "early.parquet").unlink()
    project.write(0, rest[-1:], "late.parquet")
    assert entries(project.checked(0).ledger) == {"read": ROWS + 1, "used": ROWS, "late": 1}


def test_the_first_file_of_a_recent_day_has_not_expired(project):
    project.write_days(3).write(
        2, frame(2)[:50].assign(ts=frame(2).ts.min() - pd.Timedelta("1us")), "bad.parquet"
    ).extract(2)
    project.file(2, "bad.parquet").unlink()
    assert project.extract(2).days[-1].rows == ROWS


@pytest.mark.parametrize("trigger", ["late event", "correction"])
def test_expired_events_do_not_turn_their_rows_into_negatives(project, trigger):
    label = {"column": None, "events": "events/date={date}/*", "window": "1h"}
    project.configure(logs={"key": "request_id"}, label=label).write_days(2)
    rows, clicks = frame(0), frame(0)[frame(0).click == 1]
    early = clicks.ts.dt.hour < 8
    project.write(0, clicks[early], "early.parquet", "events").write(0, clicks[~early], log="events")
    project.write(1, frame(1)[frame(1).click == 1], log="events").extract(1)
    project.file(0, "early.parquet", "events").unlink()
    if trigger == "late event":
        project.write(0, clicks[-1:], "late.parquet", "events")
    else:
        project.write(0, rows.assign(position="corrected"))
        rows = rows[rows.ts > clicks.ts[early].max()]
    for _ in range(2):
        day = project.extract(1).days[0]
        assert (day.rows, day.positives, day.records_read) == (len(rows), rows.click.sum(), ROWS)
    project.write(0, frame(0))
    assert project.extract(1).days[0].rows == sum(frame(0).ts > clicks.ts[early].max())


@pytest.mark.parametrize("events", ["events/*/*", "events/date={date}/*"])
def test_expired_events_do_not_pass_for_negatives_once_a_column_is_added(project, events):
    project.configure(logs={"key": "request_id"}, label={"column": None, "events": events, "window": "1h"})
    for day in range(4):
        clicks = frame(day)[frame(day).click == 1]
        for name, half in clicks.groupby(clicks.ts.dt.hour >= 12):
            project.write_days([day]).write(day, half, f"{name}.parquet", "events")
    assert project.night(2).status == "published"
    project.file(0, "False.parquet", "events").unlink()
    outcome = project.configure(features={"categorical": [*COLUMNS, "os"]}).accepted(3)
    kept = frame(0)[frame(0).ts > frame(0).ts[(frame(0).click == 1) & (frame(0).ts.dt.hour < 12)].max()]
    first = outcome.training.days[0]
    assert (outcome.status, outcome.incidents) == ("published", [])
    assert (first.date, first.rows, first.positives) == (WORLD.date(0), len(kept), kept.click.sum())


@pytest.mark.slow
class TestExpiryAmongFilesOfSixHours:
    """They are cut at 40 minutes past, and the second has a row from before its time."""

    @pytest.fixture
    def project(self, project):
        label = {"column": None, "events": "events/date={date}/*", "window": "1h"}
        project.configure(logs={"key": "request_id"}, label=label)
        for day in range(4):
            rows = frame(day).sort_values("ts")
            quarter = (rows.ts - pd.Timedelta("40min")).dt.hour.where(rows.ts.dt.hour > 0, 0) // 6
            quarter.iloc[rows.click.argmax()] = 1
            for number, part in rows.groupby(quarter):
                project.write(day, part, f"{number}").write(day, part[part.click == 1], f"{number}", "events")
        return project

    def totals(self, project, day=0):
        [first, again] = (project.extract(3).days[day] for _ in range(2))
        assert first.content == again.content
        return first.rows, first.positives

    @pytest.mark.parametrize("log", ["logs", "events"])
    @pytest.mark.parametrize("files", ["0", "01", "0123"])
    def test_the_copy_outlasts_retention_and_a_late_row(self, project, log, files):
        before = self.totals(project)
        for name in files:
            project.file(0, name, log).unlink()
            assert self.totals(project) == before
        project.write(0, frame(0)[:1].assign(request_id="late"), "late")
        assert self.totals(project) == before

    def test_late_rows_for_two_expired_days_replace_neither(self, project):
        before = self.totals(project, 2)
        for day in range(3):
            shutil.rmtree(project.file(day).parent)
        for day in (2, 0):
            project.write(day, frame(day)[:1].assign(request_id="late"), "late")
            assert self.totals(project, 2) == before

    def test_many_late_events_are_taken_in_at_the_cost_of_the_rows_whose_events_expired(self, project):
        project.file(0, "3", "events").rename(late := project.folder / "late")
        self.totals(project)
        expired_until = pd.read_parquet(project.file(0, "0", "events")).ts.max()
        project.file(0, "0", "events").unlink()
        late.rename(project.file(0, "3", "events"))
        rows = frame(0)[frame(0).ts > expired_until]
        assert self.totals(project) == (len(rows), rows.click.sum())
        project.file(0, "1", "events").unlink()
        assert self.totals(project) == (len(rows), rows.click.sum())

    def test_events_that_are_withdrawn_from_a_recent_day_no_longer_count(self, project):
        rows, positives = self.totals(project, 2)
        withdrawn = len(pd.read_parquet(project.file(2, "0", "events")))
        project.file(2, "0", "events").unlink()
        assert self.totals(project, 2) == (rows, positives - withdrawn)


def test_an_expired_day_stays_when_the_next_days_file_is_rewritten_without_its_straggler(project):
    project.write_days(1).write(1, pd.concat([frame(1), frame(0)[:1]])).extract(1)
    project.file(0).unlink()
    assert project.write_days([1]).extract(1).days[0].rows == ROWS + 1
