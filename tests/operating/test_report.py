import html
import re
from pathlib import Path

import pytest
from sklearn.metrics import log_loss

from benchmarks.faults import scale_odds
from tests.support.project import COLUMNS, frame

pytestmark = pytest.mark.slow

HOSTILE = "<script>$x^{$</script> {{ 1 }}"


def test_a_report_stands_alone_leads_with_the_verdict_and_keeps_names_as_text(project):
    project.write_days(5, change=lambda rows: rows.rename(columns={"advertiser": HOSTILE}))
    project.configure(features={"categorical": [HOSTILE, *COLUMNS[2:]]}).night(2)
    project.configure(features={"conjunctions": [[HOSTILE, "position"]]})
    published = project.night(3, report=True)
    page = Path(published.report).read_text()
    assert published.report.endswith(f"reports/{published.version}.html")
    assert re.search("<h1>(.*)</h1>", page)[1] == "ctr, night of 2026-03-05: published"
    assert f"{html.escape(HOSTILE)} × position" in page
    assert "<script" not in page
    assert {source[:15] for source in re.findall(r'(?:src|href)="([^"]*)', page)} == {"data:image/png;"}
    titles = [
        "On the holdout",
        "Recent nights",
        "Calibration",
        "against volume",
        "Influence",
        "Traffic on new levels",
        "Selection",
        "What changed",
        "Data checks",
        "by step",
    ]
    assert all(title in page for title in titles)

    project.write(4, frame(4).assign(**{HOSTILE: ""}))
    page = Path(project.night(4, report=True).report).read_text()
    assert page.index("night of 2026-03-06: held") < page.index("column gone empty") < page.index("<h2>")
    assert "<script" not in page


def test_a_dry_run_has_its_plots_and_is_not_called_stored(project):
    outcome = project.write_days(2).night(1, report=True, publish=False)
    assert (outcome.status, outcome.headline, len(outcome.plots)) == ("stored", "2026-03-03: not published", 2)
    assert not project.stored_files()


def test_the_incumbent_is_shown_on_the_same_rows_as_the_nights_model(project):
    """The newest day has more clicks and so a higher loss. By its own holdout the incumbent would look far better."""
    rows = scale_odds(frame(4), "click", "true_probability", 1.3)
    incumbent = project.write_days(4).night(3).version
    project.write(4, rows)
    page = Path(project.night(4, report=True).report).read_text()
    tonight, before = map(float, re.findall(r">([\d.]+)</td>", page[page.index("<th>log loss") :])[:2])
    assert before == pytest.approx(log_loss(rows.click, project.scorer(incumbent).score_batch(rows)), rel=1e-3)
    assert tonight == pytest.approx(before, rel=0.005)
