"""Prediction intervals, by split conformal prediction with noisy counts. docs/proofs/intervals.md has the proof.

A family of intervals is fixed from the training rows. Units that were set apart then show how many each one misses.
"""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import scipy

from reticent.privacy import LOGITS, PrivateDataset, RowFunction, purposes
from reticent.tables import NumberTarget, Table
from reticent.targets.distribution import Warp
from reticent.targets.number_calibration import MeanLink
from reticent.targets.numbers import Numbers

_COUNT_SHARE = 0.06
_SIZES = 1.5 ** np.arange(-4, 8)  # of residuals, in units of their spread
_ROWS_IN_A_STEP = 2.2  # times the noise. Finer steps add up more noise, and coarser ones overshoot


@dataclass(frozen=True)
class Intervals:
    """On the warped scale, an interval is the prediction plus the `offset`, give or take one of the `radii`."""

    warp: Warp
    offset: float
    radii: np.ndarray  # the widest first
    limits: np.ndarray  # the least lower end, and the greatest upper one
    misses: np.ndarray  # noisy: for each radius, the units that it is the first to miss
    sigma: float = 0.0
    units: float = 0.0  # noisy
    units_sigma: float = 0.0

    def around(self, predictions: np.ndarray, radius: float) -> tuple[np.ndarray, np.ndarray]:
        centres = self.warp(predictions) + self.offset
        lower, upper = (self.warp.inverse(centres + way * radius).clip(*self.limits) for way in (-1, 1))
        return np.minimum(lower, predictions), np.maximum(upper, predictions)

    def radius(self, level: float) -> float | None:
        """The narrowest that is sure to cover this share. None if too few units were set apart for any to be."""
        if self.units < self.units_sigma * math.sqrt(2 * math.log1p(self.units_sigma)) + 0.5:
            return None
        allowed = math.floor((1 - level) * (self.units + 1) - _overshoot(self.sigma)) - 1
        passed = int(np.logical_and.accumulate(np.cumsum(self.misses) <= allowed).sum())
        return float(self.radii[passed - 1]) if passed and allowed >= 0 else None


def _overshoot(sigma: float) -> float:
    """The mean of the rounded noise where it is positive. It bounds what stopping at a lucky draw can hide."""
    if sigma < 0.1:
        return 1 + 1e-9
    chances = scipy.special.ndtr(-(np.arange(1, 10 * min(sigma, 1e4) + 2) - 0.5) / sigma)
    return float(chances.sum() / chances[0]) + 1e-9 if sigma < 1e4 else sigma


def buy_family(
    scored: PrivateDataset, units: float, outcome: Numbers, link: MeanLink, share: float, step: float
) -> Intervals:
    """From about so many training units: intervals that each miss about `step` more of them than the one before."""
    warp, target, offset = outcome.warp, outcome.target, link.offset
    sizes = link.spread * _SIZES

    def cell(rows: Table) -> np.ndarray:
        centres = warp(np.interp(rows.columns[LOGITS][:, 0], link.outputs, link.values)) + offset
        gaps = np.abs(warp(target.values(rows)) - centres)
        return np.where(np.isnan(gaps), -1, np.searchsorted(sizes[:-1], gaps))

    counts, sigma = scored.histogram(purposes.CALIBRATION, min(share, scored.budget.share_left), cell, len(sizes))
    # Before looking, they are expected to be about logistic.
    expected = -np.diff(2 / (1 + np.exp(1.8 * np.r_[0, _SIZES])))
    doubts = (0.3 * expected + 0.003) ** 2
    trust = np.where(np.abs(counts / units - expected) > 4 * sigma / units, 1, doubts / (doubts + (sigma / units) ** 2))
    shares = np.maximum(expected + trust * (counts / units - expected), 0) + 1e-6
    beyond = np.cumsum(shares[::-1]) / shares.sum()  # of each size but the last, from the largest down to 0
    wanted = [step]
    while wanted[-1] < 0.95:
        wanted.append(wanted[-1] + max(step, 0.03 * wanted[-1]))
    radii = np.interp(np.log(wanted), np.log(beyond), np.r_[sizes[-2::-1], 0])
    limits = np.array(target.bounds or (outcome.floor, np.inf), dtype=float)
    return Intervals(warp, offset, np.r_[2 * radii[0], radii], limits, np.zeros(0))


def step_for(units: float, mu: float) -> float:
    """For so many units that have been set apart, and their μ."""
    return float(np.clip(_ROWS_IN_A_STEP / mu / max(units, 1), 0.002, 0.025))


def buy_misses(
    apart: PrivateDataset, family: Intervals, target: NumberTarget, predict: RowFunction, share: float
) -> Intervals:
    """Neither the `family` nor `predict` may owe anything to the units in `apart`."""
    purpose = purposes.INTERVALS.of(target.name)
    (units,), units_sigma = apart.histogram(purpose, _COUNT_SHARE * share, target.codes, 1)
    rest = min((1 - _COUNT_SHARE) * share, apart.budget.share_left)
    misses, sigma = apart.histogram(purpose, rest, partial(_first_miss, family, target, predict), len(family.radii))
    return replace(family, misses=misses, sigma=sigma, units=float(units), units_sigma=units_sigma)


def _first_miss(family: Intervals, target: NumberTarget, predict: RowFunction, rows: Table) -> np.ndarray:
    """With the very arithmetic that `predict --interval` uses. A failed prediction misses at once."""
    values, predictions, first = target.values(rows), predict(rows), np.full(len(rows), -1)
    for place in reversed(range(len(family.radii))):
        lower, upper = family.around(predictions, family.radii[place])
        first[~((lower <= values) & (values <= upper))] = place
    return np.where(np.isnan(values), -1, first)
