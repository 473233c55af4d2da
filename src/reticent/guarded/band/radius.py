"""How many widths the band must span to hold the ideal model's score at every input (Theorem E)."""

import math
from dataclasses import dataclass

import numpy as np
import scipy.linalg

from reticent.guarded.band.fit import Fit, Uncertifiable, as_errors, class_pairs, gap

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
    def of(cls, fit: Fit, is_resampled: np.ndarray, gamma: float) -> "Errors":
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


def normal_errors(fit: Fit, count: int, generator: np.random.Generator) -> list[np.ndarray]:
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
