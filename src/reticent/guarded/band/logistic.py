"""Logistic regression under a band."""

from functools import cached_property

import numpy as np
import scipy.optimize

from reticent.guarded.band.fit import Uncertifiable, as_errors, gap, inverse_root, root_of, shape_of
from reticent.guarded.families import fit_logistic, logistic_moments, mistakes_needed
from reticent.guarded.gate import MARGINS, winners

# The summed loss is always penalised by half this times the mean squared score. That moves a weight by far less than a
# thousandth of its standard error, and leaves a separated category a finite weight, with a vast error.
_TRACE = 1e-4
_TOLERANCE = 0.05  # standard errors, in each direction
_CELLS_IN_A_BLOCK = 30_000
_LARGEST_SCORE = 40.0  # beyond it, a probability is 0 or 1 but for rounding


class LogisticFit:
    """Without a `ridge`, no feature may follow from the others. It works in coordinates where the penalty is round."""

    def __init__(self, features: np.ndarray, codes: np.ndarray, class_count: int, ridge: float = 0.0) -> None:
        rows, width = features.shape
        self._frame = np.eye(width) if ridge else inverse_root(features.T @ features / rows)
        self._features, self._penalty = features @ self._frame, rows * ridge or _TRACE
        size = width * (class_count if class_count > 2 else 1)
        self._weights = fit_logistic(self._features, codes, self._penalty / rows, size)
        self.weights = self._frame @ self._weights
        self._labels = np.eye(class_count)[codes][:, -self.weights.shape[1] :]
        self._chances = _judged(self._features @ self._weights, self._labels)[0]
        if not ridge and (
            mistakes := int((winners(features @ self.weights, MARGINS) != codes).sum())
        ) < mistakes_needed(size):
            raise Uncertifiable(
                f"the classes are separable, or nearly: {mistakes:,} mistakes on the training rows are too few to "
                f"estimate the error of {size:,} weights"
            )

    @cached_property
    def error_roots(self) -> list[np.ndarray]:
        """The sandwich, and the inverse curvature."""
        residuals = self._chances - self._labels
        spread = logistic_moments(self._features, residuals.shape[1], lambda a, b: residuals[:, a] * residuals[:, b])
        sandwich = self._root @ root_of(len(residuals) * self._root.T @ spread @ self._root)
        frames = np.kron(np.eye(residuals.shape[1]), self._frame)
        return [frames @ sandwich, frames @ self._root]

    def shape(self, first: int, second: int) -> np.ndarray:
        return self._frame @ shape_of(gap(as_errors(self._root, self._weights), first, second).T)

    def refits(self, counts: np.ndarray) -> np.ndarray:
        """All at once, in coordinates where each loss is nearly a round bowl, so that a few passes are enough."""
        fits, (width, scores) = counts.shape[1], self.weights.shape
        # Single precision is twice as quick, and enough. So is a block of rows that stays in the processor's cache.
        parts = (self._features, self._labels[:, :, None], counts[:, None, :])
        cuts = range(rows := _CELLS_IN_A_BLOCK // (fits * scores) + 1, len(counts), rows)
        blocks = list(zip(*(np.split(part.astype(np.float32), cuts) for part in parts), strict=True))

        def weights_at(steps: np.ndarray) -> np.ndarray:
            moves = self._root @ steps.reshape(-1, fits)
            return np.asarray(self._weights[:, :, None] + moves.reshape(scores, width, fits).swapaxes(0, 1))

        def loss(steps: np.ndarray) -> tuple[float, np.ndarray]:
            weights = weights_at(steps)
            value, slopes = self._penalty * np.vdot(weights, weights) / 2, self._penalty * weights
            rounded = weights.reshape(width, -1).astype(np.float32)
            for features, labels, counts in blocks:
                chances, losses = _judged((features @ rounded).reshape(-1, scores, fits), labels)
                value += (losses * counts).sum(dtype=float)
                slopes += (features.T @ ((chances - labels) * counts).reshape(len(counts), -1)).reshape(slopes.shape)
            return value, (self._root.T @ slopes.swapaxes(0, 1).reshape(-1, fits)).ravel()

        start = -loss(np.zeros(self.weights.size * fits))[1]
        found = scipy.optimize.minimize(
            loss, start, jac=True, method="L-BFGS-B", options={"gtol": _TOLERANCE, "ftol": 0, "maxiter": 300}
        )
        if not np.abs(found.jac).max() <= 4 * _TOLERANCE:  # rounding may stop it just short
            raise Uncertifiable("the fits on resampled rows did not converge")
        return np.asarray(self._frame @ np.moveaxis(weights_at(found.x), 2, 0))

    @cached_property
    def _root(self) -> np.ndarray:
        """Of the inverse of the summed loss's curvature."""
        chances = self._chances
        curvature = logistic_moments(
            self._features, chances.shape[1], lambda a, b: chances[:, a] * ((a == b) - chances[:, b])
        )
        return inverse_root(len(chances) * curvature + self._penalty * np.eye(len(curvature)))


def _judged(scores: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The classes' probabilities along axis 1, and each row's loss."""
    if scores.shape[1] == 1:
        totals = 1 + (odds := np.exp(scores.clip(-_LARGEST_SCORE, _LARGEST_SCORE)))
        return odds / totals, np.log(totals) + (scores - _LARGEST_SCORE).clip(0) - labels * scores
    scores = scores - scores.max(axis=1, keepdims=True)
    totals = (odds := np.exp(scores.clip(-_LARGEST_SCORE))).sum(axis=1, keepdims=True)
    return odds / totals, np.log(totals) - (labels * scores).sum(axis=1, keepdims=True)
