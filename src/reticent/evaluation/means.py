"""The mean of a bounded value, with an interval that allows for the noise and for the value's own spread."""

from typing import NamedTuple

import numpy as np

from reticent.core import RowFunction
from reticent.evaluation.intervals import Interval, Z, plausible
from reticent.evaluation.sample import Groups, Sample

_SPREAD_SHARE = 0.15


class Sizes(NamedTuple):
    """Noisy counts of the rows that can be measured, in each group."""

    counts: np.ndarray
    sigma: float

    @classmethod
    def of(cls, cells: np.ndarray, sigma: float) -> "Sizes":
        """From finer cells, along the last axis."""
        return cls(cells.sum(axis=-1), sigma * float(np.sqrt(cells.shape[-1])))

    @classmethod
    def pooled(cls, *readings: "Sizes") -> "Sizes":
        """From several releases of the same counts."""
        precisions = [one.sigma**-2 for one in readings]
        return cls(np.average([one.counts for one in readings], 0, precisions), sum(precisions) ** -0.5)


def buy_means(
    sample: Sample,
    purpose: str,
    share: float,
    value: RowFunction,
    groups: Groups,
    sizes: Sizes,
    bounds: tuple[float, float] = (0, 1),
) -> list[Interval]:
    """For each group. The `bounds` lie within -1 and 1, and a row that is not measured has the value 0."""
    totals, sigma = sample.sums(purpose, (1 - _SPREAD_SHARE) * share, value, groups)
    squares, blur = sample.sums(purpose, _SPREAD_SHARE * share * (1 - 1e-9), lambda rows: value(rows) ** 2, groups)
    return [
        _mean(total, sigma, max(square, 0) + blur, units, sizes.sigma, bounds)
        for total, square, units in zip(totals.tolist(), squares.tolist(), sizes.counts.tolist(), strict=True)
    ]


def _mean(
    total: float, sigma: float, squares: float, units: float, units_sigma: float, bounds: tuple[float, float]
) -> Interval:
    low, high = bounds
    if units <= Z * units_sigma:
        return Interval((low + high) / 2, low, high)
    seen = float(np.clip(total / units, *bounds))
    # The variance as a share of the most that the bounds allow at that mean, as in a quasi-binomial model.
    dispersion = min(max(squares - units * seen**2, 1 + sigma / 2) / max(units * (seen - low) * (high - seen), 1e-9), 1)

    def variance(mean: np.ndarray) -> np.ndarray:
        return np.asarray(dispersion * units * (mean - low) * (high - mean) + sigma**2 + (mean * units_sigma) ** 2)

    return plausible(seen, lambda mean: total - mean * units, variance, bounds)
