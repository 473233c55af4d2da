"""The paper's noise inside the band: for a limited number of queries, Theorem A may allow a narrower one."""

import bisect

import numpy as np
import scipy.linalg
from scipy.special import ndtri

from reticent.guarded import bounds
from reticent.guarded.band.fit import Uncertifiable
from reticent.guarded.band.gate import BandGate
from reticent.guarded.band.radius import SHARE_FOR_A_RIVAL
from reticent.guarded.certificate import Certificate
from reticent.guarded.gate import MARGINS, MarginGate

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
