"""The certificate of a band."""

import math
from dataclasses import dataclass, replace

import numpy as np

from reticent.guarded.band.gate import BandGate
from reticent.guarded.band.noise import noisy_budgets
from reticent.guarded.band.scorer import BandScorer
from reticent.guarded.bounds import Budgets
from reticent.guarded.certificate import ASYMPTOTIC, INDEPENDENT, NOT_THE_LABEL, SHARED_ASSUMPTIONS, Certificate
from reticent.guarded.certifying import NORMAL

_RESAMPLED = (
    "The model's error varies as it does when the training rows are resampled. That is so in the limit of many rows, "
    "and is not proved for this number of them."
)
_FEATURES = (
    "The ideal model has this one's features and no penalty, and is fitted on rows whose cells this one has evidence "
    "on. No other row is answered."
)
_ONE_GUARD = (
    "The chance is over the draw of the training rows; it is not a promise about this one model. If you make several "
    "guards from them, their chances add up."
)


@dataclass(frozen=True)
class BandEvidence:
    gamma: float  # that the band was set for
    ridge: float  # that the reference model keeps; only a guard of format 2 has one
    rows_to_halve: int | None
    covariance: np.ndarray | None = None  # in widths; only noise needs it

    def certificate(self, scorer: BandScorer, gate: BandGate, nothing: Certificate, withheld: str) -> Certificate:
        if withheld:
            return nothing.voided(withheld)
        if nothing.gamma < self.gamma:
            remedy = f"for less, make the guard again with --gamma {nothing.gamma:g}"
            return nothing.voided(f"the band was set for a gamma of {self.gamma:g}; {remedy}")
        is_screened = scorer.support is not None
        fixed = [] if is_screened else [f"ridge penalty of {self.ridge:.3g}" if self.ridge else "variances"]
        nothing, features = nothing.keeping(fixed, is_screened), (_FEATURES,) * is_screened
        if self.covariance is None:
            return replace(
                nothing,
                budgets=Budgets(math.inf, math.inf, math.inf),
                basis=ASYMPTOTIC,
                bound="the band",
                assumptions=(INDEPENDENT, *features, _RESAMPLED),
                not_covered=(NOT_THE_LABEL, _ONE_GUARD),
                rows_to_halve=self.rows_to_halve,
            )
        budgets = noisy_budgets(self.covariance, max(2, scorer.weights.shape[1]), gate, nothing)
        if budgets.mixed is None:
            return nothing.voided("the band's noise is too large for this hit rate")
        assumptions = (*SHARED_ASSUMPTIONS, *features, NORMAL)
        return replace(nothing, budgets=budgets, basis=ASYMPTOTIC, bound="the noisy band", assumptions=assumptions)
