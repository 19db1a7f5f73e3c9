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

_MAX_BITS = 24
"""The most bits that are chosen for the weight table, and those of selection.

More take bidders' memory; fewer make large models' levels collide.
"""
_MIN_BITS = 16
"""The fewest bits that are chosen. Fewer save next to nothing; more waste memory on small models."""
_SPARE_BITS = 7
"""The bits beyond those that the used slots need: 7 keeps under 1% in use.

Each one more doubles the table; each one fewer doubles the collisions.
"""
_CHANGE_L2 = 1.0
"""The λ of a change indicator's features. Higher leaves some of the change in the model; lower overfits rare levels."""
_DELAY_CORRECTION_ROUNDS = 3
"""How often the refit and the delay correction of open rows take turns.

Each round costs a fit; fewer leave the correction based on an earlier model.
"""


@dataclass(frozen=True)
class Hyperparameters:
    """What defines a fit: the factors, each feature's λ and the hash bits, with the record of their selection."""

    factors: Sequence[Factor]
    l2: dict[Feature, float]
    """The model's features, each with its L2 penalty λ."""
    bits: int
    start: Weights | None = None
    """The weights to warm-start from."""
    rounds: list[Round] = field(default_factory=list)
    dropped: dict[str, str] = field(default_factory=dict)
    """Why each feature that selection dropped was dropped, by name."""
    discount: float = 1.0
    """The weight of a day against the next."""
    drift: float | None = None
    """For an update: the share of an effect's variance that is new each day."""


@dataclass(frozen=True)
class CandidateModel:
    """The model that is fitted without the holdout, for the gate to judge."""

    model: Model
    hyperparameters: Hyperparameters
    """The hyperparameters, with the λs and weights that this fit arrived at."""


@dataclass(frozen=True)
class RefitModel(CandidateModel):
    """The model that is fitted with the holdout, to be published, and its posterior."""

    posterior: Posterior


def select_hyperparameters(config: Config, rows: Split, keep: Collection[str] = ()) -> Hyperparameters:
    """Select the features, their λs, the hash bits and the discount of older days, without seeing the holdout.

    `keep` names columns that must stay, besides the config's. With too few positives, selection is skipped.
    """
    inputs, train = configured_inputs(config), config.train
    factors = learn_factors(inputs, config.features.time, rows_of(rows.fit))
    required = (
        *((name,) for name in sorted({*config.selection.keep, *keep})),
        *sorted(set(config.features.conjunctions)),
    )
    fit_rows, reference_rows = rows_of(rows.fit), rows_of(rows.reference)
    if count_rows(fit_rows).positives < MIN_POSITIVES or not count_rows(reference_rows).positives:
        features = [*((factor.name,) for factor in factors), *required]
        return Hyperparameters(factors, dict.fromkeys(features, train.l2 or INITIAL_L2), train.bits or _MAX_BITS)

    def design(subset: Rows) -> Design:
        return Design(subset, factors, inputs.timezone, max(train.bits or 0, _MAX_BITS))

    rules = SelectionRules(required, config.selection.forbidden, config.selection.max_conjunctions)
    reference = design(reference_rows).blocks
    selection = select(design(fit_rows), reference, factors, rules, train.l2)
    weights, discount = selection.fit.weights, train.discount or choose_discount(selection.fit, reference)
    # Under one slot in a hundred is in use, so collisions are as rare, and so are new levels that get a weight.
    bits = train.bits or min(max(len(weights.slots).bit_length() + _SPARE_BITS, _MIN_BITS), _MAX_BITS)
    return Hyperparameters(factors, selection.fit.l2, bits, weights, selection.rounds, selection.dropped, discount)


def fit_candidate(
    config: Config, rows: Split, hyperparameters: Hyperparameters, changes: Sequence[Change]
) -> CandidateModel:
    """Fit the candidate on the rows before the holdout, tuning each λ unless the config fixes it."""
    # The λs that selection tuned need one more round; without selection they need three.
    rounds = 0 if config.train.l2 else 1 if hyperparameters.start else 3
    return _train(config, rows.before_holdout, hyperparameters, changes, COARSE_TOLERANCE / 3, rounds)[0]


def refit(config: Config, rows: Split, candidate: CandidateModel, data: CheckedDays) -> RefitModel:
    """Fit the model to publish on all the rows, holdout included, starting from the candidate's weights.

    The delay correction of open rows depends a little on the model, so the two then take turns.
    """
    for _ in range(_DELAY_CORRECTION_ROUNDS if config.label.use_open_rows else 1):
        shards = delay_corrected(rows.everything, candidate.model)
        candidate, fitted = _train(config, shards, candidate.hyperparameters, data.changes, FINE_TOLERANCE, 0)
    return fill_in_weights(candidate, fitted.posterior(), data)


def fill_in_weights(candidate: CandidateModel, posterior: Posterior, data: CheckedDays) -> RefitModel:
    """Return the model to publish: a fit, with weights set for anchored levels and for missing values."""
    posterior = anchor(candidate.model, posterior, data)
    posterior = impute_missing(replace(candidate.model, weights=posterior.weights), posterior, data.to_learn.shards)
    return RefitModel(replace(candidate.model, weights=posterior.weights), candidate.hyperparameters, posterior)


def _train(
    config: Config,
    shards: list[Shard],
    hyperparameters: Hyperparameters,
    changes: Sequence[Change],
    tolerance: float,
    l2_rounds: int,
) -> tuple[CandidateModel, Fit]:
    """Fit a model on the shards, and return it with the solver's result.

    Each change that divides the rows gets indicator features during the fit, which the returned model leaves out.
    """
    inputs, features = configured_inputs(config), list(hyperparameters.l2)
    factors = list(hyperparameters.factors)
    absorbing: dict[Feature, float] = {}
    for indicator in [
        candidate_indicator
        for candidate_indicator in dict.fromkeys(map(ChangeIndicator.of, changes))
        if candidate_indicator.divides(shards)
    ]:
        shards = [shard.transformed(indicator.marked) for shard in shards]
        factors.append(indicator.factor)
        absorbing |= dict.fromkeys(indicator.features(hyperparameters.factors, features), _CHANGE_L2)
    design = Design(rows_of(shards), factors, inputs.timezone, hyperparameters.bits)
    design.set_day_weights(hyperparameters.discount)
    l2 = hyperparameters.l2 | absorbing
    fitted = fit(
        design, l2, hyperparameters.start, tolerance=tolerance, l2_rounds=l2_rounds, probing=True, fixed_l2=absorbing
    )
    l2 = {feature: fitted.l2[feature] for feature in features}
    model = build_model(inputs, hyperparameters.factors, features, fitted.weights)
    return CandidateModel(model, replace(hyperparameters, l2=l2, start=fitted.weights)), fitted
