"""Calibrating the probabilities of classes."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import scipy

from reticent.features.exact import snap, squared_lengths
from reticent.privacy import LOGITS, PrivateDataset, purposes
from reticent.tables import Table, Target
from reticent.targets.classes import by_class
from reticent.targets.weights import row_weights

# Calibrating the risk of the second of two classes over its whole range.
#
# The range of the log-odds is covered by overlapping triangles. Under each, one paid sum says how far the outcomes
# are from the predicted risks, and another how much they weigh. A scale, a shift and small bends are fitted to those
# sums.

# What is expected before looking: the spread of the scale's logarithm, of the shift, and of each bend.
_SCALE_SPREAD, _SHIFT_SPREAD, _BEND_SPREAD = 0.3, 0.35, 0.2
_LEAST_SLOPE = 0.2  # so that the order of risks is kept


@dataclass(frozen=True)
class Link:
    """From a model's log-odds to calibrated ones: `scale` times them, plus `shift`, plus the bend at that place."""

    knots: np.ndarray
    bends: np.ndarray
    scale: float = 1.0
    shift: float = 0.0

    def __call__(self, odds: np.ndarray) -> np.ndarray:
        return self.scale * odds + self.shift + np.interp(odds, self.knots, self.bends)


def buy_link(
    scored: PrivateDataset, target: Target, typical: np.ndarray, share: float, signal: float, *, bends: bool
) -> Link:
    """`typical` are log-odds like those of the rows. `signal` is the rarer class's units times the share's μ."""
    typical = np.sort(typical)
    weight = np.cumsum(np.sqrt(scipy.special.expit(typical) * scipy.special.expit(-typical)) + 0.02)
    count = int(np.clip(np.sqrt(signal) / 1.5, 2, 8))
    knots = np.interp(np.linspace(0.2 / count, 1 - 0.2 / count, count), weight / weight[-1], typical)
    knots += 0.05 * np.arange(count)  # apart, even where all the rows are alike
    link, readings = Link(knots, np.zeros(count)), []
    # A row's p(1 - p) has room beside its residual. A unit's add up where its residuals cancel, so they are scaled
    # down. Cutting units biases the result toward those with few rows, so the radius is as wide as the signal allows.
    radius, scale = (float(np.clip(np.sqrt(signal) / 2, 3, 30)), 0.7) if scored.unit else (1.05, 2.0)
    for part in (0.4, 0.6):  # the second look is taken from near the answer, where `typical` matters little
        vectors = partial(_sums, target, link, scale)
        noisy = scored.unit_sum(purposes.CALIBRATION, min(part * share, scored.budget.share_left), vectors, radius)
        readings.append((link, noisy.value[:count], noisy.value[count:], noisy.sigma))
        link = _fitted(readings, np.r_[typical, np.repeat(knots, 5)], scale, bends)
    return link


def _linear_splines(odds: np.ndarray, knots: np.ndarray) -> np.ndarray:
    return np.column_stack([np.interp(odds, knots, peak) for peak in np.eye(len(knots))])


def _sums(target: Target, link: Link, scale: float, rows: Table) -> np.ndarray:
    odds, codes = np.diff(by_class(rows.columns[LOGITS].astype(np.float64)))[:, 0], target.codes(rows)
    risks, under = (
        scipy.special.expit(link(odds)),
        _linear_splines(odds, link.knots) * ((codes >= 0) * row_weights(rows))[:, None],
    )
    return np.hstack([under * (codes - risks)[:, None], under * (scale * risks * (1 - risks))[:, None]])


def _fitted(
    readings: list[tuple[Link, np.ndarray, np.ndarray, float]], typical: np.ndarray, variance_scale: float, bends: bool
) -> Link:
    knots = readings[0][0].knots
    under, centre = _linear_splines(typical, knots), float(knots.mean())
    risks = [scipy.special.expit(link(typical)) for link, *_ in readings]
    # How many real rows each typical row stands for, under each triangle: drawn toward what it is under all.
    variances = np.array([(p * (1 - p)) @ under * variance_scale for p in risks]) + 1e-9
    found, precisions = np.array([r[2] for r in readings]), np.array([r[3] ** -2 for r in readings])[:, None]
    evidence, information = (precisions * variances * found).sum(axis=0), (precisions * variances**2).sum(axis=0)
    overall = max(evidence.sum() / information.sum(), information.sum() ** -0.5)
    rows = np.maximum((evidence + 4 / overall) / (information + 4 / overall**2), 0.1 * overall)

    def link_of(values: np.ndarray) -> Link:
        scale = float(np.exp(_SCALE_SPREAD * values[0]))
        shift = float(_SHIFT_SPREAD * values[1] + (1 - scale) * centre)
        return Link(knots, _BEND_SPREAD * values[2:] * bends, scale, shift)

    def misfits(values: np.ndarray) -> np.ndarray:
        truth = scipy.special.expit(link_of(values)(typical))
        gaps = [
            (residuals - rows * ((truth - p) @ under)) / np.sqrt(sigma**2 + rows * variance * 0.7 / variance_scale)
            for (_, residuals, _, sigma), p, variance in zip(readings, risks, variances, strict=True)
        ]
        return np.concatenate([values, *gaps])

    link = link_of(scipy.optimize.least_squares(misfits, np.zeros(len(knots) + 2), bounds=(-6, 6)).x)
    steps = np.maximum(np.diff(link.bends), (_LEAST_SLOPE - 1) * link.scale * np.diff(knots))
    return Link(knots, link.bends[0] + np.r_[0, np.cumsum(steps)], link.scale, link.shift)


# Calibrating three classes or more. Clipping and noisy votes leave a model's logits too bold or too shy.

_MARGIN_QUANTILES = (0.05, 0.15, 0.3, 0.5, 0.75)
_SCALES = np.geomspace(0.15, 6, 70)
# What is expected before looking: the spread of the scale's logarithm, and of each class's shift.
_COMMON_SCALE_SPREAD, _CLASS_SHIFT_SPREAD = 0.5, 0.3
_RADIUS_OF_A_UNIT = 8.0  # of its rows' residuals, added up
_ROWS_FOR_A_UNIT = 3  # more than one, so that people with many rows are not under-counted by much


def buy_calibration(
    scored: PrivateDataset, target: Target, public_logits: np.ndarray, share: float
) -> tuple[float, np.ndarray]:
    """One scale for all logits, and then a shift for each class. `scored` has the column LOGITS."""
    edges = np.quantile(_margins(public_logits), _MARGIN_QUANTILES)

    def cells(rows: Table) -> np.ndarray:
        logits, codes = _logits(rows), target.codes(rows)
        places = 2 * np.searchsorted(edges, _margins(logits)) + (logits.argmax(axis=1) != codes)
        return np.asarray(np.eye(2 * len(edges) + 2)[places] * ((codes >= 0) * row_weights(rows))[:, None])

    found, sigma = scored.unit_sum(purposes.CALIBRATION, share / 2, cells, _ROWS_FOR_A_UNIT if scored.unit else 1)
    right, wrong = found.reshape(-1, 2).T
    sizes, bins = np.maximum(right + wrong, 1), np.searchsorted(edges, _margins(public_logits))

    def misfit(scale: float) -> float:
        doubt = 1 - scipy.special.softmax(scale * public_logits, axis=1).max(axis=1)
        rates = np.bincount(bins, doubt, len(sizes)) / np.maximum(np.bincount(bins, minlength=len(sizes)), 1)
        variances = sigma**2 + np.maximum(wrong, 0) + 1
        return float(((wrong - sizes * rates) ** 2 / variances).sum() + (np.log(scale) / _COMMON_SCALE_SPREAD) ** 2)

    scale = float(min(_SCALES, key=misfit))
    return scale, _buy_shift(scored, target, scale, scale * public_logits, share / 2)


def _buy_shift(
    scored: PrivateDataset, target: Target, scale: float, public_logits: np.ndarray, share: float
) -> np.ndarray:
    """One Newton step toward the mean risk of all rows, since people with many rows are seldom like the rest."""
    identity = np.eye(len(target.classes))

    def slopes(rows: Table) -> np.ndarray:
        chances, codes = scipy.special.softmax(scale * _logits(rows), axis=1), target.codes(rows)
        own = np.column_stack([identity[codes] - chances, 1 - squared_lengths(snap(chances, 1))])
        return np.asarray(own * ((codes >= 0) * row_weights(rows))[:, None])

    radius = _RADIUS_OF_A_UNIT if scored.unit else 1.5
    noisy, sigma = scored.unit_sum(purposes.CALIBRATION, min(share, scored.budget.share_left), slopes, radius)
    typical = scipy.special.softmax(public_logits, axis=1)
    hessian = np.diag(typical.mean(axis=0)) - typical.T @ typical / len(typical)
    hessian *= max(noisy[-1], 2 * sigma) / max(np.trace(hessian), 1e-9)
    damping = (sigma / _CLASS_SHIFT_SPREAD) ** 2 + 1
    return np.linalg.solve(hessian @ hessian + damping * identity, hessian @ noisy[:-1]).clip(-1.5, 1.5)


def buy_typical_logits(scored: PrivateDataset, target: Target, share: float) -> np.ndarray:
    """Where no rows can stand in for real ones: logits with the bought frequencies of margins and of winners."""
    class_count, steps = len(target.classes), np.r_[0, np.geomspace(0.25, 16, 7)]
    cells = {
        "margins": (lambda rows: np.searchsorted(steps[1:], _margins(_logits(rows))), len(steps)),
        "winners": (lambda rows: _logits(rows).argmax(axis=1), class_count),
    }
    counts = [
        np.maximum(c, 1) for c in scored.histograms(purposes.CALIBRATION, share, cells, _ROWS_FOR_A_UNIT).value.values()
    ]
    generator = scored.budget.entropy.generator()
    step, winner = (generator.choice(len(part), 2000, p=part / part.sum()) for part in counts)
    return np.eye(class_count)[winner] * generator.uniform(steps[step], np.r_[steps[1:], 32][step])[:, None]


def _logits(rows: Table) -> np.ndarray:
    return by_class(rows.columns[LOGITS]).astype(np.float64)


def _margins(logits: np.ndarray) -> np.ndarray:
    top_two = np.sort(logits, axis=1)[:, -2:]
    return top_two[:, 1] - top_two[:, 0]
