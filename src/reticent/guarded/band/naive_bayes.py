"""Gaussian naive Bayes under a band. The classes share their variances, so its log-odds are linear."""

from functools import cached_property

import numpy as np

from reticent.guarded.band.basis import CONSTANT
from reticent.guarded.band.fit import Uncertifiable, as_errors, gap, root_of, shape_of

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
