"""A model's status as an HTML page. Its links are relative to the page's own address."""

from adcore.report.rendering import render
from adcore.status import actions, text
from adcore.status.actions import Action
from adcore.status.status import Status

_ALWAYS_POSSIBLE = [
    Action("run a night", "nightly", {}),
    Action("backfill", "backfill", {}),
]


def status_page(status: Status, prefect_ui: str) -> str:
    """Return the HTML of a status. `prefect_ui` is the address of Prefect's UI."""
    return render(
        "status.html",
        title=status.headline,
        status=status,
        facts=list(text.live_facts(status)),
        performance=list(text.performance_tables(status)),
        always_possible=_ALWAYS_POSSIBLE + [Action("roll back", "rollback", {})] * (len(status.versions) > 1),
        accept_incident_action=actions.accept_incident_action,
        rollback_action=actions.rollback_action,
        prefect_ui=prefect_ui,
    )
