"""The certificate of a band, with or without noise."""

import bisect
import math
from dataclasses import dataclass, replace

import numpy as np
import scipy.linalg
from scipy.special import ndtri

from reticent.guards import bounds
from reticent.guards.band.fits import Uncertifiable
from reticent.guards.band.gate import BandGate, BandScorer
from reticent.guards.band.radius import SHARE_FOR_A_RIVAL
from reticent.guards.bounds import Budgets
from reticent.guards.certificate import ASYMPTOTIC, INDEPENDENT, NORMAL, NOT_THE_LABEL, SHARED_ASSUMPTIONS, Certificate
from reticent.guards.gate import MARGINS, MarginGate

# The paper's noise inside the band: for a limited number of queries, Theorem A may allow a narrower one.

# Which one is chosen says something about the fit, so the bound is summed over them all.
_ALPHAS = (2 * 2 ** (np.arange(80) / 16)).tolist()
_SHARE_FOR_NOISE = 0.32  # of α: how far the noise reaches at the usual hit rate


def in_widths(root: np.ndarray, shape: np.ndarray) -> np.ndarray:
    """The weights' covariance, from its root, in the coordinates where every query over its width has length 1."""
    root = np.vstack([scipy.linalg.solve_triangular(shape, part) for part in np.split(root, len(root) // len(shape))])
    return np.asarray(root @ root.T)


def narrowest_gate(covariance: np.ndarray, class_count: int, queries: int, wanted: Certificate) -> BandGate:
    spread = bounds.Spread.on_ball(covariance, class_count=class_count)
    reach = -float(ndtri(wanted.hit_rate / (class_count - 1))) * (1 if class_count == 2 else 2**0.5)
    gates = [BandGate(MARGINS, alpha, _SHARE_FOR_NOISE * alpha / reach) for alpha in _ALPHAS]

    def is_certified(gate: BandGate) -> bool:
        game = _game(gate, class_count, wanted)
        return bounds.mixed_risk(spread, game, queries) <= game.gamma

    if not (certified := gates[bisect.bisect(gates, False, key=is_certified) :]):
        raise Uncertifiable("no noisy band is wide enough")
    return certified[0]


def noisy_budgets(covariance: np.ndarray, class_count: int, gate: BandGate, wanted: Certificate) -> bounds.Budgets:
    spread = bounds.Spread.on_ball(covariance, class_count=class_count)
    return bounds.linear_budgets(spread, _game(gate, class_count, wanted))


def _game(gate: BandGate, class_count: int, wanted: Certificate) -> bounds.Game:
    alpha = gate.alpha - 2 * MarginGate(MARGINS, gate.alpha, gate.tau).grid
    return bounds.Game(alpha, gate.tau, SHARE_FOR_A_RIVAL * wanted.gamma / len(_ALPHAS), wanted.hit_rate, class_count)


# The certificate of a band.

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
