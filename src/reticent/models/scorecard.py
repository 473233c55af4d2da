"""The model that can be printed: a curve or a table of points for each column, which add up."""

import math
from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse

from reticent.models.predictors import KernelModel

POINTS_TO_DOUBLE = 20  # the odds
POINTS_IN_A_LOGIT = POINTS_TO_DOUBLE / math.log(2)


@dataclass(frozen=True)
class Scorecard(KernelModel):
    """It has only `additive` weights. The last logit never falls along an `increasing` column, nor rises along a
    `decreasing` one.
    """

    name = "scorecard"
    increasing: tuple[str, ...] = ()
    decreasing: tuple[str, ...] = ()

    def reversed(self) -> "Scorecard":
        card = super().reversed()
        assert isinstance(card, Scorecard)
        return replace(card, increasing=self.decreasing, decreasing=self.increasing)

    def logits_at(self, coordinates: np.ndarray, wide: scipy.sparse.csr_array | None) -> np.ndarray:
        # A sparse product adds each row's terms in order, so rounding cannot break a monotone curve.
        return np.asarray(scipy.sparse.csr_array(coordinates.astype(np.float64)) @ self.additive + self.intercepts)
