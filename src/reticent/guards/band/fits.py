"""The models with linear scores that can be given a certified band."""

import itertools
from functools import cached_property
from typing import Protocol

import numpy as np
import scipy.linalg
import scipy.optimize

from reticent.guards.band.basis import CONSTANT
from reticent.guards.gate import MARGINS, winners
from reticent.guards.margin import fit_logistic, logistic_moments, mistakes_needed

# What a model with linear scores must offer to be given a certified band.

FEWEST_ROWS = 20  # of a class or a category, for resampling to show how much they vary


class Uncertifiable(Exception):
    """The message says why the fit's error cannot be estimated."""


class LinearFit(Protocol):
    """Weights are features by scores. Two classes have one score, the second class's log-odds."""

    @property
    def weights(self) -> np.ndarray: ...

    @property
    def error_roots(self) -> list[np.ndarray]:
        """Each R makes R Rᵀ an estimate of the weights' covariance, one score after another.

        The first holds whether or not the model is the true one. The second holds if it is, and is the larger where a
        few rows happen to be fitted too well.
        """

    def shape(self, first: int, second: int) -> np.ndarray:
        """An upper triangular U for which U Uᵀ is roughly the covariance of the gap between two classes' weights.

        It shapes the band. Any invertible one is sound, and a poor one only costs answers.
        """

    def refits(self, counts: np.ndarray) -> np.ndarray:
        """The weights for each column of `counts`, which says how much each row counts."""


def class_pairs(weights: np.ndarray) -> list[tuple[int, int]]:
    return list(itertools.combinations(range(max(2, weights.shape[-1])), 2))


def gap(weights: np.ndarray, first: int, second: int) -> np.ndarray:
    return weights[..., 0] if weights.shape[-1] == 1 else weights[..., second] - weights[..., first]


def as_errors(root: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each column of `root`, laid out as the weights are."""
    return root.T.reshape(-1, *weights.T.shape).swapaxes(1, 2)


def shape_of(root: np.ndarray) -> np.ndarray:
    """The upper triangular U for which U Uᵀ = root rootᵀ. Forming that product would lose its small directions."""
    return np.asarray(scipy.linalg.rq(root, mode="r")[:, -len(root) :])


def inverse_root(precision: np.ndarray) -> np.ndarray:
    """The upper triangular U for which U Uᵀ is the inverse of `precision`."""
    return np.asarray(scipy.linalg.solve_triangular(scipy.linalg.cholesky(precision), np.eye(len(precision))))


def root_of(covariance: np.ndarray) -> np.ndarray:
    """It may be singular."""
    values, vectors = scipy.linalg.eigh(covariance, driver="evd")
    return np.asarray(vectors * np.sqrt(np.maximum(values, 0)))


# Logistic regression under a band.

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


# Gaussian naive Bayes under a band. The classes share their variances, so its log-odds are linear.

_LEAST_VARIANCE = 1e-12  # less is rounding; a number's is about 0.25


class BayesFit:
    """A `ridge` is added to each variance."""

    def __init__(self, features: np.ndarray, codes: np.ndarray, class_count: int, ridge: float = 0.0) -> None:
        self._rows, self._ridge = [np.flatnonzero(codes == code) for code in range(class_count)], ridge
        self._means = np.stack([features[rows, :-1].mean(axis=0) for rows in self._rows])
        self._centred = features[:, :-1] - self._means[codes]
        self._variances = (self._centred**2).mean(axis=0) + ridge
        if self._variances.min() < _LEAST_VARIANCE:
            raise Uncertifiable("a column separates the classes, so the rows do not say how far its weight may be out")
        self.weights = self.refits(np.ones((len(codes), 1)))[0]

    @cached_property
    def error_roots(self) -> list[np.ndarray]:
        """By the delta method: from the rows' own moments, and from those of independent normal features."""
        own, normal = np.zeros((2, self.weights.size, self.weights.size))
        for code, rows in enumerate(self._rows):
            slopes, centred = self._influence(code), self._centred[rows]
            terms = np.column_stack([centred, centred**2 - self._variances, np.ones(len(rows))])
            own += slopes @ (terms.T @ terms) @ slopes.T
            normal += len(rows) * slopes * np.r_[self._variances, 2 * self._variances**2, 1] @ slopes.T
        return [root_of(own), root_of(normal)]

    def shape(self, first: int, second: int) -> np.ndarray:
        return shape_of(gap(as_errors(np.hstack(self.error_roots), self.weights), first, second).T / 2**0.5)

    def refits(self, counts: np.ndarray) -> np.ndarray:
        sizes = np.stack([counts[rows].sum(axis=0, dtype=float) for rows in self._rows])[:, :, None]
        shifts = np.stack([counts[rows].T @ self._centred[rows] for rows in self._rows]) / sizes
        variances = (counts.T @ self._centred**2 - (sizes * shifts**2).sum(axis=0)) / sizes.sum(axis=0) + self._ridge
        means = self._means[:, None] + shifts
        slopes = means / variances.clip(_LEAST_VARIANCE)
        intercepts = np.log(sizes / len(counts)) - (slopes * means).sum(axis=2, keepdims=True) / 2
        weights = np.moveaxis(np.concatenate([slopes, intercepts / CONSTANT], axis=2), 0, 2)
        return np.diff(weights, axis=2) if len(self._rows) == 2 else weights

    def _influence(self, code: int) -> np.ndarray:
        """How a row of this class moves the weights: through its class's mean, the variances and its class's count."""
        width, blocks = len(self._variances), []
        for other, mean in enumerate(self._means):
            own, slopes = (other == code) / len(self._rows[code]), mean / self._variances
            by_mean = own * np.vstack([np.diag(1 / self._variances), -slopes / CONSTANT])
            by_variance = np.vstack([np.diag(-slopes / self._variances), slopes**2 / 2 / CONSTANT]) / len(self._centred)
            blocks.append(np.column_stack([by_mean, by_variance, np.r_[np.zeros(width), own / CONSTANT]]))
        return np.asarray(blocks[1] - blocks[0] if len(blocks) == 2 else np.vstack(blocks))
