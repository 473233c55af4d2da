"""Means of values that have no bound, such as errors.

A private sum has to cut each value at a limit, and the rows beyond it are too few to see. Their part in the mean is
bounded from how fast the values before them thin out, by the peaks-over-threshold method of extreme value theory:
every generalised Pareto tail that the noisy counts allow is followed outward. If one of those has no mean, or none
fits, then that end of the interval is unbounded.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtri

from reticent.evaluation.intervals import Interval, Z
from reticent.evaluation.sample import Groups, Sample, Sizes, buy_means
from reticent.privacy import RowFunction
from reticent.tables import Table

_FIRST_LOOK = 0.25  # of the share, to find the size of the values
_OCTAVES = 2.0 ** np.arange(-16, 15)
_CLEAR = 4  # standard deviations of the noise, for a cell to be seen among so many
# A tail is fitted to the outermost rows of a side: so many times the noise, or so many, whichever is more.
_FITTED, _TOO_FEW = (40, 200), (8, 40)
# A tail of shape ξ has moments up to the power 1/ξ. A normal one looks like -0.2, and an exponential one is 0.
_SHAPES = np.linspace(-0.6, 1.2, 36)
_SCALES = np.geomspace(0.002, 2, 120)[:, None]  # as shares of the range that is fitted
_HEAVIEST = 0.9  # times 1/power. Nearer to 1, the mean rests on values too far out to speak of
_MOST_IN_ONE_CELL = 0.55  # of the fitted rows, or the cells would not show the shape
_HEAVIEST_WITH_A_MEAN = 0.7
_MISFIT = 0.005  # the chance of rejecting a true tail
_ROUGHNESS = 0.07  # how far a cell may be from the fit, as a share, since no real tail has just that form
_FAR = 2.0 ** np.r_[np.arange(0, 6, 0.125), np.arange(6, 40, 0.25)]  # sizes, from the threshold on


@dataclass(frozen=True)
class Tail:
    """On one side of 0: how many rows lie beyond each of the rising `sizes`."""

    sizes: np.ndarray
    likely: np.ndarray
    most: np.ndarray
    shape: float  # the heaviest that is plausible; infinite if no tail was fitted

    def excess(self, limit: float, power: int, furthest: float) -> tuple[float, float]:
        """The likely and the greatest total that the limit cuts off the values' powers."""
        if math.isinf(furthest) and self.shape * power > _HEAVIEST:
            return 0.0, math.inf
        sizes = np.unique(self.sizes.clip(limit, furthest))
        middles, steps = np.sqrt(sizes[1:] * sizes[:-1]), np.diff(sizes**power)
        likely, most = (float(np.interp(middles, self.sizes, rows) @ steps) for rows in (self.likely, self.most))
        return likely, most


@dataclass(frozen=True)
class Tails:
    """Of a value that is NaN for a row that is not measured, and is never further from 0 than `furthest`."""

    value: RowFunction
    limit: float
    furthest: float
    below: Tail
    above: Tail

    @property
    def have_means(self) -> bool:
        return max(self.below.shape, self.above.shape) <= _HEAVIEST

    def buy_means(
        self, sample: Sample, purpose: str, share: float, groups: Groups, sizes: Sizes, power: int | None = None
    ) -> list[Interval]:
        """For each group: of the value, or of this power of its size. A group may hold all of the excess."""

        def cut(rows: Table) -> np.ndarray:
            parts = np.nan_to_num(self.value(rows) / self.limit).clip(-1, 1)
            return np.asarray(np.abs(parts) ** power if power else parts)

        means = buy_means(sample, purpose, share, cut, groups, sizes, (0 if power else -1, 1))
        below, above = (np.array(one.excess(self.limit, power or 1, self.furthest)) for one in (self.below, self.above))
        unit, likely = self.limit ** (power or 1), above[0] + (below[0] if power else -below[0])
        least, most = (0, below[1] + above[1]) if power else (-below[1], above[1])
        found, sizes_or_noise = [], np.maximum(sizes.counts, sizes.sigma)
        for own, rows in zip(means, sizes_or_noise.tolist(), strict=True):
            excess = Interval(likely / sizes_or_noise.sum(), least / rows, most / rows)
            found.append(own.through(lambda mean: unit * mean).plus(excess))
        return found


def buy_tails(
    sample: Sample,
    purpose: str,
    share: float,
    value: RowFunction,
    scale: float,
    furthest: float,
    sigma_of_sum: float,
    has_mean: bool | None = None,
) -> Tails:
    """`scale` is a guess at a usual size, and `sigma_of_sum` is the noise of the sum that the limit is chosen for.

    Where nobody knows whether the value `has_mean`, a side with too few rows to fit is unbounded: a few large claims
    among many zeros look just so. Where it is known to have one, such a side is taken to be no longer than the other,
    and the heaviest tails are ruled out. Where it may have none, nothing is fitted.
    """
    edges = _buy_edges(sample, purpose, _FIRST_LOOK * share, value, scale)

    def cell(rows: Table) -> np.ndarray:
        values = value(rows)
        places = np.searchsorted(edges, np.abs(values)) - 1
        return np.where(np.isnan(values) | (places < 0), -1, (values > 0) * len(edges) + places)

    counts, sigma = sample.counts(purpose, (1 - _FIRST_LOOK) * share * (1 - 1e-9), cell, 2 * len(edges))
    counts = counts.reshape(2, -1)
    if has_mean:
        counts[counts.sum(axis=1) < _rows(_TOO_FEW, 2 * sigma)] = counts[counts.sum(axis=1).argmax()]
    shapes = _SHAPES[_SHAPES <= _HEAVIEST_WITH_A_MEAN] if has_mean else _SHAPES
    below, above = (
        (has_mean is not False and _fitted(edges, own, sigma, shapes)) or _unfitted(edges, own, sigma) for own in counts
    )
    # A higher limit adds noise to the sum, and is worth it only while more rows lie beyond it than that noise.
    limits = np.geomspace(edges[-1] / 8, edges[-1], 25)
    beyond = sum(np.interp(limits, tail.sizes, (tail.likely + tail.most) / 2, left=np.inf) for tail in (below, above))
    limit = float(f"{limits[min(int(np.sum(beyond > 3 * sigma_of_sum + 3)), len(limits) - 1)]:.3g}")
    return Tails(value, min(limit, furthest), furthest, below, above)


def _rows(least: tuple[int, int], sigma: float) -> float:
    return max(least[0] * sigma, least[1])


def _buy_edges(sample: Sample, purpose: str, share: float, value: RowFunction, scale: float) -> np.ndarray:
    """Half an octave apart, from about the sizes' lower quartile to a little beyond the largest that can be seen."""
    octaves = scale * _OCTAVES

    def cell(rows: Table) -> np.ndarray:
        sizes = np.abs(value(rows))
        return np.where(sizes > 0, np.searchsorted(octaves[:-1], sizes), -1)

    counts, sigma = sample.counts(purpose, share, cell, len(octaves))
    seen = counts * (counts > _CLEAR * sigma + 4)
    # Where no cell stands out, the fullest few near the guess will do.
    likeliest = np.convolve(counts, np.ones(3), "same") - sigma * np.abs(np.log2(_OCTAVES))
    top = int(np.flatnonzero(seen)[-1] if seen.any() else likeliest.argmax() + 1)
    first = (
        min(top - 3, max(int(np.searchsorted(np.cumsum(seen), seen.sum() / 4)) - 1, top - 10))
        if seen.any()
        else top - 3
    )
    return np.asarray(octaves[0] * 2.0 ** np.arange(first, top + 1.25, 0.5))


def _unfitted(edges: np.ndarray, counts: np.ndarray, sigma: float) -> Tail:
    """The rows beyond the last edge may lie anywhere."""
    last = max(counts[-1], 0)
    most = last + Z * math.sqrt(sigma**2 + last) + Z**2
    return Tail(edges[-1] * _FAR / 1.01, np.zeros(len(_FAR)), np.full(len(_FAR), most), math.inf)


def _fitted(edges: np.ndarray, counts: np.ndarray, sigma: float, shapes: np.ndarray) -> Tail | None:
    """Each count is of the rows from its edge to the next. The threshold rises until some tail fits those beyond it."""
    beyond = np.cumsum(counts[::-1])[::-1]
    wanted = max(int(np.sum(beyond >= _rows(_FITTED, sigma))) - 1, 0)
    while wanted and counts[wanted] > _MOST_IN_ONE_CELL * beyond[wanted]:
        wanted -= 1
    for start in range(min(wanted, len(edges) - 4), len(edges) - 3):
        if beyond[start] < _rows(_TOO_FEW, sigma):
            return None
        own, threshold, width = counts[start:], edges[start], edges[-1] - edges[start]
        shares = -np.diff(_survival((edges[start:] - threshold) / width, shapes[:, None, None], _SCALES), append=0)
        weights = shares / (sigma**2 + np.maximum(own, 1) + (_ROUGHNESS * own) ** 2)
        totals = np.maximum((weights @ own) / (weights * shares).sum(axis=2), 0)
        expected = totals[..., None] * shares
        misfits = ((own - expected) ** 2 / (sigma**2 + expected + (_ROUGHNESS * expected) ** 2 + 0.1)).sum(axis=2)
        if misfits.min() > chdtri(len(own) - 3, _MISFIT):
            continue
        rows, columns = plausible = np.nonzero(misfits <= misfits.min() + Z**2)
        if columns.max() == len(_SCALES) - 1:  # the values go on beyond the edges
            return None
        sizes = threshold * _FAR
        curves = totals[plausible][:, None] * _survival(
            (sizes - threshold) / width, shapes[rows, None], _SCALES[columns]
        )
        return Tail(sizes, curves[misfits[plausible].argmin()], curves.max(axis=0), float(shapes[rows].max()))
    return None


def _survival(excesses: np.ndarray, shapes: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """Of the generalised Pareto distribution, for shapes other than 0."""
    return np.asarray(np.maximum(1 + shapes * excesses / scales, 1e-300) ** (-1 / shapes))
