"""Dropping a low-rank term that the newest rows refute, as when tastes change or ids are given out anew.

The gate can't see that, since the live model has the same term, and an update would keep it as it is.
"""

from collections.abc import Sequence
from dataclasses import replace

from adcore.days.delays import delay_corrected
from adcore.evaluation.paired import paired_difference
from adcore.evaluation.predictions import model_predictor, predict, recalibrated
from adcore.model.model import Model
from adcore.rows.shard import Shard, rows_of

_SIGMAS = 3.0
"""The standard errors by which a term must raise the loss. Fewer drop terms by chance; more keep a harmful one."""


def refuted_terms(model: Model, unseen: Sequence[Shard]) -> dict[str, str]:
    """Return the names of the terms that clearly raise a model's loss on rows it hasn't learned, each with a reason."""
    if not model.low_rank:
        return {}
    without = {
        term.name: model_predictor(replace(model, low_rank=tuple(each for each in model.low_rank if each is not term)))
        for term in model.low_rank
    }
    scored = recalibrated(
        predict(rows_of(delay_corrected(list(unseen), model)), {"": model_predictor(model)} | without)
    )
    refuted = (name for name in without if paired_difference(scored, "", name).interval(_SIGMAS)[0] > 0)
    return dict.fromkeys(refuted, "the newest rows refute it")
