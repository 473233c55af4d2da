"""Linear and Gaussian-kernel features of a row, and learning them from public or synthetic rows."""

from dataclasses import dataclass

import numpy as np
import scipy

from reticent.features.exact import fine_product, product, snap, snap_fractions, squared_lengths, unit_rows

# Linear and Gaussian-kernel features of a row.

_BLOCK = 512  # rows; a block's kernel values stay in the processor's cache


@dataclass(frozen=True)
class KernelFeatures:
    """With u = coordinates @ metric, a row's features are

        u @ linear + exp(-|u - landmark|^2) @ curved + offset

    scaled to length 1 if it `is_normalised`. They depend on that row alone, to the last bit.
    """

    metric: np.ndarray
    landmarks: np.ndarray
    linear: np.ndarray
    curved: np.ndarray
    offset: np.ndarray
    is_normalised: bool = True

    def __call__(self, coordinates: np.ndarray, dtype: type = np.float32) -> np.ndarray:
        metric, linear, curved = (snap(part, 0) for part in (self.metric, self.linear, self.curved))
        landmarks = snap(self.landmarks, 1)
        doubled, heights = 2 * landmarks.T, squared_lengths(landmarks)
        features: np.ndarray = np.empty((len(coordinates), len(self.offset)), dtype=dtype)
        for start in range(0, len(coordinates), _BLOCK):
            placed = snap(product(snap(coordinates[start : start + _BLOCK], 1), metric), 1)
            kernel = product(placed, doubled)
            kernel -= heights
            kernel -= squared_lengths(placed)[:, None]
            np.exp(np.clip(kernel, -40, 0, out=kernel), out=kernel)
            # Logits may come from large weights that cancel, which would magnify the rounding of these values.
            block = product(snap_fractions(kernel), curved) if self.is_normalised else fine_product(kernel, curved)
            block += product(placed, linear)
            block += self.offset
            features[start : start + _BLOCK] = unit_rows(block) if self.is_normalised else block
        return features


# Distances and clusters among public or stand-in rows.

_MOST_SOLVED_EXACTLY = 1500  # columns; the work is cubic in them


def squared_distances(points: np.ndarray, others: np.ndarray) -> np.ndarray:
    distances = points @ (-2 * others.T)
    distances += np.einsum("ij,ij->i", points, points)[:, None]
    distances += np.einsum("ij,ij->i", others, others)
    return np.maximum(distances, 0, out=distances)


def closeness(points: np.ndarray, landmarks: np.ndarray) -> np.ndarray:
    distances = squared_distances(points, landmarks)
    np.minimum(distances, 40, out=distances)  # numbers too small for a normal float are slow to multiply
    return np.exp(np.negative(distances, out=distances), out=distances)


def main_directions(centred: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The variances along so many of the widest directions, in rising order, and those directions."""
    if centred.shape[1] <= max(_MOST_SOLVED_EXACTLY, 2 * count):
        variances, directions = scipy.linalg.eigh(centred.T @ centred / len(centred), driver="evd")
        return variances[-count:], directions[:, -count:]
    # Subspace iteration, whose work is linear in the columns.
    span = np.random.default_rng(0).standard_normal((centred.shape[1], count + count // 4), dtype=np.float32)
    for _ in range(3):
        span = scipy.linalg.qr(centred.T @ (centred @ span), mode="economic", check_finite=False)[0]
    variances, directions = main_directions(centred @ span, count)
    return variances, span @ directions


def spread_landmarks(points: np.ndarray, count: int, generator: np.random.Generator) -> np.ndarray:
    """Two rounds of k-means: landmarks need only be spread out, not settled."""
    centres = points[generator.permutation(len(points))[:count]]
    for _ in range(2):
        nearest = squared_distances(points, centres).argmin(axis=1)
        ones = np.ones(len(points), dtype=points.dtype)
        members = scipy.sparse.csr_array((ones, (nearest, np.arange(len(points)))), (len(centres), len(points)))
        centres = (members @ points + 0.01 * centres) / (members.sum(axis=1)[:, None] + 0.01)
    return centres


def cluster_centres(points: np.ndarray, count: int, generator: np.random.Generator) -> np.ndarray:
    from sklearn.cluster import KMeans

    distinct = np.unique(points, axis=0)
    if len(distinct) <= count:
        return distinct
    return KMeans(count, n_init=2, random_state=int(generator.integers(2**31))).fit(points).cluster_centers_


def separation(points: np.ndarray, centres: np.ndarray) -> float:
    """Near 1 if each point is far closer to its own centre than to the next; near 0 if the cuts are arbitrary."""
    if len(centres) < 2:
        return 0.0
    own, next_nearest = np.sqrt(np.sort(squared_distances(points, centres), axis=1)[:, :2]).T
    return float(np.mean(1 - own / np.maximum(next_nearest, 1e-12)))


# Learning kernel features from public or stand-in rows.

_CONSTANT_FEATURE = 0.1


@dataclass(frozen=True)
class Shape:
    size: int  # landmarks, and features kept
    gamma: float  # the kernel's sharpness, on rows of unit total variance
    linear_share: float
    ridge: float  # directions with less than this share of the variance are damped, not blown up


def learn_features(
    points: np.ndarray,
    shape: Shape,
    generator: np.random.Generator,
    metric: np.ndarray | None = None,
    weights: np.ndarray | None = None,
) -> KernelFeatures:
    """Nyström and linear features, whitened on the weighted `points`."""
    if not points.shape[1]:
        nothing = np.zeros((0, 0), dtype=np.float32)
        return KernelFeatures(nothing, nothing, np.zeros((0, 1)), np.zeros((0, 1)), np.ones(1))
    metric = np.eye(points.shape[1], dtype=np.float32) if metric is None else metric
    metric = metric * np.float32(np.sqrt(shape.gamma / ((points @ metric).var(axis=0).sum() or 1)))
    placed = points @ metric
    landmarks = spread_landmarks(placed, shape.size, generator)
    values, vectors = scipy.linalg.eigh(closeness(landmarks, landmarks), driver="evd")
    nystrom = vectors / np.sqrt(np.maximum(values, 0) + 1e-3)

    linear = np.float32(np.sqrt(shape.linear_share / shape.gamma))
    raw = np.hstack([placed * linear, closeness(placed, landmarks) @ nystrom])
    weights = np.ones(len(raw), dtype=np.float32) if weights is None else weights.astype(np.float32)
    mean = weights @ raw / len(raw)
    raw -= mean
    raw *= np.sqrt(weights)[:, None]
    variances, directions = scipy.linalg.eigh(raw.T @ raw / len(raw), driver="evd")
    variances, directions = np.maximum(variances[-shape.size :], 1e-9), directions[:, -shape.size :]
    gains = (variances + max(shape.ridge, 1e-5) * variances.sum()) ** -0.5
    whiten = np.pad(directions * gains / np.sqrt(variances @ gains**2), ((0, 0), (0, 1))).astype(np.float32)
    offset = -mean @ whiten
    offset[-1] = _CONSTANT_FEATURE
    width = placed.shape[1]
    return KernelFeatures(metric, landmarks, linear * whiten[:width], nystrom @ whiten[width:], offset)
