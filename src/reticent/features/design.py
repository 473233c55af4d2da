"""The features that a descent runs on: additive ones and, where columns interact, a Gaussian kernel's, whitened."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy

from reticent.features.columns import CategoryEncoding, Encoding, NumberEncoding
from reticent.features.encoding import Encoder
from reticent.features.kernel import closeness, main_directions, spread_landmarks

# Features for a model that adds up one curve, or one table, for each column.
#
# They are scaled by what is expected before any label is seen: mostly a trend in each number, less of a bend, and
# about as much from one column as from another.

_LEAST_VARIANCE = 0.3  # so that a column that is nearly constant is not blown up
_MOST_DENSE = 1500


class AdditiveBasis(NamedTuple):
    matrix: Any  # coordinates by features; sparse if there are very many
    groups: np.ndarray  # of features that are expected to matter alike: a column's trend, its bends, its marks


def additive_basis(encoder: Encoder, points: np.ndarray, column_of: np.ndarray, bend_variance: float) -> AdditiveBasis:
    """`points` are the coordinates of some rows, and `column_of` gives each coordinate's column."""
    blocks: list[np.ndarray] = [np.zeros((0, 0))]
    groups: list[int] = []
    for position, column in enumerate(column for column in encoder.columns if not column.is_wide):
        block, kinds = _block(column, points[:, column_of == position], bend_variance)
        blocks.append(block)
        groups += [2 * position + kind for kind in kinds]
    matrix = (
        scipy.linalg.block_diag(*blocks)
        if len(groups) <= _MOST_DENSE
        else scipy.sparse.csr_array(scipy.sparse.block_diag(blocks))
    )
    return AdditiveBasis(matrix.astype(np.float32), np.array(groups, dtype=np.int64))


def _block(column: Encoding, points: np.ndarray, bend_variance: float) -> tuple[np.ndarray, list[int]]:
    variances, width = points.var(axis=0), points.shape[1]
    scales = np.full(width, max(variances.sum(), _LEAST_VARIANCE) ** -0.5)
    if isinstance(column, CategoryEncoding):
        effective_count = 1 / max(1 - variances.sum(), 0.01)
        return np.diag(scales * effective_count**-0.15), [0] * width
    if not isinstance(column, NumberEncoding):
        return np.diag(scales), [0] * width
    ramps, marks = slice(1, 1 + column.ramp_count), slice(1 + column.ramp_count, width)
    scales[0], scales[marks] = (max(part.sum(), _LEAST_VARIANCE) ** -0.5 for part in (variances[:1], variances[marks]))
    block, height = np.diag(scales), points[:, 0] - points[:, 0].mean()
    trends = height @ points[:, ramps] / max(height @ height, 1e-6)
    left = (points[:, ramps] - np.outer(height, trends)).var(axis=0).sum()
    scale = np.sqrt(bend_variance / max(left, 0.02 * variances[ramps].sum(), 1e-3))
    block[ramps, ramps], block[0, ramps] = scale * np.eye(column.ramp_count), -scale * trends
    return block, [0, *[1] * column.ramp_count, *[0] * (width - marks.start)]


# The features that a descent runs on: additive ones and, where columns interact, a Gaussian kernel's, whitened.

_CONSTANT_FEATURE = 0.2
LANDMARK_GRID = 1024  # steps to a unit of distance, so that distances can be worked out in whole numbers


class Kernel(NamedTuple):
    """Its features are exp(-|coordinates @ metric - landmark|^2) @ mixing."""

    metric: np.ndarray
    landmarks: np.ndarray
    mixing: np.ndarray

    @classmethod
    def fit(
        cls, points: np.ndarray, metric: np.ndarray, gamma: float, size: int, generator: np.random.Generator
    ) -> "Kernel":
        """Nyström features of unit total variance. `gamma` is the sharpness, on rows of unit total variance."""
        metric = metric * np.float32(np.sqrt(gamma / ((points @ metric).var(axis=0).sum() or 1)))
        landmarks = (
            np.rint(spread_landmarks(placed := points @ metric, size, generator) * LANDMARK_GRID) / LANDMARK_GRID
        )
        values, vectors = scipy.linalg.eigh(closeness(landmarks, landmarks), driver="evd")
        mixing = vectors / np.sqrt(np.maximum(values, 0) + 1e-3)
        variance = (closeness(placed[:1000], landmarks) @ mixing).var(axis=0).sum()
        return cls(metric, landmarks, mixing / np.sqrt(variance + np.float32(1e-6)))

    def scaled(self, variance: float) -> "Kernel":
        return self._replace(mixing=self.mixing * np.float32(np.sqrt(variance)))

    def values(self, points: np.ndarray) -> np.ndarray:
        return closeness(points @ self.metric, self.landmarks) @ self.mixing


@dataclass(frozen=True)
class Design:
    """A row's *raw* features are its additive ones, its kernel ones and a constant, all but the last centred."""

    basis: AdditiveBasis
    kernel: Kernel | None
    mean: np.ndarray
    whiten: np.ndarray  # raw features by features
    top_share: float  # of the variance, that the widest feature has

    @classmethod
    def fit(
        cls,
        basis: AdditiveBasis,
        kernel: Kernel | None,
        points: np.ndarray,
        weights: np.ndarray,
        ridge: float,
        size: int,
    ) -> "Design":
        """Directions with less than the `ridge` share of the variance are damped, and only `size` are kept."""
        raw, weights = _uncentred(basis, kernel, points), (weights / weights.mean()).astype(np.float32)
        mean = weights @ raw / len(raw)
        raw = (raw - mean) * np.sqrt(weights)[:, None]
        whiten, top = np.zeros((0, 0)), _CONSTANT_FEATURE**2
        if raw.size:
            variances, directions = main_directions(raw, size)
            variances = np.maximum(variances, 1e-9)
            gains = (variances + max(ridge, 1e-5) * variances.sum()) ** -0.5
            gains /= np.sqrt(variances @ gains**2)
            whiten, top = directions * gains, max(top, float(variances[-1] * gains[-1] ** 2))
        return cls(basis, kernel, mean, scipy.linalg.block_diag(whiten, _CONSTANT_FEATURE).astype(np.float32), top)

    @property
    def groups(self) -> np.ndarray:
        """Of all raw features but the constant."""
        more = 0 if self.kernel is None else self.kernel.mixing.shape[1]
        return np.r_[self.basis.groups, np.full(more, self.basis.groups.max(initial=0) + 1)]

    def raw(self, points: np.ndarray) -> np.ndarray:
        centred = _uncentred(self.basis, self.kernel, points) - self.mean
        return np.column_stack([centred, np.ones(len(points), dtype=np.float32)])

    def unfolded(self, raw_weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The same function as weights on the coordinates, weights on the kernel's values, and intercepts."""
        additive, curved, constant = np.split(raw_weights, [self.basis.matrix.shape[1], -1])
        curved = curved if self.kernel is None else self.kernel.mixing @ curved
        return self.basis.matrix @ additive, curved, constant[0] - self.mean @ raw_weights[:-1]


def _uncentred(basis: AdditiveBasis, kernel: Kernel | None, points: np.ndarray) -> np.ndarray:
    return np.hstack([points @ basis.matrix, *([] if kernel is None else [kernel.values(points)])])
