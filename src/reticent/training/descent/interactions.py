"""A paid test of whether columns interact."""

import math
from collections.abc import Callable
from functools import partial, reduce

import numpy as np
import scipy.linalg

from reticent.features.design import AdditiveBasis, Design, Kernel
from reticent.features.feature_map import FeatureMap
from reticent.features.kernel import closeness, main_directions
from reticent.privacy import LOGITS, PrivateDataset, RowFunction, purposes
from reticent.tables import Table
from reticent.targets.outcome import Outcome
from reticent.targets.weights import row_weights

_DIRECTIONS = 20  # the power of the test falls faster than their number grows
_MOST_OUTPUTS = 32  # beyond which several are added up, and tested as one
_COLUMNS_IN_PAIRS = 8

# From coordinates to directions in which an additive model might be wrong, of unit total variance. A row function.
Probe = Callable[[np.ndarray], np.ndarray]


def kernel_probe(basis: AdditiveBasis, kernel: Kernel, points: np.ndarray, curvatures: np.ndarray) -> Probe:
    """The main directions of what the kernel adds to the additive features."""
    values = kernel.values(points)
    mean, explained, left = _beyond_additive(basis, points, values, curvatures)
    variances, directions = scipy.linalg.eigh(left.T @ left / len(left), driver="evd")
    variances, directions = np.maximum(variances[-_DIRECTIONS:], 1e-9), directions[:, -_DIRECTIONS:]
    gains = (variances + variances.mean()) ** -0.5
    directions = directions * gains / np.sqrt(variances @ gains**2)
    whiten = np.vstack([-explained @ directions, directions, np.zeros((1, len(gains)))])
    return FeatureMap.of(Design(basis, kernel, mean, whiten, 1.0), whiten, points)


def pair_probe(
    basis: AdditiveBasis, weights: np.ndarray, points: np.ndarray, column_of: np.ndarray, curvatures: np.ndarray
) -> Probe:
    """Products of the terms of the columns that matter most, as in Tukey's test. `weights` are on the coordinates."""
    terms, centre = np.eye(column_of.max() + 1)[column_of] * weights[:, None], np.average(points, 0, curvatures)
    spreads = np.sqrt(np.average(((points - centre) @ terms) ** 2, 0, curvatures)) + 1e-9
    strongest = np.argsort(-spreads)[:_COLUMNS_IN_PAIRS]
    terms = terms[:, strongest] / np.sqrt(spreads[strongest])
    own_terms, (first, second) = FeatureMap(points, terms, -centre @ terms, None), np.triu_indices(len(strongest), 1)

    def products(coordinates: np.ndarray) -> np.ndarray:
        own = own_terms(coordinates)
        return own[:, first] * own[:, second]

    mean, explained, left = _beyond_additive(basis, points, products(points), curvatures)
    additive, constant = basis.matrix @ explained, mean[len(explained) :] - mean[: len(explained)] @ explained
    length = math.sqrt((left**2).sum() / len(left)) + 1e-9
    expected = FeatureMap(points, additive, constant, None)
    return lambda coordinates: (products(coordinates) - expected(coordinates)) / length


def share_beyond_additive(basis: AdditiveBasis, points: np.ndarray, outputs: np.ndarray) -> float:
    return float(_beyond_additive(basis, points, outputs, np.ones(len(points)))[2].var() / (outputs.var() + 1e-9))


def _beyond_additive(
    basis: AdditiveBasis, points: np.ndarray, values: np.ndarray, curvatures: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A weighted regression of `values` on the additive features: the means of both, its slopes and its residuals."""
    root, both = np.sqrt(curvatures / curvatures.mean()).astype(np.float32), np.hstack([points @ basis.matrix, values])
    mean = root**2 @ both / len(points)
    additive, values = np.split((both - mean) * root[:, None], [basis.matrix.shape[1]], axis=1)
    gram = (additive.T @ additive).astype(np.float64)
    gram += (1e-4 * np.trace(gram) / len(gram) + 1e-6) * np.eye(len(gram))
    explained = scipy.linalg.solve(gram, additive.T @ values, assume_a="pos")
    return mean, explained, values - additive @ explained.astype(np.float32)


class ScoreTest:
    """Of the additive model that gave the column LOGITS. Each paid look adds to those before it."""

    def __init__(
        self, scored: PrivateDataset, outcome: Outcome, probe: RowFunction, clip: float, units: float, sampling: float
    ) -> None:
        """`sampling` is the total variance that the sum would have without noise, if the model were right."""
        self._scored, self._gradients = scored, partial(_gradients, outcome, probe)
        self._outputs, self._clip, self._sampling = min(outcome.outputs, _MOST_OUTPUTS), clip, sampling
        self._units, self._weighted, self._precision = units, np.zeros(1), 0.0
        self.gain = 0.0  # about the share of the squared residuals that the probe's directions would explain

    def look(self, share: float) -> float:
        """The score is about standard normal where the model is right."""
        noisy, sigma = self._scored.unit_sum(purposes.INTERACTIONS, share, self._gradients, self._clip)
        self._weighted, self._precision = self._weighted + noisy / sigma**2, self._precision + sigma**-2
        total = (self._weighted / self._precision).reshape(self._outputs, -1)
        total, freedom = (total - total.mean(axis=0), total[1:].size) if self._outputs > 1 else (total, total.size)
        variance = 1 / self._precision + self._sampling / freedom
        excess = float((total**2).sum() - variance * freedom)
        self.gain = excess * freedom / (self._units * self._sampling)
        return float(excess / variance / math.sqrt(2 * freedom))


def residuals(outcome: Outcome, rows: Table) -> np.ndarray:
    """A row function: rows by outputs."""
    targets, is_usable = outcome.examples(rows)
    return (outcome.loss(rows.columns[LOGITS].T.astype(np.float32), targets) * is_usable * row_weights(rows)).T


def _gradients(outcome: Outcome, probe: RowFunction, rows: Table) -> np.ndarray:
    directions, own = probe(rows), residuals(outcome, rows).T
    return np.hstack(
        [reduce(np.add, own[at::_MOST_OUTPUTS])[:, None] * directions for at in range(len(own))[:_MOST_OUTPUTS]]
    )


# The kernel's metric. It stretches the directions in which a model that is already private changes.

_ROWS_FOR_SLOPES = 1000
_MOST_COORDINATES = 1100  # that the kernel sees, from the columns that matter most; the work is cubic in them
_LEAST_STRETCH = 0.2  # of a squared distance, kept in every direction in case the model missed it
_VARIANCE_DROPPED = 0.03  # most directions hardly change a distance, and each costs time for every row


def learn_metric(
    design: Design, raw_weights: np.ndarray, points: np.ndarray, outputs: np.ndarray, column_of: np.ndarray
) -> np.ndarray:
    """`outputs` are the model's at the `points`, and `column_of` gives each coordinate's column."""
    slopes = _slopes(design, raw_weights, points, outputs)
    return _stretch(slopes, points[: len(slopes)] - points.mean(axis=0), column_of)


def _slopes(design: Design, raw_weights: np.ndarray, points: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    """At some of the points, the gradient of the one output, or of the gap between the two largest."""
    points, (additive, curved, _) = points[:_ROWS_FOR_SLOPES], design.unfolded(raw_weights.astype(np.float32))
    ranked, identity = np.argsort(-outputs[: len(points)], axis=1), np.eye(outputs.shape[1], dtype=np.float32)
    contrasts = identity[ranked[:, 0]] - (identity[ranked[:, 1]] if len(identity) > 1 else 0)
    found = contrasts @ additive.T
    if kernel := design.kernel:
        placed = points @ kernel.metric
        pulls = closeness(placed, kernel.landmarks) * (contrasts @ curved.T)
        found += 2 * (pulls @ kernel.landmarks - pulls.sum(axis=1)[:, None] * placed) @ kernel.metric.T
    return found


def _stretch(slopes: np.ndarray, centred: np.ndarray, column_of: np.ndarray) -> np.ndarray:
    """First whole columns by their effect, which noise disturbs least, and then directions across columns."""
    variances, starts = centred.var(axis=0), np.flatnonzero(np.diff(column_of, prepend=-1))
    terms = np.add.reduceat(slopes * np.roll(centred, 1, axis=0), starts, axis=1)
    effects = (terms**2).mean(axis=0) / (np.add.reduceat(variances, starts) + 1e-9)
    by_column = _tempered(np.repeat(effects, np.diff(starts, append=len(column_of))), variances)
    kept = np.sort(np.argsort(-(by_column**2) * variances)[:_MOST_COORDINATES])
    slopes, centred = slopes[:, kept] / by_column[kept], centred[:, kept] * by_column[kept]
    moments = slopes.T @ slopes
    values, directions = scipy.linalg.eigh((moments + np.diag(np.diag(moments))) / 2, driver="evd")
    metric = np.zeros((len(by_column), len(kept)), dtype=np.float32)
    metric[kept] = by_column[kept, None] * directions * _tempered(values, (centred @ directions).var(axis=0))
    variances, directions = main_directions(centred @ (metric[kept] / by_column[kept, None]), len(kept))
    faint = np.searchsorted(np.cumsum(variances), _VARIANCE_DROPPED * variances.sum())
    return np.asarray(metric @ directions[:, faint:], dtype=np.float32)


def _tempered(importance: np.ndarray, variances: np.ndarray) -> np.ndarray:
    gains = np.sqrt(np.maximum(importance, 1e-20))
    gains *= variances.sum() / (gains @ variances + 1e-20)
    return np.sqrt((1 - _LEAST_STRETCH) * gains + _LEAST_STRETCH).astype(np.float32)
