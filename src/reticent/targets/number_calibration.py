"""From a model's output to the mean of a numeric target.

Descent clips each residual and learns a warped value, so its output is nearer a median than a mean. Paid sums of
residuals first set the shape of the link, and then its level, with the tails counted in.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import scipy

from reticent.privacy import LOGITS, PrivateDataset, RowFunction, purposes
from reticent.tables import Table
from reticent.targets.distribution import linear_splines, unit_radius
from reticent.targets.numbers import OUTPUT_SCALE, Numbers, Spike
from reticent.targets.weights import row_weights

# The mean of a residual that has no bounds, with its tails counted in.
#
# Each row is shared between two rungs of a ladder whose steps grow, so one noisy sum holds every scale.

_RATIO, _RUNGS = 2.5, 10


def buy_mean_residual(
    data: PrivateDataset, share: float, residual: RowFunction, size: float, long_side: float
) -> float:
    """`size` is that of a usual one, and `long_side` is the sign of any long tail. A NaN is left out."""
    rungs = size * _RATIO ** np.arange(_RUNGS)
    ladder = np.r_[-rungs[::-1], 0, rungs]

    def places(rows: Table) -> np.ndarray:
        residuals = residual(rows)
        return np.asarray(
            linear_splines(np.nan_to_num(residuals), ladder) * (~np.isnan(residuals) * row_weights(rows))[:, None]
        )

    counts, sigma = data.unit_sum(purposes.CALIBRATION, min(share, data.budget.share_left), places, unit_radius(data))
    below, above = _tail(counts[_RUNGS::-1], sigma, long_side < 0), _tail(counts[_RUNGS:], sigma, long_side > 0)
    units = max(counts[_RUNGS] + below.sum() + above.sum(), sigma, 1)
    trust = 1 / (1 + (15 * sigma / units) ** 2)  # a mean of a fifth of the size is expected; the noise is 3σ sizes
    return float(trust * (above - below) @ rungs / units)


def _tail(noisy: np.ndarray, sigma: float, is_long: bool) -> np.ndarray:
    """The counts on one side of the ladder, from the first rung. `noisy` starts with the count at zero.

    A far rung weighs so much that its noise would swamp the mean. So each is expected to fall off as those before it
    did, or a little faster, and its reading counts as far as it stands out from the noise.
    """
    counts, last, fall = [max(noisy[1], sigma / 2)], np.log(max(noisy[1], sigma / 2)), 0.0
    steepening, least_fall = (0.4, 0.8) if is_long else (0.6, 1.2)
    steps = np.linspace(-4, 4, 81)
    for reading in noisy[2:]:
        if reading > 4.5 * sigma:
            count, level = reading, np.log(reading)
        else:
            levels = last + min(fall - steepening, -least_fall) + 0.6 * steps
            chances = scipy.special.softmax(-(steps**2) / 2 - (np.exp(levels) - reading) ** 2 / (2 * sigma**2))
            count, level = chances @ np.exp(levels), chances @ levels
        counts.append(count)
        last, fall = level, level - last
    return np.array(counts)


# From a model's output to the mean of a numeric target.

_SPREAD_SHARE, _SHAPE_SHARE = 0.08, 0.45  # of what is left by then; the level takes the rest
# What is expected before looking, in warped units: the spread of a shift, of a tilt, and of each bend.
_SHIFT_SPREAD, _TILT_SPREAD, _BEND_SPREAD = 0.3, 0.2, 0.08
_RADIUS = 2.2  # times the residuals' spread
_WEIGHT_OF_COUNTS = 0.35
_LEAST_SLOPE = 0.15  # of the link before it is corrected, so that the order of predictions is kept


@dataclass(frozen=True)
class MeanLink:
    outputs: np.ndarray  # rising
    values: np.ndarray  # the prediction at each
    spread: float  # of warped residuals
    offset: float  # on the warped scale, from a prediction to the middle of the values


def buy_mean_link(
    scored: PrivateDataset, outcome: Numbers, typical: np.ndarray, share: float, *, bends: bool
) -> MeanLink:
    """`scored` has the column LOGITS, and `typical` are outputs like those in it. Without `bends` it is a line."""
    spread, warp = _buy_spread(scored, outcome, _SPREAD_SHARE * share), outcome.warp
    typical, share = np.sort(typical) / OUTPUT_SCALE, (1 - _SPREAD_SHARE) * share
    if (spike := outcome.spike) is None:
        grid, values, real = _buy_shape(scored, outcome, typical, spread, _SHAPE_SHARE * share, bends=bends)
        usual = np.interp(typical, *link_within(grid, values, *outcome.bounds))
        size, origin = spread * float(real @ warp.slope(usual)), warp.origin if warp.is_curved else None
        mean, share = float(real @ usual), (1 - _SHAPE_SHARE) * share
    else:
        grid, values = _beyond_a_spike(spike, float(warp(np.array(spike.value))), typical, bends=bends)
        size, origin, mean = abs(spike.usual_step) / 2, spike.value, spike.value + spike.mean_step
    held = link_within(grid, values, *outcome.bounds)

    def residuals(rows: Table) -> np.ndarray:
        return np.asarray(outcome.target.values(rows) - np.interp(_outputs(rows), *held))

    gap = buy_mean_residual(scored, share, residuals, size, outcome.long_side)
    grid, values = link_within(grid, _raised(values, origin, mean, gap), *outcome.bounds)
    offset = float(np.mean(typical - warp(np.interp(typical, grid, values))))
    return MeanLink(OUTPUT_SCALE * grid, values, spread, offset)


def _buy_shape(
    scored: PrivateDataset, outcome: Numbers, typical: np.ndarray, spread: float, share: float, *, bends: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Warped outputs and the link's values at them; and weights that make the `typical` ones like the rows'."""
    warp = outcome.warp
    low, high = warp(np.array(outcome.bounds))
    signal = outcome.distribution.units * scored.budget.mu_of(share)
    count = int(np.clip(np.sqrt(signal) / 4, 2, 8)) if bends else 2
    knots = np.quantile(typical, np.linspace(0.1 / count, 1 - 0.1 / count, count)) + 0.02 * np.arange(count)
    near = np.linspace(typical[0] - 1, typical[-1] + 1, 33 * warp.is_curved)
    grid = np.unique(np.r_[np.linspace(low - 1, high + 1, 17 if warp.is_curved else 2), near, knots])
    first = warp.mean(grid, spread)
    centred = grid - typical.mean()
    terms = [np.full(len(grid), _SHIFT_SPREAD * max(spread, 0.2)), _TILT_SPREAD * centred]
    if bends:
        terms += [*(_BEND_SPREAD * linear_splines(grid, knots).T)]
    if warp.is_curved:  # a skew that comes from the noise alone calls for a straighter link
        terms.append(0.15 * warp.scale * np.minimum(centred**2, 9))
    scales = warp.slope(first)
    flatness = np.minimum(np.gradient(first, grid) / scales, 1)[:, None] if warp.is_curved else 1  # near the origin
    ways, looks = np.column_stack(terms) * flatness, (0.4, 0.6) if warp.is_curved or spread < 0.5 else (1,)
    moves = np.column_stack([np.interp(typical, grid, way) for way in ways.T])
    under, precision, pull = linear_splines(typical, knots), np.eye(ways.shape[1]), np.zeros(ways.shape[1])
    values, weights, radius = first, np.zeros_like(ways[0]), _RADIUS * spread
    for part in looks:
        sums = partial(_shape_sums, outcome, grid, values, scales * radius, knots)
        noisy, sigma = scored.unit_sum(purposes.CALIBRATION, part * share, sums, unit_radius(scored))
        residuals, counts = noisy[:count] * radius, noisy[count:] / _WEIGHT_OF_COUNTS
        rows = _rows_for_each(counts, under.sum(axis=0), sigma / _WEIGHT_OF_COUNTS)
        response = 0.9 * rows[:, None] * (under.T @ moves)  # the rest is lost to clipping
        variances = (sigma * radius) ** 2 + np.maximum(counts, 1) * spread**2 / 2
        precision += (response.T / variances) @ response
        pull += (response.T / variances) @ (residuals + response @ weights)
        values = first + scales * (ways @ (weights := np.linalg.solve(precision, pull)))
    return grid, _rising(values, first, int(np.abs(centred).argmin())), (under @ rows) / (under @ rows).sum()


def _beyond_a_spike(spike: Spike, warped: float, typical: np.ndarray, *, bends: bool) -> tuple[np.ndarray, np.ndarray]:
    """Every other value is clipped alike, so an output's distance from the spike is as the chance of such a value."""
    way, width = np.sign(spike.mean_step), 0.3 * typical.std() + 1e-6
    grid = np.linspace(typical[0] - 30 * width, typical[-1] + 30 * width, 100 if bends else 2)
    steps = width * np.logaddexp(0, way * (grid - warped) / width) if bends else way * (grid - warped)
    return grid, spike.value + spike.mean_step * steps / max(np.interp(typical, grid, steps).mean(), width / 10)


def buy_student_link(
    scored: PrivateDataset, outcome: Numbers, link: MeanLink, typical: np.ndarray, share: float
) -> MeanLink:
    """For a student whose outputs, in the column LOGITS and as `typical`, imitate the predictions that `link` gives.

    It matches their mean over made-up rows, which need not hold over real ones.
    """
    line = np.array([outcome.bounds[0], outcome.bounds[1] + 1e-9])
    usual = typical.clip(*outcome.bounds)

    def residuals(rows: Table) -> np.ndarray:
        return np.asarray(outcome.target.values(rows) - rows.columns[LOGITS][:, 0].clip(*outcome.bounds))

    warp = outcome.warp
    gap = buy_mean_residual(scored, share, residuals, link.spread * float(warp.slope(usual).mean()), outcome.long_side)
    raised = _raised(line, warp.origin if warp.is_curved else None, float(usual.mean()), gap)
    outputs, values = link_within(line, raised, *outcome.bounds)
    return replace(link, outputs=outputs, values=values)


def _outputs(rows: Table) -> np.ndarray:
    return np.asarray(rows.columns[LOGITS][:, 0] / OUTPUT_SCALE, dtype=np.float64)


def _buy_spread(scored: PrivateDataset, outcome: Numbers, share: float) -> float:
    """The roots of the residuals' sizes show a close fit above the noise. Their squares show a few large ones."""

    def powers(rows: Table) -> np.ndarray:
        sizes = np.minimum(np.abs(outcome.warp(outcome.target.values(rows)) - _outputs(rows)), 3)
        return np.column_stack([np.sqrt(sizes), sizes**2 / 8])

    (roots, squares), sigma = scored.clipped_sum(purposes.CALIBRATION, share, powers, 2.0)
    units = outcome.distribution.units
    spreads = (max(roots, sigma) / units / 0.8) ** 2, np.sqrt(8 * max(squares - 2 * sigma, 0) / units)
    return float(np.clip(max(spreads), 0.02, 1.2))


def _shape_sums(
    outcome: Numbers, grid: np.ndarray, values: np.ndarray, radii: np.ndarray, knots: np.ndarray, rows: Table
) -> np.ndarray:
    outputs = _outputs(rows)
    residuals = (outcome.target.values(rows) - np.interp(outputs, grid, values)) / np.interp(outputs, grid, radii)
    under = linear_splines(outputs, knots) * (~np.isnan(residuals) * row_weights(rows))[:, None]
    return np.hstack([under * np.nan_to_num(residuals).clip(-1, 1)[:, None], _WEIGHT_OF_COUNTS * under])


def _rows_for_each(counts: np.ndarray, typical: np.ndarray, sigma: float) -> np.ndarray:
    """How many real rows a typical row stands for, under each triangle: drawn toward what it is under all."""
    overall = max(counts.sum(), sigma) / typical.sum()
    trust = (0.5 * overall * typical) ** 2 / ((0.5 * overall * typical) ** 2 + sigma**2)
    return np.asarray(np.maximum(overall + trust * (counts / np.maximum(typical, 1e-9) - overall), 0.1 * overall))


def _rising(values: np.ndarray, first: np.ndarray, middle: int) -> np.ndarray:
    climbed = np.r_[0, np.cumsum(np.maximum(np.diff(values), _LEAST_SLOPE * np.diff(first)))]
    return np.asarray(values[middle] + climbed - climbed[middle])


def _raised(values: np.ndarray, origin: float | None, mean: float, gap: float) -> np.ndarray:
    """So that their `mean` rises by the `gap`. Where they grow from an `origin`, what is missing is a factor."""
    if origin is None or mean == origin:
        return values + gap
    return origin + (values - origin) * float(np.clip(1 + gap / (mean - origin), 0.3, 5))


def link_within(outputs: np.ndarray, values: np.ndarray, low: float, high: float) -> tuple[np.ndarray, np.ndarray]:
    """The same rising curve, from where it reaches `low` to where it reaches `high`."""
    start, stop = np.interp([low, high], values, outputs)
    kept = np.unique(np.r_[start, outputs[(outputs > start) & (outputs < stop)], max(stop, start + 1e-6)])
    return kept, np.interp(kept, outputs, values).clip(low, high)
