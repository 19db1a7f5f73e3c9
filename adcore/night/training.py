"""A full night's fits: selection, the candidate that the gate judges, and the refit that is published."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

from adcore.checks.incidents import Change
from adcore.config.inputs import configured_inputs
from adcore.config.schema import Config
from adcore.days.delays import delay_corrected
from adcore.features.factors import Factor
from adcore.features.levels import Feature
from adcore.fitting.design import Design, learn_factors
from adcore.fitting.fit import COARSE_TOLERANCE, FINE_TOLERANCE, INITIAL_L2, Fit, fit
from adcore.fitting.imputation import impute_missing
from adcore.model.model import Model, Weights, build_model
from adcore.model.posterior import Posterior
from adcore.night.anchoring import anchor
from adcore.night.change_indicator import ChangeIndicator
from adcore.night.checked_days import CheckedDays
from adcore.night.split import MIN_POSITIVES, Split
from adcore.rows.shard import Rows, Shard, rows_of
from adcore.rows.slicing import count_rows
from adcore.selection.candidates import SelectionRules
from adcore.selection.forward import select
from adcore.selection.recency import choose_discount
from adcore.selection.rounds import Round

_MOST_BITS, _LEAST_BITS = 24, 16
_SPARE_BITS = 7
_CHANGE_L2 = 1.0
_SETTLING_ROUNDS = 3


@dataclass(frozen=True)
class Hyperparameters:
    """What a model is made of, and the weights to start from."""

    factors: Sequence[Factor]
    l2: dict[Feature, float]
    bits: int
    start: Weights | None = None
    rounds: list[Round] = field(default_factory=list)
    dropped: dict[str, str] = field(default_factory=dict)
    discount: float = 1.0
    """The weight of a day against the next."""
    drift: float | None = None
    """For an update: the share of an effect's variance that is new each day."""


@dataclass(frozen=True)
class Candidate:
    model: Model
    hyperparameters: Hyperparameters
    """With the λs and weights that this fit arrived at."""


@dataclass(frozen=True)
class RefitModel(Candidate):
    posterior: Posterior


def select_hyperparameters(config: Config, rows: Split, keep: Collection[str] = ()) -> Hyperparameters:
    """Select the features and their λs. `keep` names columns that must stay, besides the config's."""
    inputs, train = configured_inputs(config), config.train
    factors = learn_factors(inputs, config.features.time, rows_of(rows.fit))
    kept = (*((name,) for name in sorted({*config.selection.keep, *keep})), *sorted(set(config.features.conjunctions)))
    fit_rows, reference_rows = rows_of(rows.fit), rows_of(rows.reference)
    if count_rows(fit_rows).positives < MIN_POSITIVES or not count_rows(reference_rows).positives:
        features = [*((factor.name,) for factor in factors), *kept]
        return Hyperparameters(factors, dict.fromkeys(features, train.l2 or INITIAL_L2), train.bits or _MOST_BITS)

    def design(part: Rows) -> Design:
        return Design(part, factors, inputs.timezone, max(train.bits or 0, _MOST_BITS))

    rules = SelectionRules(kept, config.selection.forbidden, config.selection.max_conjunctions)
    reference = design(reference_rows).blocks
    selection = select(design(fit_rows), reference, factors, rules, train.l2)
    weights, discount = selection.fit.weights, train.discount or choose_discount(selection.fit, reference)
    # Under one slot in a hundred is in use, so collisions are as rare, and so are new levels that get a weight.
    bits = train.bits or min(max(len(weights.slots).bit_length() + _SPARE_BITS, _LEAST_BITS), _MOST_BITS)
    return Hyperparameters(factors, selection.fit.l2, bits, weights, selection.rounds, selection.dropped, discount)


def fit_candidate(config: Config, rows: Split, chosen: Hyperparameters, changes: Sequence[Change]) -> Candidate:
    rounds = 0 if config.train.l2 else 1 if chosen.start else 3
    return _train(config, rows.before_holdout, chosen, changes, COARSE_TOLERANCE / 3, rounds)[0]


def refit(config: Config, rows: Split, candidate: Candidate, data: CheckedDays) -> RefitModel:
    """Fit on all the rows. The correction of open rows depends a little on the model, so the two then take turns."""
    for _ in range(_SETTLING_ROUNDS if config.label.use_open_rows else 1):
        shards = delay_corrected(rows.everything, candidate.model)
        candidate, fitted = _train(config, shards, candidate.hyperparameters, data.changes, FINE_TOLERANCE, 0)
    return finalise(candidate, fitted.posterior(), data)


def finalise(candidate: Candidate, posterior: Posterior, data: CheckedDays) -> RefitModel:
    """Return the model to publish: a fit, with the weights that its rows can't decide filled in."""
    posterior = anchor(candidate.model, posterior, data)
    posterior = impute_missing(replace(candidate.model, weights=posterior.weights), posterior, data.fitted.shards)
    return RefitModel(replace(candidate.model, weights=posterior.weights), candidate.hyperparameters, posterior)


def _train(
    config: Config,
    shards: list[Shard],
    chosen: Hyperparameters,
    changes: Sequence[Change],
    tolerance: float,
    l2_rounds: int,
) -> tuple[Candidate, Fit]:
    inputs, features = configured_inputs(config), list(chosen.l2)
    factors = list(chosen.factors)
    absorbing: dict[Feature, float] = {}
    for indicator in [each for each in dict.fromkeys(map(ChangeIndicator.of, changes)) if each.divides(shards)]:
        shards = [shard.transformed(indicator.marked) for shard in shards]
        factors.append(indicator.factor)
        absorbing |= dict.fromkeys(indicator.features(chosen.factors, features), _CHANGE_L2)
    design = Design(rows_of(shards), factors, inputs.timezone, chosen.bits)
    design.set_day_weights(chosen.discount)
    l2 = chosen.l2 | absorbing
    fitted = fit(design, l2, chosen.start, tolerance=tolerance, l2_rounds=l2_rounds, probing=True, fixed_l2=absorbing)
    l2 = {feature: fitted.l2[feature] for feature in features}
    model = build_model(inputs, chosen.factors, features, fitted.weights)
    return Candidate(model, replace(chosen, l2=l2, start=fitted.weights)), fitted
