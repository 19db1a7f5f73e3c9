"""The shares of missing and unknown values that a version records, for bidders to compare their own with."""

from collections.abc import Iterable

from adcore.compiled import Floats
from adcore.features.factors import factor_levels
from adcore.model.model import Model
from adcore.model.unknown_levels import as_shares, count_traffic, counted_factors
from adcore.rows.shard import Shard, rows_of
from adcore.store.provenance import RecordedShares


def input_shares(model: Model, unlearned: Iterable[Shard]) -> dict[str, RecordedShares]:
    """Return each input's shares of the traffic in rows that the model hasn't learned, as a bidder's are."""

    def count(shard: Shard) -> Floats:
        factors = factor_levels(counted_factors(model).values(), shard.columns, model.inputs.timezone)
        return count_traffic(model, factors, shard.weights)

    shares = as_shares(model, rows_of(unlearned).sum(count))
    return {name: RecordedShares(missing=missing, unknown=unknown) for name, (missing, unknown) in shares.items()}
