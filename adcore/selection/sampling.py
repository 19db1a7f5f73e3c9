"""Subsampling a large window's negatives once more, for selection alone.

Selection makes hundreds of passes over the fit rows, and the fits after it a few dozen. So it keeps every positive, and
a negative with a chance in proportion to its odds under a rough *pilot* model. That is local case-control sampling
(Fithian and Hastie, 2014). It drops negatives only where they outnumber the positives, and so tell least. The offsets
correct for it exactly, however wrong the pilot is.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from adcore.compiled import Floats
from adcore.features.factors import Factor
from adcore.features.inputs import Inputs
from adcore.fitting.design import Design
from adcore.fitting.fit import Fit, fit
from adcore.model.model import Model, build_model
from adcore.rows.shard import Shard, rows_of
from adcore.rows.slicing import count_rows, filter_rows, systematic_sample

_NEGATIVES_PER_POSITIVE = 2
"""The negatives that selection sees for each positive. More cost time; fewer miss weak conjunctions.

Against ten, two leave 27% of the rows and at least 73% of the information.
"""
_MIN_NEGATIVES = 500_000
"""The fewest negatives that are left. Higher slows selection; lower costs small logs accuracy, to save little time."""
_MAX_SHARE = 0.7
"""The largest share of the negatives at which sampling is worth the pilot's time."""
_PILOT_ROWS, _PILOT_DAYS = 80_000, 4
"""The rows that the pilot is fitted on, from days across the window. More cost time; fewer make it rougher."""
_PILOT_FACTORS = 8
"""The pilot's factors. Each is looked up on every row; fewer tell likely rows from unlikely ones less well."""
_PILOT_L2 = 30.0
"""The pilot's λ. Lower lets a row's own label sway its chance of being kept; higher flattens the chances."""
_PILOT_BITS = 18
_PILOT_TOLERANCE = 1e-3


@dataclass(frozen=True)
class NegativeSampler:
    """Keeps each negative with a chance of `multiple` times its odds under the pilot, up to 1."""

    pilot: Model
    multiple: float
    share: float
    """About the share of the negatives that is kept."""

    def sample(self, shards: list[Shard]) -> list[Shard]:
        """Return the shards with the rows that are kept and with rates to match, less any that are left empty."""
        kept = (filter_rows(shard, self._is_kept) for shard in shards)
        return [shard.transformed(self._with_rates) for shard in kept if len(shard)]

    def missed_slots(self, model: Fit) -> int:
        """Return about how many more slots a model of the sample will use on all the rows, erring high.

        By Good and Turing's estimate, the levels that a sample has once show how often another row brings a new one.
        """
        columns = model.objective.layout.design.columns(list(model.l2))
        return round(sum(np.count_nonzero(column.hits == 1) for column in columns) * (1 / self.share - 1))

    def _chances(self, piece: Shard) -> Floats:
        """Return for each row the chance that a negative like it is kept."""
        odds = np.exp(self.pilot.scores(piece.columns, len(piece)).astype(np.float32)) / piece.rates
        return np.asarray(np.minimum(self.multiple * odds, 1))

    def _is_kept(self, piece: Shard) -> np.ndarray:
        """Return a mask of the rows that are kept, which is the same whenever the piece is read."""
        random = np.random.default_rng([abs(int(piece.times[0])), piece.start])
        return np.asarray((random.random(len(piece)) < self._chances(piece)) | (piece.labels > 0))

    def _with_rates(self, piece: Shard) -> Shard:
        """Return kept rows with their subsampling rates lowered by their chances."""
        return piece.with_rates(piece.rates * self._chances(piece))


def negative_sampler(inputs: Inputs, factors: Sequence[Factor], shards: list[Shard]) -> NegativeSampler | None:
    """Return a sampler for these fit rows, or None if they are too few or too balanced to gain from one.

    Aggregated rows get none either, since dropping an impression would seldom spare a stored row.
    """
    positives = count_rows(rows_of(shards)).positives
    negatives, wanted = sum(map(len, shards)) - positives, max(_MIN_NEGATIVES, _NEGATIVES_PER_POSITIVE * positives)
    if wanted > _MAX_SHARE * negatives or any(shard.piece_ends for shard in shards):
        return None
    return NegativeSampler(_fit_pilot(inputs, factors, shards), wanted / positives, wanted / negatives)


def _fit_pilot(inputs: Inputs, factors: Sequence[Factor], shards: list[Shard]) -> Model:
    """Return a rough model of the strongest few factors, from a small sample of the rows."""
    step = -(-len(shards) // _PILOT_DAYS)
    sample = [systematic_sample(shard, _PILOT_ROWS // _PILOT_DAYS) for shard in shards[::-step]]
    factors = [factor for factor in factors if factor.input.kind != "list"]
    design = Design(rows_of(sample), factors, inputs.timezone, _PILOT_BITS)
    whole = fit(design, {(factor.name,): _PILOT_L2 for factor in factors}, tolerance=_PILOT_TOLERANCE)
    evidence = whole.evidence()
    strongest = sorted(evidence, key=lambda feature: (-evidence[feature], feature))[:_PILOT_FACTORS]
    fitted = fit(design, dict.fromkeys(strongest, _PILOT_L2), whole.weights, tolerance=_PILOT_TOLERANCE)
    return build_model(inputs, factors, strongest, fitted.weights)
