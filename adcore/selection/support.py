"""The nats that speak for a feature: what it gains on the reference rows, plus the evidence of the fit rows.

One reference day can't confirm a weak effect, which all the days together can. But the fit rows are also taken in
by a burst from one session, or by an effect that has ended. So they count only as far as the reference rows allow.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from adcore.compiled import Floats

EARNS_ITS_PLACE = 3.0
"""In nats: twenty to one."""
REFUTED = -2.0
"""A gain on the reference rows below this, which no evidence makes up for."""


class Scale(NamedTuple):
    ratio: float
    """The fit rows' loss over the reference rows'."""
    slack: float
    """Fits are rough, so this much evidence may be just that of a few more steps."""

    def support(self, gain: ArrayLike, promise: ArrayLike, evidence: ArrayLike) -> Floats:
        """`promise` is the gain if the fitted weights were right. It is 0 where no level recurs."""
        credit = np.clip(np.subtract(evidence, self.slack), 0, np.multiply(promise, self.ratio))
        return np.asarray(gain + np.where(np.less(gain, REFUTED), 0, credit))
