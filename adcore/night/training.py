"""A full night's fits: selection, the candidate that the gate judges, and the refit that is published."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from adcore.checks.incidents import Change
from adcore.config.inputs import bidder_inputs, configured_inputs
from adcore.config.schema import Config
from adcore.days.delays import delay_corrected
from adcore.features.factors import Factor
from adcore.features.levels import Feature
from adcore.fitting.design import Design, learn_factors
from adcore.fitting.fit import COARSE_TOLERANCE, FINE_TOLERANCE, INITIAL_L2, Fit, fit
from adcore.fitting.folding import Folding, fold
from adcore.fitting.imputation import impute_missing
from adcore.fitting.low_rank import FittedTerm, fit_with_terms
from adcore.fitting.past import past_factors
from adcore.logs.calendar import DAY_LENGTH, Calendar
from adcore.model.model import Model, Weights, build_model
from adcore.model.posterior import Posterior
from adcore.night.anchoring import anchor
from adcore.night.change_indicator import ChangeIndicator
from adcore.night.level_history import history_of, history_to_try, is_too_crowded
from adcore.night.outliers import Outlier, free_outliers, with_wide_priors
from adcore.night.refutation import refuted_terms
from adcore.night.split import MIN_POSITIVES, Split
from adcore.night.training_data import SoundDays, TrainingData
from adcore.rows.shard import Shard, rows_of
from adcore.rows.slicing import count_rows, first_time, last_time, rows_between
from adcore.selection.candidates import SelectionRules
from adcore.selection.forward import select
from adcore.selection.recency import choose_discount
from adcore.selection.rounds import Round
from adcore.selection.sampling import negative_sampler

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
_MIN_SHARE_TO_RETUNE = 0.12
"""The holdout's share of the rows from which the refit estimates each λ again.

Lower spends a round where the λs hardly move; higher leaves a short log's λs to too few rows.
"""
_LAUNCH_DAYS, _UPDATE_LAUNCH_DAYS = 7, 2
"""How many days a level counts as new, for a night and for an update, which has the past of no more.

More take longer; with fewer, a night shrinks an outlier again before it has the rows to stand.
"""
_DELAY_CORRECTION_ROUNDS = 3
"""How often the refit and the delay correction of open rows take turns.

Each round costs a fit; fewer leave the correction based on an earlier model.
"""


@dataclass(frozen=True)
class Hyperparameters:
    """What defines a fit: the factors, each feature's λ and the hash bits, with the record of their selection."""

    factors: Sequence[Factor]
    l2: dict[Feature, float]
    """The fitted features, each with its L2 penalty λ."""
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
    own_drifts: dict[Feature, float] = field(default_factory=dict)
    """For an hourly update: the features that drift at another rate."""
    drift_evidence: dict[str, list[float]] = field(default_factory=dict)
    """For an hourly update: the evidence from which the next one chooses those."""
    past: Sequence[str] = ()
    """The columns whose levels' past is among the factors."""
    terms: Sequence[FittedTerm] = ()
    """For a night: the low-rank terms, to warm-start from."""
    term_gains: dict[str, float] = field(default_factory=dict)
    """The nats that each of those gained on the reference rows, by name."""


@dataclass(frozen=True)
class CandidateModel:
    """The model that is fitted without the holdout, for the gate to judge."""

    model: Model
    """The model as bidders would have it."""
    folding: Folding
    """What was folded out of the fit to make that model."""
    hyperparameters: Hyperparameters
    """The hyperparameters, with the λs and weights that this fit arrived at."""


@dataclass(frozen=True)
class RefitModel(CandidateModel):
    """The model that is fitted with the holdout, to be published, and its posterior."""

    posterior: Posterior
    outliers: Sequence[Outlier] = ()


def select_hyperparameters(
    config: Config, rows: Split, keep: Collection[str] = (), keep_terms: Collection[Feature] = ()
) -> Hyperparameters:
    """Select the features, their λs, the hash bits and the discount of older days, without seeing the holdout.

    `keep` names columns that must stay, besides the config's, and `keep_terms` the pairs whose terms must.
    With too few positives, selection is skipped.
    """
    inputs, train = configured_inputs(config), config.train
    factors = [
        replace(factor, is_folded=factor.input.name in config.features.training_only)
        for factor in learn_factors(inputs, config.features.time, rows_of(rows.fit))
    ]
    required = (
        *((name,) for name in sorted({*config.selection.keep, *config.features.training_only, *keep})),
        *sorted(set(config.features.conjunctions)),
    )
    if count_rows(rows_of(rows.fit)).positives < MIN_POSITIVES or not count_rows(rows_of(rows.reference)).positives:
        features = [*((factor.name,) for factor in factors), *required]
        return Hyperparameters(factors, dict.fromkeys(features, train.l2 or INITIAL_L2), train.bits or _MAX_BITS)

    history = history_to_try(config, factors, rows.before_holdout, max(train.bits or 0, _MAX_BITS))
    past = {factor: column for column in history.columns for factor in past_factors(column)}
    sampler = None if train.negative_rate else negative_sampler(inputs, factors, rows.fit)
    fit_rows, reference_rows = (sampler.sample(each) if sampler else each for each in (rows.fit, rows.reference))
    factors, marked = [*factors, *past], history.marked([*fit_rows, *reference_rows])

    def design(shards: list[Shard]) -> Design:
        return Design(rows_of(shards), factors, inputs.timezone, history.bits)

    rules = SelectionRules(
        required=required,
        forbidden=config.selection.forbidden,
        max_conjunctions=config.selection.max_conjunctions,
        low_rank=config.selection.low_rank,
        keep_terms=keep_terms,
        training_only={factor.name for factor in factors if factor.is_folded and factor not in past},
        past={factor.name: column for factor, column in past.items()},
    )
    reference = design(marked[len(fit_rows) :]).blocks
    selection = select(design(marked[: len(fit_rows)]), reference, factors, rules, train.l2)
    weights, discount = selection.fit.weights, train.discount or choose_discount(selection.fit, reference)
    slots = len(weights.slots) + (sampler.missed_slots(selection.fit) if sampler else 0)
    # Under one slot in a hundred is in use, so collisions are as rare, and so are new levels that get a weight.
    bits = train.bits or min(max(slots.bit_length() + _SPARE_BITS, _MIN_BITS), _MAX_BITS)
    crowded = [column for column in history.columns if is_too_crowded(history, column, bits)]
    unfoldable = [factor.name for factor, column in past.items() if column in crowded]
    l2 = {feature: penalty for feature, penalty in selection.fit.l2.items() if feature[0] not in unfoldable}
    dropped = dict.fromkeys(unfoldable, "too many levels share a slot") | selection.dropped
    factors = [factor for factor in factors if factor not in past or (factor.name,) in l2]
    with_past = sorted({past[factor] for factor in factors if factor in past})
    return Hyperparameters(
        factors,
        l2,
        bits,
        weights,
        selection.rounds,
        dropped,
        discount,
        past=with_past,
        terms=selection.terms,
        term_gains=selection.term_gains,
    )


def fit_candidate(config: Config, rows: Split, hyperparameters: Hyperparameters, data: TrainingData) -> CandidateModel:
    """Fit the candidate on the rows before the holdout, tuning each λ unless the config fixes it.

    If the holdout refutes a low-rank term, it is fitted again without that.
    """
    # The λs that selection tuned need one more round; without selection they need three.
    rounds = 0 if config.train.l2 else 1 if hyperparameters.start else 3
    day, shards = holdout_day(config, rows), rows.before_holdout
    candidate = _train(config, shards, hyperparameters, data.changes, COARSE_TOLERANCE / 3, rounds, day)[0]
    if refuted := refuted_terms(candidate.model, rows.holdout):
        terms = [term for term in hyperparameters.terms if term.served.name not in refuted]
        gains = {name: gain for name, gain in hyperparameters.term_gains.items() if name not in refuted}
        without = replace(hyperparameters, terms=terms, term_gains=gains, dropped=hyperparameters.dropped | refuted)
        return fit_candidate(config, rows, without, data)
    return _with_outliers(config, candidate, SoundDays(data.sound.days[: len(shards)], shards), data)[0]


def holdout_day(config: Config, rows: Split) -> int:
    """Return the date on which the holdout begins, as an ordinal."""
    return Calendar(config.logs.timezone).day_of(first_time(rows.holdout[0])).toordinal()


def refit(config: Config, rows: Split, candidate: CandidateModel, data: TrainingData) -> RefitModel:
    """Fit the model to publish on all the rows, holdout included, starting from the candidate's weights.

    The delay correction of open rows depends a little on the model, so the two then take turns.
    """
    adds_much = sum(map(len, rows.holdout)) > _MIN_SHARE_TO_RETUNE * sum(map(len, rows.everything))
    l2_rounds = int(adds_much and not config.train.l2)
    for _ in range(_DELAY_CORRECTION_ROUNDS if config.label.use_open_rows else 1):
        shards = delay_corrected(rows.everything, candidate.model)
        candidate, fitted = _train(config, shards, candidate.hyperparameters, data.changes, FINE_TOLERANCE, l2_rounds)
        l2_rounds = 0
    return fill_in_weights(config, candidate, fitted.posterior(), data)


def fill_in_weights(config: Config, candidate: CandidateModel, posterior: Posterior, data: TrainingData) -> RefitModel:
    """Return the model to publish: a fit and its posterior, folded, with the weights that are set directly.

    Those are the weights of outliers, of anchored levels and of missing values.
    """
    candidate, outliers = _with_outliers(config, candidate, data.sound, data)
    model, folding = candidate.model, candidate.folding
    posterior = with_wide_priors(replace(posterior, weights=folding.folded(posterior.weights)), outliers)
    posterior = anchor(model, posterior, data, folding)
    posterior = impute_missing(replace(model, weights=posterior.weights), posterior, data.typical_rows, folding)
    back = {(outlier.column.name,): posterior.l2[outlier.column.name,] for outlier in outliers}
    dropped = {name: why for name, why in candidate.hyperparameters.dropped.items() if (name,) not in back}
    hyperparameters = replace(candidate.hyperparameters, l2=candidate.hyperparameters.l2 | back, dropped=dropped)
    return RefitModel(replace(model, weights=posterior.weights), folding, hyperparameters, posterior, outliers)


def _with_outliers(
    config: Config, fitted: CandidateModel, learned: SoundDays, data: TrainingData
) -> tuple[CandidateModel, list[Outlier]]:
    """Return a fitted model with the weights of the outliers in the last days that it has learned, and those."""
    days, shards = learned.last(_UPDATE_LAUNCH_DAYS if data.parent else _LAUNCH_DAYS)
    recent, l2 = SoundDays(days, delay_corrected(shards, fitted.model)), fitted.hyperparameters.l2
    model, outliers = free_outliers(config, fitted.model, fitted.folding, l2, recent, data.profiles_before)
    return replace(fitted, model=model), outliers


def newest_rows(shards: list[Shard], changes: Sequence[Change] = ()) -> list[Shard]:
    """Return the rows that best stand for the traffic to come: the last 24 hours, or those since a later change."""
    last = last_time(shards[-1])
    changed = (change.last_changed_at for change in changes if change.last_changed_at <= last)
    return rows_between(shards[-2:], max([last - DAY_LENGTH, *changed]))


def _train(
    config: Config,
    shards: list[Shard],
    hyperparameters: Hyperparameters,
    changes: Sequence[Change],
    tolerance: float,
    l2_rounds: int,
    day: int | None = None,
) -> tuple[CandidateModel, Fit]:
    """Fit a model on the shards, and return it with the solver's result.

    It is folded for use on `day`, by default the first on which bidders could have it.
    Each change that divides the rows gets indicator features during the fit, which the returned model leaves out.
    """
    inputs, features = bidder_inputs(config), list(hyperparameters.l2)
    history = history_of(config, hyperparameters.past, shards, hyperparameters.bits)
    factors, marked = list(hyperparameters.factors), history.marked(shards)
    absorbing: dict[Feature, float] = {}
    for indicator in [
        candidate_indicator
        for candidate_indicator in dict.fromkeys(map(ChangeIndicator.of, changes))
        if candidate_indicator.divides(shards)
    ]:
        marked = [shard.transformed(indicator.marked) for shard in marked]
        factors.append(indicator.factor)
        absorbing |= dict.fromkeys(indicator.features(hyperparameters.factors, features), _CHANGE_L2)
    design = Design(rows_of(marked), factors, inputs.timezone, hyperparameters.bits)
    design.set_day_weights(hyperparameters.discount)
    l2, start, terms = hyperparameters.l2 | absorbing, hyperparameters.start, hyperparameters.terms
    if terms:
        fitted, terms = fit_with_terms(design, l2, start, terms)
        start = fitted.weights
    fitted = fit(design, l2, start, tolerance=tolerance, l2_rounds=l2_rounds, probing=True, fixed_l2=absorbing)
    l2 = {feature: fitted.l2[feature] for feature in features}
    model = build_model(inputs, hyperparameters.factors, features, fitted.weights, tuple(term.served for term in terms))
    model, folding = fold(model, history, day or history.next_day, shards, partial(newest_rows, shards, changes))
    return CandidateModel(model, folding, replace(hyperparameters, l2=l2, start=fitted.weights, terms=terms)), fitted
