"""A count with an exposure: the Poisson loss, with its residuals bounded in a way that keeps their mean at zero.

Plain clipping would weaken an event the more, the fewer a row expects. Groups with short exposures would then seem to
have low rates. So a clipped count is compared with the mean of a clipped Poisson count (Cantoni and Ronchetti).
"""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import scipy

from reticent.privacy import LOGITS, PrivateDataset, purposes
from reticent.tables import NumberTarget, Table
from reticent.targets.distribution import Warp, buy_distribution, linear_splines, unit_radius
from reticent.targets.number_calibration import MeanLink, buy_mean_residual, link_within
from reticent.targets.numbers import Numbers
from reticent.targets.weights import WEIGHT

_KEPT_DEVIATIONS = 1.5  # counts further from their mean are clipped
_MOST_RATIO = 300.0  # of a rate to the usual one, either way
# What is expected of the outputs before calibration: the spread of a shift, of a tilt, and of each bend.
_SHIFT_SPREAD, _TILT_SPREAD, _BEND_SPREAD = 0.7, 0.35, 0.07
_LOOKS, _LEVEL_SHARE = (0.25, 0.75), 0.45
_OVERDISPERSED = 1.6  # such counts have a tail that the bounded residuals leave out, so their level is bought apart


@dataclass(frozen=True)
class Rates(Numbers):
    """Its distribution is of the counts. They are learnt in multiples of `dispersion`, to suit Poisson's law."""

    usual_rate: float
    usual_count: float  # in those multiples
    dispersion: float  # the counts' variance over their mean
    is_additive: bool  # then a rate is linear in the output, and otherwise its logarithm is

    @classmethod
    def bought(
        cls,
        data: PrivateDataset,
        target: NumberTarget,
        units: float,
        part: float,
        exposure: float,
        *,
        is_additive: bool,
    ) -> "Rates":
        """`exposure` is about the mean one."""
        found = buy_distribution(data, replace(target, exposure=""), units, part)
        counts = np.maximum(found.quantiles(np.linspace(0, 1, 20_001)), 0)
        mean = max(float(counts.mean()), 2 * found.sigma / found.units * (counts.max() or 1))
        dispersion = max(float(counts.var()) / mean, 1 if found.whole else 0) or 1.0
        warp = Warp(0.0, math.sqrt(mean * dispersion) / exposure, is_curved=True)
        return cls(target, found, warp, mean / exposure, mean / dispersion, dispersion, is_additive)

    @property
    def bounds(self) -> tuple[float, float]:
        return 0.0, _MOST_RATIO * self.usual_rate

    @property
    def calibration_need(self) -> float:
        return 4.0

    @property
    def gain(self) -> float:
        """The logarithm of a ratio is about the output times this, which keeps the curvature near a half or below."""
        return math.sqrt(2 * min(1, 0.3 / self.usual_count))

    def strata(self, rows: Table) -> np.ndarray:
        values = self.target.values(rows)
        return np.where(np.isnan(values), -1, values > self.usual_rate)

    def ratios(self, outputs: np.ndarray) -> np.ndarray:
        if self.is_additive:
            return np.asarray(np.clip(1 + self.gain * outputs, 1 / _MOST_RATIO, _MOST_RATIO))
        return np.asarray(np.exp(np.clip(self.gain * outputs, -math.log(_MOST_RATIO), math.log(_MOST_RATIO))))

    def curvature(self, outputs: np.ndarray) -> np.ndarray:
        return np.asarray(self.gain**2 * self.usual_count * self.ratios(outputs[:, 0]).clip(max=3))

    def examples(self, rows: Table) -> tuple[np.ndarray, np.ndarray]:
        """Each row's expected count at the usual rate, and its real one."""
        is_usable = self.target.codes(rows) >= 0
        both = np.column_stack([self.usual_rate * rows.numbers(self.target.exposure), rows.numbers(self.target.name)])
        return np.where(is_usable[:, None], both.clip(0, 1e15) / self.dispersion, 0), is_usable

    def loss(self, logits: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return np.asarray(np.float32(self.gain) * (targets[:, 0] * self.ratios(logits) - targets[:, 1]))

    def bounded_loss(self, bound: float, logits: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return (bound * _bounded_residuals(targets[:, 0] * self.ratios(logits), targets[:, 1])).astype(np.float32)

    def buy_link(self, scored: PrivateDataset, typical: np.ndarray, share: float, *, bends: bool) -> MeanLink:
        """`scored` has the column LOGITS, and `typical` are outputs like those in it."""
        reach = (_MOST_RATIO if self.is_additive else math.log(_MOST_RATIO)) / self.gain
        grid = np.linspace(-reach, reach, 2 if self.is_additive else 200)
        for_level = _LEVEL_SHARE * share * (self.dispersion > _OVERDISPERSED or not self.distribution.whole)
        fitted = self._buy_shape(scored, typical, grid, share - for_level, bends=bends)
        ratios = 1 + self.gain * fitted if self.is_additive else self.ratios(fitted)

        def residuals(rows: Table) -> np.ndarray:
            (targets, is_usable), own = self.examples(rows), np.interp(rows.columns[LOGITS][:, 0], grid, ratios)
            return np.where(is_usable, targets[:, 1] - targets[:, 0] * np.maximum(own, 0), np.nan)

        size = max(math.sqrt(self.usual_count), 0.5)
        gap = buy_mean_residual(scored, for_level, residuals, size, 1) if for_level else 0
        rates = self.usual_rate * ratios * float(np.clip(1 + gap / self.usual_count, 0.5, 2))
        return MeanLink(*link_within(grid, rates + 1e-9 * self.usual_rate * (grid + reach), *self.bounds), 0.7, 0.0)

    def _buy_shape(
        self, scored: PrivateDataset, typical: np.ndarray, grid: np.ndarray, share: float, *, bends: bool
    ) -> np.ndarray:
        """Corrected outputs for the `grid`, by Newton's steps on sums of residuals near each of a few knots."""
        knots = np.quantile(typical, [0.05, 0.5, 0.85, 0.98]) + 0.01 * np.arange(4)
        terms = [np.full(len(grid), _SHIFT_SPREAD / self.gain), _TILT_SPREAD * (grid - typical.mean())]
        ways = np.column_stack([*terms, *(_BEND_SPREAD * bends * linear_splines(grid, knots).T)])
        moves = np.column_stack([np.interp(typical, grid, way) for way in ways.T])
        under = linear_splines(typical, knots) * self.distribution.units / len(typical)
        weights, precision, pull = np.zeros(len(ways.T)), np.eye(len(ways.T)), np.zeros(len(ways.T))
        for part in _LOOKS:
            sums = partial(self._residual_sums, grid, grid + ways @ weights, knots)
            noisy, sigma = scored.unit_sum(
                purposes.CALIBRATION, min(part * share, scored.budget.share_left), sums, unit_radius(scored)
            )
            ratios = self.ratios(typical + moves @ weights)
            means = self.usual_count * ratios
            slopes = np.minimum(means, np.sqrt(means) / 2)  # about, of the mean residual in the log of the rate
            response = (under.T * slopes * self.gain / (ratios.clip(0.3) if self.is_additive else 1)) @ moves
            weighted = response.T / (sigma**2 + under.T @ slopes.clip(max=0.3))
            precision, pull = precision + weighted @ response, pull + weighted @ (response @ weights - noisy)
            weights = np.linalg.solve(precision, pull)
        fitted = grid + ways @ weights
        return np.asarray(fitted[0] + np.r_[0, np.cumsum(np.maximum(np.diff(fitted), 0.1 * np.diff(grid)))])

    def _residual_sums(self, grid: np.ndarray, fitted: np.ndarray, knots: np.ndarray, rows: Table) -> np.ndarray:
        (targets, _), outputs = self.examples(rows), rows.columns[LOGITS][:, 0]
        return linear_splines(outputs, knots) * self.bounded_loss(1, np.interp(outputs, grid, fitted), targets)[:, None]


def unweighted(rows: Table) -> dict[str, np.ndarray]:
    """A row's exposure is in its loss already."""
    return {WEIGHT: np.ones(len(rows), dtype=np.float32)}


def _bounded_residuals(means: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Between -1 and 1, and 0 on average if the counts are Poisson with these means."""
    means = means.astype(np.float64)
    reach = _KEPT_DEVIATIONS * np.sqrt(means)
    low, high = np.floor(np.maximum(means - reach, 0)), np.maximum(np.ceil(means + reach), 1)
    expected = _mean_up_to(high, means) - _mean_up_to(low, means) + low
    return np.asarray((expected - np.clip(counts, low, high)) / np.maximum(high - expected, expected - low))


def _mean_up_to(most: np.ndarray, means: np.ndarray) -> np.ndarray:
    """Of a Poisson count that is cut at `most`."""
    below = np.where(most > 1, scipy.special.gammaincc(np.maximum(most - 1, 1), means), 0)
    return np.asarray(means * below + most * scipy.special.gammainc(np.maximum(most, 1), means))
