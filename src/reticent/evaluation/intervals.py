"""95% intervals that allow for noise and for sampling together.

Each holds every value from which what was seen lies within 1.96 standard deviations, with the deviation worked out at
that value. For a share with no noise this is Wilson's interval, and with a noisy total it is Fieller's.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import chndtrix, ndtr

Z = 1.959964
_STEPS = np.sin(np.linspace(0, np.pi / 2, 2001)) ** 2  # finest near the ends, where intervals are narrowest


@dataclass(frozen=True)
class Interval:
    """A figure while it is worked out. An end that cannot be bounded is infinite."""

    value: float
    low: float
    high: float
    baseline: float | None = None

    def through(self, rising: Callable[[float], float]) -> "Interval":
        """The interval of a function of the figure."""
        return Interval(*(float(rising(part)) for part in (self.value, self.low, self.high)))

    def plus(self, other: "Interval") -> "Interval":
        """Their errors are taken as independent, as their noise is."""
        value, below = self.value + other.value, math.hypot(self.value - self.low, other.value - other.low)
        return Interval(value, value - below, value + math.hypot(self.high - self.value, other.high - other.value))

    def less(self, other: "Interval") -> "Interval":
        return self.plus(Interval(-other.value, -other.high, -other.low))

    def stretched(self, factor: float) -> "Interval":
        return self.through(lambda part: self.value + factor * (part - self.value))


def plausible(
    estimate: float,
    gap: Callable[[np.ndarray], np.ndarray],
    variance: Callable[[np.ndarray], np.ndarray],
    bounds: tuple[float, float] = (0, 1),
) -> Interval:
    """At the true value, `gap` is about normal, with a mean of 0 and this `variance`."""
    estimate = float(np.clip(estimate, *bounds))
    values = np.sort(np.append(bounds[0] + (bounds[1] - bounds[0]) * _STEPS, estimate))
    # Noise can carry what was seen beyond the bounds. Gaps then count from the bound, or the interval would vanish.
    gaps = gap(values) - gap(np.array([estimate]))
    kept = np.flatnonzero(gaps**2 <= Z**2 * variance(values))
    return Interval(estimate, float(values[max(kept[0] - 1, 0)]), float(values[min(kept[-1] + 1, len(values) - 1)]))


def half_width(deviation: float, slack: float, z: float = Z) -> float:
    """For a normal error with this standard deviation, whose mean may be anything up to `slack` from 0."""
    if slack > 10 * deviation:
        return slack + z * deviation
    return deviation * math.sqrt(chndtrix(2 * ndtr(z) - 1, 1, (slack / deviation) ** 2)) if deviation else 0.0


def mean_of(
    values: Sequence[float] | np.ndarray,
    counts: Sequence[float] | np.ndarray,
    sigmas: float | Sequence[float] | np.ndarray,
    rest: tuple[float, float] = (0, 0),
    bounds: tuple[float, float] = (0, 1),
) -> Interval:
    """The mean of something within `bounds`, whose total is `values` times noisy `counts`, plus a noisy `rest`.

    `rest` is a sum and its σ. The sampling variance is taken to be the most that the bounds allow.
    """
    values, counts, (low, high) = np.asarray(values), np.asarray(counts), bounds
    noises = np.broadcast_to(np.square(sigmas), counts.shape)
    units, total = float(counts.sum()), float(values @ counts + rest[0])
    if units <= Z * np.sqrt(noises.sum()):
        return Interval(float(np.clip(total / units, low, high)) if units > 0 else (low + high) / 2, low, high)
    return plausible(
        total / units,
        lambda mean: total - mean * units,
        lambda mean: units * (mean - low) * (high - mean) + (values - mean[:, None]) ** 2 @ noises + rest[1] ** 2,
        bounds,
    )


def share_of(hits: np.ndarray | float, misses: np.ndarray | float, sigma: float, odds: float = 1.0) -> Interval:
    """Each is a noisy count, or several that are to be added. A hit weighs `odds` times as much as a miss."""
    found = mean_of([1, 0], [np.sum(hits), np.sum(misses)], sigma * np.sqrt([np.size(hits), np.size(misses)]))
    return found.through(lambda share: odds * share / (odds * share + (1 - share)))


def averaged(intervals: Sequence[Interval]) -> Interval:
    """As wide as if their errors all went the same way."""
    value, low, high = np.mean([(one.value, one.low, one.high) for one in intervals], axis=0).tolist()
    baselines = [one.baseline for one in intervals if one.baseline is not None]
    return Interval(value, low, high, float(np.mean(baselines)) if baselines else None)
