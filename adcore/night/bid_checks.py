"""Running the checks on what changes for bidders: choosing the earlier versions and the requests for them."""

from collections.abc import Iterator, Sequence

from adcore.checks.bids import BidShift, EarlierVersion, check_format, check_inputs, check_meaning, measure_shift
from adcore.config.inputs import bidder_inputs
from adcore.logs.calendar import DAY_LENGTH
from adcore.night.checked_days import CheckedDays
from adcore.night.plan import RunPlan
from adcore.night.predecessors import StoredModel, is_untainted
from adcore.night.schedule import instant_at
from adcore.night.training import RefitModel
from adcore.store.artifact import format_of
from adcore.store.findings import Finding, describe_bid_impact
from adcore.store.records import LogTime, Manifest


def with_bid_checks(
    plan: RunPlan,
    data: CheckedDays,
    refit: RefitModel,
    findings: Sequence[Finding],
    earlier: Sequence[StoredModel],
    leeway: float = 0,
) -> list[Finding]:
    """Return the gate's findings, plus those on shifts from the `earlier` versions and on a change of contract.

    Each says how far publishing the refit would move bids. `leeway` widens the limits on a shift, in log odds.
    """
    shifts = [finding for version in earlier for finding in _bid_shift(plan, data, refit, version, leeway).findings]
    changes = contract_changes(plan, data, format_of(refit.model))
    held = list({finding.subject: finding for finding in (*findings, *shifts, *changes)}.values())
    if not (held and plan.live and (factor := _bid_shift(plan, data, refit, plan.live).overall)):
        return held
    impact = describe_bid_impact(factor, "the mean bid")
    return [finding.model_copy(update={"impact": finding.impact or impact}) for finding in held]


def agreed_versions(plan: RunPlan) -> list[Manifest]:
    """Return the versions that bidders have agreed to, if any is live.

    Those are the live version, and then a later incumbent though a pin or later hours keep it from them.
    """
    pointer, incumbent = plan.store.last_pointer(), plan.incumbent
    if not (pointer and (live := plan.store.manifest(pointer.version))):
        return []
    # A night's second run has the same log time as the base that it is to replace.
    is_later = incumbent and (plan.base or LogTime.of(incumbent.version) >= LogTime.of(live.base))
    return [live, *([incumbent.manifest] if incumbent and is_later else [])]


def contract_changes(plan: RunPlan, data: CheckedDays, format_version: int) -> Iterator[Finding]:
    """Yield a finding for each new input, and for another label or a newer format, that bidders haven't agreed to."""
    if agreed := agreed_versions(plan):
        yield from check_inputs(bidder_inputs(plan.config), agreed)
        yield from check_meaning(plan.config.label, plan.meaning, plan.events_digest, data.extracted, agreed)
        if not plan.has_upgraded_bidders:
            yield from check_format(format_version, agreed)


def versions_to_stay_near(plan: RunPlan, data: CheckedDays) -> list[StoredModel]:
    """Return the versions that bids must not jump from: the last sound version, and this night's if one is live.

    A version that has learned a fault is passed over, since undoing that is no shift.
    """
    versions = [data.lineage.last_sound]
    if (live := plan.earlier_run) and is_untainted(live.manifest, data.review, plan.calendar):
        versions = [live] if plan.store.was_accepted(live.version) else [live, *versions]
    return [version for version in versions if version and version.manifest.meaning == plan.meaning]


def _bid_shift(
    plan: RunPlan, data: CheckedDays, refit: RefitModel, earlier: StoredModel, leeway: float = 0
) -> BidShift:
    """Return how far the refit moves bids from an earlier version, with `overall` 0 if they can't be compared.

    The requests are those of the latest day that the version learned from, or else of the newest day.
    """
    sound = data.sound if earlier.can_score(plan.inputs) else data.comparable
    if isinstance(sound, str) or not sound.days or not earlier.can_score(plan.wider_inputs):
        return BidShift(0, [])
    cutoff, time = earlier.manifest.cutoff, LogTime.of(earlier.version)
    learned = sum(day.start < cutoff for day in sound.days) or len(sound.days)
    known = EarlierVersion(
        manifest=earlier.manifest,
        model=earlier.model,
        days=sound.days[:learned],
        age=(data.sound.days[-1].stop - cutoff) / DAY_LENGTH,
        changes=earlier.unfollowed(data.changes),
        folded_for=plan.calendar.day_of(instant_at(plan.calendar, time)) if time.is_hourly else None,
    )
    unsettled = [outlier.scope for outlier in refit.outliers]
    return measure_shift(refit.model, refit.folding, known, sound.shards[learned - 1], unsettled, leeway)
