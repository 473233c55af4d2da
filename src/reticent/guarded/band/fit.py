"""What a model with linear scores must offer to be given a certified band."""

import itertools
from typing import Protocol

import numpy as np
import scipy.linalg

FEWEST_ROWS = 20  # of a class or a category, for resampling to show how much they vary


class Uncertifiable(Exception):
    """The message says why the fit's error cannot be estimated."""


class Fit(Protocol):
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
