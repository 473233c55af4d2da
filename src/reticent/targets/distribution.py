"""Buying the distribution of a numeric target, with no bounds to start from.

A first histogram has a cell for each power of four. Each later one is cut at the quantiles that the last one showed.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import scipy  # which loads stats when it is first used

from reticent.errors import InputError
from reticent.privacy import LOGITS, PrivateDataset, purposes
from reticent.tables import NumberTarget, Table
from reticent.targets.weights import row_weights

_POWERS = 4.0 ** np.arange(-25, 51)
_SCALES = np.r_[-_POWERS[::-1], 0, _POWERS]
_TINY = _POWERS[0]  # the cell from minus this up to 0 stands for exactly 0
_MOST_ROUNDS, _MOST_PIECES = 8, 16


@dataclass(frozen=True)
class Distribution:
    """Each cell runs from just above one edge up to the next."""

    edges: np.ndarray
    counts: np.ndarray  # noisy, and 0 where nothing stood out
    whole: bool
    sigma: float
    unusable: float = 0.0  # about how many units have no value; 0 if that is lost in the noise
    has_negatives: bool = True

    @property
    def units(self) -> float:
        return float(self.counts.sum())

    def quantiles(self, levels: np.ndarray | float) -> np.ndarray:
        found = np.interp(np.clip(levels, 1e-9, 1 - 1e-9), np.r_[0, np.cumsum(self.counts)] / self.units, self.edges)
        return np.ceil(found) if self.whole else np.where((found >= -_TINY) & (found <= 0), 0, found)


def buy_distribution(data: PrivateDataset, target: NumberTarget, units: float, part: float) -> Distribution:
    """`part` is this target's, where there are several."""
    purpose, share = (
        purposes.TARGET_RANGE.of(target.name),
        part * data.budget.share_of(purposes.TARGET_RANGE, 1, units / 60),
    )
    found = _buy_scales(data, purpose, target, units, (share, 0.08 * part))
    if not found.quantiles(np.array([0, 1])).any():
        return found  # nothing but zeros stands out, so there is nothing to cut up
    if not found.quantiles(np.array([0.1, 0.85])).any():
        share = max(share, 0.02 * part)
    for round_number in range(_MOST_ROUNDS):
        if round_number and not _is_coarse(found, round_number):
            break
        edges = _finer(found)
        counts, sigma = data.histogram(purpose, share, partial(_cells, target, edges), len(edges) + 1)
        found = _recounted(found, edges, counts, sigma)
    return _with_tails(found, target.bounds)


def _buy_scales(
    data: PrivateDataset, purpose: str, target: NumberTarget, units: float, shares: tuple[float, ...]
) -> Distribution:
    """A second, dearer look follows if the first misses too many, or sees little but zeros, as in insurance claims."""
    for share in shares:
        noisy, sigma = data.histogram(purpose, share, partial(_scale_cells, target), 2 * len(_SCALES) + 1)
        clear = noisy * (noisy > 4.3 * sigma)
        (integers, fractions), unusable = clear[:-1].reshape(2, -1)[:, 1:], clear[-1]
        if clear.sum() > 0.6 * units and integers[len(_POWERS) - 1] < 0.8 * (clear.sum() - unusable):
            break
    counts, whole = integers + fractions, not fractions.any()
    if counts.any():
        edges = np.floor(_SCALES) if whole else _SCALES
        return _trimmed(Distribution(edges, counts, whole, sigma, unusable, bool(counts[_SCALES[1:] < 0].any())))
    if unusable > units / 2:
        raise InputError(f"In most rows, {target.why_unusable}. Name another target, or leave out --task.")
    if target.bounds is None:
        raise InputError(
            f"Too few rows to find the range of {target.name!r} privately: there are about {units:.0f} units. "
            "Declare the range in --schema, or use more rows or a larger epsilon."
        )
    return Distribution(np.array(target.bounds), np.array([units]), False, sigma)


def _scale_cells(target: NumberTarget, rows: Table) -> np.ndarray:
    """Each scale twice: for whole numbers, and for the rest. The last cell is for rows with no value."""
    values = target.values(rows)
    cells = np.searchsorted(_SCALES, values).clip(1, len(_SCALES) - 1) + len(_SCALES) * (values != np.floor(values))
    return np.where(row_weights(rows) > 0, np.where(np.isnan(values), 2 * len(_SCALES), cells), -1)


def _cells(target: NumberTarget, edges: np.ndarray, rows: Table) -> np.ndarray:
    values = target.values(rows)
    return np.where(np.isnan(values) | (row_weights(rows) == 0), -1, np.searchsorted(edges, values))


def _finer(found: Distribution) -> np.ndarray:
    """Quantiles, closer in the tails as far as the noise allows, and the borders of any gaps."""
    least = min(5 * found.sigma / found.units, 0.25)
    pieces = min(int(1 / least), _MOST_PIECES)
    tails = 1 / pieces / 3.0 ** np.arange(1, 5)
    tails = tails[tails > least]
    inner = found.quantiles(np.r_[tails, np.arange(1, pieces) / pieces, 1 - tails])
    if found.whole:  # a value that two quantiles share gets a cell to itself
        values, repeats = np.unique(inner, return_counts=True)
        inner = np.r_[values, values[repeats > 1] - 1]
    borders = found.edges[np.diff(np.r_[False, found.counts > 0, False])]
    if borders[0] > np.ptp(borders):  # so that a few rows just below are not spread down to zero
        borders = np.r_[borders, borders[0] - np.ptp(borders)]
    zero = [-_TINY, 0] if not found.whole and (inner == 0).any() else []
    sign = [] if found.has_negatives else [-1 if found.whole else -_TINY]  # they may be spread over many scales
    return np.unique(np.r_[borders, inner, zero, sign])


def _recounted(found: Distribution, edges: np.ndarray, noisy: np.ndarray, sigma: float) -> Distribution:
    """`noisy` also has a cell below the edges and one above them."""
    is_clear = noisy > 2.5 * sigma
    is_beside = np.convolve(is_clear, [1, 0, 1], mode="same") > 0
    counts, reach = noisy * (is_clear | (is_beside & (noisy > 1.3 * sigma))), np.ptp(found.edges)
    has_negatives = found.has_negatives or bool(noisy[0] > 3 * sigma)
    counts[0] *= has_negatives
    edges = np.r_[edges[0] - reach, edges, edges[-1] + reach]
    finer = replace(found, edges=edges, counts=counts, sigma=sigma, has_negatives=has_negatives)
    return _trimmed(finer) if counts.any() else found


def _is_coarse(found: Distribution, rounds: int) -> bool:
    """After a few rounds, only a cell that holds most of the rows is worth another."""
    is_divisible = np.diff(found.edges) > (1 if found.whole else _TINY)
    most = max(0.2 * found.units, 14 * found.sigma) if rounds < 3 else 0.6 * found.units
    return bool((found.counts * is_divisible).max() > most)


def _trimmed(found: Distribution) -> Distribution:
    first, last = np.flatnonzero(found.counts)[[0, -1]]
    return replace(found, edges=found.edges[first : last + 2], counts=found.counts[first : last + 1])


def _with_tails(found: Distribution, bounds: tuple[float, float] | None) -> Distribution:
    edges, counts = _with_tail(found.edges, found.counts)
    mirrored, counts = _with_tail(-edges[::-1], counts[::-1])
    edges = -mirrored[::-1].clip(*(-bounds[1], found.whole - bounds[0]) if bounds else (-np.inf, np.inf))
    return replace(found, edges=edges, counts=counts[::-1])


def _with_tail(edges: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The top cell may be far too wide. Its rows then thin out from the density of the cells before it."""
    if len(counts) < 4 or not (density := counts[-3:-1].sum() / (edges[-2] - edges[-4])):
        return edges, counts
    reach = 1.5 * counts[-1] / density
    if not 0.01 * np.ptp(edges[:-1]) < reach < (edges[-1] - edges[-2]) / 2:
        return edges, counts
    ends = np.minimum(edges[-2] + reach * np.array([0.7, 1.8, 4]), edges[-1])
    return np.r_[edges[:-1], ends], np.r_[counts[:-1], counts[-1] * np.array([0.5, 0.33, 0.17])]


# The scale on which a number is learnt. A skewed target is learnt on one that is logarithmic in its long tail.

_MOST_SKEW, _SKEW_LEFT = 0.9, 0.4  # that is left alone, and that a curved warp may leave
_HEAVY = 1.3  # times the spread that the deciles suggest, beyond which the standard deviation is not believed


@dataclass(frozen=True)
class Warp:
    """From the target's units to a mean of about 0 and a variance of about 1. It always rises."""

    origin: float
    width: float  # within this of the origin, a curved warp is nearly straight
    is_curved: bool = False
    centre: float = 0.0
    scale: float = 1.0

    @classmethod
    def fit(cls, values: np.ndarray, *, may_curve: bool) -> "Warp":
        """The mildest that takes out most of the skew. `values` are evenly spaced quantiles."""
        if not np.ptp(values):
            return cls(float(values[0]), 1e-6 * max(abs(float(values[0])), 1))
        warp = cls(float(values.mean()), float(values.std()))
        if may_curve and abs(skew := scipy.stats.skew(warp(values))) > _MOST_SKEW:
            origin = float(values[0] if skew > 0 else values[-1])
            usual = float(np.median(np.abs(values - origin)[values != origin]))
            for width in usual * np.geomspace(8, 0.25, 16):
                if np.sign(skew) * scipy.stats.skew((warp := cls(origin, float(width), True))(values)) < _SKEW_LEFT:
                    break
        warped = warp(values)
        deciles = float(np.ptp(np.quantile(warped, [0.1, 0.9]))) / 2.56
        scale = float(np.clip(_HEAVY * deciles, 0.3 * warped.std(), warped.std())) or 1.0
        return cls(warp.origin, warp.width, warp.is_curved, float(warped.mean()), scale if deciles else warped.std())

    @property
    def long_side(self) -> float:
        """The sign of the long tail, or 0."""
        return float(np.sign(self.centre)) * self.is_curved

    def __call__(self, values: np.ndarray) -> np.ndarray:
        steps = (values - self.origin) / self.width
        return np.asarray(((np.arcsinh(steps) if self.is_curved else steps) - self.centre) / self.scale)

    def inverse(self, warped: np.ndarray) -> np.ndarray:
        steps = self.centre + self.scale * warped
        return np.asarray(self.origin + self.width * (np.sinh(np.clip(steps, -200, 200)) if self.is_curved else steps))

    def mean(self, warped: np.ndarray, spread: float) -> np.ndarray:
        """In the target's units, if the warped values scatter about these. A curved warp has none beyond its origin."""
        if not self.is_curved:
            return self.inverse(warped)
        way, scatter = self.long_side, spread * scipy.stats.norm.ppf(np.linspace(0.005, 0.995, 100))
        steps = way * (self.inverse(warped[:, None] + scatter) - self.origin) / self.width
        return np.asarray(self.origin + way * self.width * np.logaddexp(0, 8 * steps).mean(axis=1) / 8)

    def slope(self, values: np.ndarray) -> np.ndarray:
        """How many of the target's units one warped unit is, at these values."""
        return np.asarray(self.scale * np.hypot(self.width, (values - self.origin) * self.is_curved))


# What the calibrations of numbers and of times share.

_RADIUS_OF_A_UNIT = 3.0  # of its rows' vectors, added up
_STEPS = np.geomspace(0.1, 6, 8)


def unit_radius(data: PrivateDataset) -> float:
    """For a sum of vectors that are each about 1 long."""
    return _RADIUS_OF_A_UNIT if data.unit else 1.0


def linear_splines(values: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """Values by knots. Each value is shared between its two nearest knots, so that their mean is the value."""
    return np.column_stack([np.interp(values, knots, peak) for peak in np.eye(len(knots))])


def buy_typical_outputs(scored: PrivateDataset, share: float) -> np.ndarray:
    """Where no rows can stand in for real ones: values with the bought frequencies of the model's one output."""
    edges = np.r_[-_STEPS[::-1], 0, _STEPS]
    counts, sigma = scored.histogram(
        purposes.CALIBRATION,
        share,
        lambda rows: np.searchsorted(edges[1:-1], rows.columns[LOGITS][:, 0]),
        len(edges) - 1,
    )
    totals = np.r_[0, np.cumsum(counts * (counts > 2 * sigma) + 1e-9)]
    return np.interp(np.linspace(0.001, 0.999, 1000), totals / totals[-1], edges)
