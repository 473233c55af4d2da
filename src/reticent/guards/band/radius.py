"""How many widths the band must span to hold the ideal model's score at every input (Theorem E)."""

import math
from dataclasses import dataclass

import numpy as np
import scipy.linalg
from scipy.special import logit

from reticent.guards.band.fits import LinearFit, Uncertifiable, as_errors, class_pairs, gap, shape_of

SHARE_FOR_A_RIVAL = 0.25  # of gamma, for a noisy band, since the fit decides whether that takes the band's place
SHARE_OF_GAMMA = 1 - SHARE_FOR_A_RIVAL
_MOST_INFLATION = 1.5
_DRAWS_PAST_IT = 5  # of the bootstrap; a normal law gets twenty times as many
_CELLS_AT_ONCE, _FEWEST_AT_ONCE = 1_000_000, 10


@dataclass(frozen=True)
class Errors:
    """Draws of the error of a fit's weights. Each array is draws by features by scores."""

    gamma: float
    normal: list[np.ndarray]  # for each estimate of the covariance
    resampled: np.ndarray

    @classmethod
    def of(cls, fit: LinearFit, is_resampled: np.ndarray, gamma: float) -> "Errors":
        """Nothing here is released, so the draws are seeded, and a refit gives the same guard.

        Each refit weighs the rows at random. Unlike drawing rows, that never removes a category's only event.
        """
        generator, rows = np.random.default_rng(0), len(is_resampled)
        count = math.ceil(_DRAWS_PAST_IT / (SHARE_OF_GAMMA * min(gamma, 0.05))) - 1
        at_once, refits = max(_FEWEST_AT_ONCE, _CELLS_AT_ONCE // (rows * fit.weights.shape[1])), []
        for done in range(0, count, at_once):
            counts = generator.standard_exponential((rows, min(at_once, count - done)), dtype=np.float32)
            counts[~is_resampled] = 1
            refits.append(fit.refits(counts))
        return cls(gamma, normal_errors(fit, 20 * count + 19, generator), np.vstack(refits) - fit.weights)

    def radius(self, shapes: np.ndarray, groups: tuple[int, ...] = ()) -> float:
        normal, resampled = (
            max(self.quantile(errors, shapes, groups) for errors in draws) for draws in (self.normal, [self.resampled])
        )
        if resampled > _MOST_INFLATION * normal:
            raise Uncertifiable(
                "the fits on resampled rows vary more than theory allows, so a few rows decide the model"
            )
        return max(normal, resampled)

    def quantile(self, errors: np.ndarray, shapes: np.ndarray, groups: tuple[int, ...] = ()) -> float:
        """One more error, drawn as these were, is the larger with a chance of at most the share of gamma."""
        sizes = np.sort(error_sizes(errors, shapes, groups))
        return float(sizes[-int(SHARE_OF_GAMMA * self.gamma * (len(sizes) + 1) + 1e-9)])


def normal_errors(fit: LinearFit, count: int, generator: np.random.Generator) -> list[np.ndarray]:
    draws = generator.standard_normal((fit.weights.size, count))
    return [as_errors(root @ draws, fit.weights) for root in fit.error_roots]


def error_sizes(errors: np.ndarray, shapes: np.ndarray, groups: tuple[int, ...] = ()) -> np.ndarray:
    """For each error of the weights, a bound on the widths by which it moves any row's gap between two classes."""
    sizes = [
        np.linalg.norm(reachable_part(gap(errors, *pair), shape, groups), axis=0)
        for pair, shape in zip(class_pairs(errors), shapes, strict=True)
    ]
    return np.asarray(np.max(sizes, axis=0))


def reachable_part(errors: np.ndarray, shape: np.ndarray, groups: tuple[int, ...]) -> np.ndarray:
    """Errors in units of width, as features by draws, less what no one row can meet.

    A row has at most one sparse feature of each group, and none is negative. So it meets only the largest error in
    each group, and those add up only where they have one sign. `shape` must be diagonal in the sparse features.
    """
    parts = scipy.linalg.solve_triangular(shape, errors.T, check_finite=False)
    if groups:
        starts, of_feature = np.unique(groups, return_index=True, return_inverse=True)[1:]
        sparse = parts[: len(groups)]
        up, down = (np.maximum.reduceat(side, starts).clip(0) for side in (sparse, -sparse))
        largest = np.where((up**2).sum(axis=0) > (down**2).sum(axis=0), up, -down)
        sparse[sparse != largest[of_feature]] = 0
    return np.asarray(parts)


# The band's shape: which inputs it is wide at. Every shape is sound, so it is chosen to leave few rows unanswered.

_ROUNDS, _DRAWS, _MOST_ROWS = 3, 500, 20_000
_ROWS_FOR_A_FEATURE = 10
_USUAL_RADIUS = 1.3  # times the typical size of an error
_EDGE = 0.5  # a row is near the band's edge if the log of its lead over the band's width is about this small
_CAUTION = 0.02  # so that no direction is given up for want of rows that use it


def shapes_for(fit: LinearFit, features: np.ndarray, groups: tuple[int, ...], threshold: float) -> np.ndarray:
    """One for each pair of classes. Its draws are not those of the radius, which it would otherwise overfit."""
    features, shapes = features[:_MOST_ROWS], []
    errors, scores = np.vstack(normal_errors(fit, _DRAWS, np.random.default_rng(1))), features @ fit.weights
    top_two = np.sort(scores.argsort(axis=1)[:, -2:], axis=1)
    for pair in class_pairs(fit.weights):
        shape, pair_errors = _with_sparse_apart(fit.shape(*pair), len(groups)), gap(errors, *pair)
        is_contest = (top_two == pair).all(axis=1) | (scores.shape[1] == 1)
        leads = np.abs(gap(scores[is_contest], *pair) - logit(threshold))
        for _ in range(_ROUNDS if len(leads) >= _ROWS_FOR_A_FEATURE * len(shape) else 0):
            parts = reachable_part(pair_errors, shape, groups)
            shape = shape @ _improvement(parts, features[is_contest] @ shape, leads, len(groups))
        shapes.append(shape * _typical_size(reachable_part(pair_errors, shape, groups)))  # one radius then suits all
    return np.stack(shapes)


def _with_sparse_apart(shape: np.ndarray, sparse: int) -> np.ndarray:
    """Each sparse weight gets a width of its own: its error σ, given the other weights, times 1 + σ.

    That factor allows for the skew of an estimate that rests on a few events.
    """
    errors, shape = np.linalg.norm(shape[:sparse, :sparse], axis=1), shape.copy()
    shape[:sparse, :sparse] = np.diag(errors * (1 + errors))
    return shape


def _improvement(parts: np.ndarray, shaped: np.ndarray, leads: np.ndarray, sparse: int) -> np.ndarray:
    """A step towards the least product of the radius and the width of the rows near the band's edge.

    With S the second moment of those rows and C that of the errors, tr(M S) tr(M⁻¹ C) is least where M S M = C.
    """
    widths = np.linalg.norm(shaped, axis=1)
    beyond_edge = np.log(leads.clip(1e-12) / (_USUAL_RADIUS * _typical_size(parts) * widths))
    rows, errors = _moment(shaped.T / widths / (1 + (beyond_edge / _EDGE / 2) ** 2) ** 1.5), _moment(parts)
    root = scipy.linalg.cholesky(rows[sparse:, sparse:])
    values, vectors = scipy.linalg.eigh(root @ errors[sparse:, sparse:] @ root.T)
    dense = shape_of(scipy.linalg.solve_triangular(root, vectors * values**0.25))
    # Which of a group's errors is the largest shifts with their widths, so a whole step would overshoot.
    return np.asarray(scipy.linalg.block_diag(np.diag((np.diag(errors) / np.diag(rows))[:sparse] ** 0.125), dense))


def _moment(columns: np.ndarray) -> np.ndarray:
    moment = columns @ columns.T
    return np.asarray(moment / np.diag(moment).mean() + _CAUTION * np.eye(len(moment)))


def _typical_size(parts: np.ndarray) -> float:
    return float(np.sqrt((parts**2).sum(axis=0).mean()))
