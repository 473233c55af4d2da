"""Public transformations of text, vectors and images."""

from dataclasses import dataclass
from typing import Any

import cloudpickle
import numpy as np
import scipy  # which loads ndimage when it is first used

from reticent.errors import InputError, describe
from reticent.features.exact import product, snap, unit_rows
from reticent.progress import if_asked, log
from reticent.tables.table import is_sparse_matrix
from reticent.user_code import each_apart, isolated, require_no_memory, require_unshared

# A user's own public feature extractor, such as a pretrained network, for columns of text, vectors or images.


@dataclass(frozen=True)
class Extractor:
    extractor: Any  # it is published, so only copies of it are ever shown a row
    width: int
    keeps_state: bool

    @classmethod
    def fit(cls, extractor: Any, cells: Any) -> "Extractor":
        """`cells` are public or made up. An extractor that has `fit` learns from them and from nothing else."""
        try:
            extractor = cloudpickle.loads(cloudpickle.dumps(extractor))
            if hasattr(extractor, "fit") and hasattr(extractor, "transform"):
                with isolated(0):
                    extractor.fit(cells)
            widths, pickled = [], cloudpickle.dumps(extractor)
            keeps_state = require_unshared(pickled, lambda copy: widths.append(len(_extract(copy, cells, 0))))
            # A vocabulary grows only on words that are new.
            news = ["", "zqxa zqxb", "zqxc zqxd"] if isinstance(cells, list) else _shifted(cells)
            require_no_memory(extractor, lambda row: _extract(cloudpickle.loads(pickled), news, row))
            return cls(extractor, widths[0], keeps_state)
        except Exception as error:
            raise InputError(
                f"The feature extractor fails on trial rows ({describe(error)}). It is given a list of texts or an "
                "array of vectors or images, and must return one vector for each."
            ) from error

    def __call__(self, cells: Any) -> np.ndarray:
        """One row at a time: an extractor that looks across its batch would let one unit move the others."""
        count = len(cells) if isinstance(cells, list) else cells.shape[0]
        vectors, failures = np.zeros((count, self.width), dtype=np.float32), 0

        def extract(copy: Any, row: int) -> np.ndarray:
            return _extract(copy, cells, row).reshape(self.width)

        for row, vector in enumerate(
            each_apart(self.extractor, self.keeps_state, extract, count, "Extracting features")
        ):
            vectors[row] = 0 if vector is None else vector
            failures += vector is None
        if failures:
            log.warning("The feature extractor failed on %s rows, which get zeros.", if_asked(failures, "some"))
        return vectors


def _shifted(cells: Any) -> Any:
    if is_sparse_matrix(cells):
        return scipy.sparse.vstack([cells[:1] * factor for factor in (1, 2, 3)], "csr")
    return np.concatenate([cells[:1] + step for step in (0, 1, 2)])


def _extract(extractor: Any, cells: Any, row: int) -> np.ndarray:
    output = getattr(extractor, "transform", extractor)(cells[row : row + 1].copy())
    return np.asarray(output.toarray() if is_sparse_matrix(output) else output, dtype=np.float32).ravel()


# A fixed description of an image: how strongly it changes in each direction, in each part of a grid.

_DIRECTIONS = 12
_CELLS = 7
_BLUR = 0.4  # of a cell's width
_IMAGES_AT_ONCE = 128


@dataclass(frozen=True)
class GradientOrientations:
    def __call__(self, images: np.ndarray) -> np.ndarray:
        """`images` are rows by height by width, with colour last if there is any."""
        height, width = images.shape[1:3]
        down, across = _pooling(height), _pooling(width)
        described = np.empty((len(images), _DIRECTIONS * _CELLS**2), dtype=np.float32)
        for start in range(0, len(images), _IMAGES_AT_ONCE):
            batch = images[start : start + _IMAGES_AT_ONCE]
            grey = batch.reshape(len(batch), height, width, -1).mean(axis=3)
            maps = _by_direction(np.stack([_upright(image) for image in grey]))
            strips = product(maps.reshape(-1, width), across).reshape(-1, height, _CELLS).transpose(0, 2, 1)
            pooled = product(snap(strips.reshape(-1, height), 1), down).reshape(len(batch), -1)
            described[start : start + _IMAGES_AT_ONCE] = unit_rows(np.sqrt(np.maximum(pooled, 0)))
        return described


def _by_direction(images: np.ndarray) -> np.ndarray:
    """Each pixel's gradient strength, split between the two nearest directions and snapped for each image."""
    down, across = np.gradient(images, axis=(1, 2))
    strength, angle = np.hypot(down, across), np.arctan2(down, across) * (_DIRECTIONS / (2 * np.pi))
    below = np.floor(angle)
    parts = np.stack([strength * (1 - angle + below), strength * (angle - below)], axis=1)
    parts = snap(parts.reshape(len(images), -1), 1).reshape(parts.shape)
    maps = np.zeros((len(images), _DIRECTIONS, *images.shape[1:]))
    np.put_along_axis(maps, np.stack([below, below + 1], axis=1).astype(np.int64) % _DIRECTIONS, parts, axis=1)
    return maps


def _upright(image: np.ndarray) -> np.ndarray:
    """Centre the image's mass and shear away its slant."""
    mass = np.abs(image) / max(np.abs(image).sum(), 1e-9)
    by_row, by_column = mass.sum(axis=1), mass.sum(axis=0)
    rows, columns = np.arange(len(by_row)), np.arange(len(by_column))
    centre = np.array([by_row @ rows, by_column @ columns])
    slant = (rows - centre[0]) @ mass @ (columns - centre[1]) / max(by_row @ (rows - centre[0]) ** 2, 1e-9)
    shear = np.array([[1, 0], [slant, 1]])
    return scipy.ndimage.affine_transform(image, shear, centre - shear @ ((np.array(image.shape) - 1) / 2), order=1)


def _pooling(pixels: int) -> np.ndarray:
    cell = pixels / _CELLS
    offsets = (np.arange(pixels) + 0.5)[:, None] - cell * (np.arange(_CELLS) + 0.5)
    return snap(np.exp(-0.5 * (offsets / (_BLUR * cell)) ** 2), 0)


# A spectral embedding of the public rows' neighbour graph, in which natural clusters become tight.
#
# Any other row is placed at the weighted mean of its nearest public rows, so it depends on no private row but itself.

FEWEST_ROWS = 200
_COMPONENTS = 100
_NEIGHBOURS = 10
_WEIGHTS = np.exp(-2 * np.arange(_NEIGHBOURS) / _NEIGHBOURS)  # nearest first
_ROWS_AT_ONCE = 256


@dataclass(frozen=True)
class GraphEmbedding:
    mean: np.ndarray
    projection: np.ndarray
    anchors: np.ndarray  # the public rows, projected
    places: np.ndarray  # and their places in the embedding

    @classmethod
    def fit(cls, public: np.ndarray, dimensions: int) -> "GraphEmbedding":
        mean = public.mean(axis=0)
        variances, directions = scipy.linalg.eigh(np.atleast_2d(np.cov(public, rowvar=False)))
        variances, directions = np.maximum(variances[-_COMPONENTS:], 0), directions[:, -_COMPONENTS:]
        projection = (directions * (variances + 1e-6 * variances[-1] + 1e-30) ** -0.25).astype(
            np.float32
        )  # half whitened
        anchors = _project(public, mean, projection).astype(np.float32)
        links = _links(_nearest(anchors, anchors, _NEIGHBOURS + 1)[:, 1:], len(anchors))
        graph = links + links.T
        balance = scipy.sparse.diags_array(graph.sum(axis=1) ** -0.5)
        start = np.random.default_rng(0).standard_normal(len(anchors))
        vectors = scipy.sparse.linalg.eigsh(
            balance @ graph @ balance, min(dimensions, len(anchors) // 4), which="LA", tol=1e-6, v0=start
        )[1]
        return cls(mean, projection, anchors, unit_rows(vectors).astype(np.float32))

    def __call__(self, vectors: np.ndarray) -> np.ndarray:
        nearest = _nearest(_project(vectors, self.mean, self.projection), self.anchors, _NEIGHBOURS)
        return unit_rows(_links(nearest, len(self.anchors)) @ self.places)


def _project(vectors: np.ndarray, mean: np.ndarray, projection: np.ndarray) -> np.ndarray:
    return unit_rows(product(snap(vectors - mean, 1), snap(projection, 0)))


def _nearest(points: np.ndarray, anchors: np.ndarray, count: int) -> np.ndarray:
    columns, nearest = snap(anchors, 1).T, np.empty((len(points), count), dtype=np.int64)
    for start in range(0, len(points), _ROWS_AT_ONCE):
        likeness = product(snap(points[start : start + _ROWS_AT_ONCE], 1), columns)
        best = np.argpartition(likeness, -count, axis=1)[:, -count:]
        order = np.argsort(-np.take_along_axis(likeness, best, axis=1), axis=1, kind="stable")
        nearest[start : start + _ROWS_AT_ONCE] = np.take_along_axis(best, order, axis=1)
    return nearest


def _links(nearest: np.ndarray, anchors: int) -> "scipy.sparse.csr_array":
    starts = np.arange(len(nearest) + 1) * _NEIGHBOURS
    return scipy.sparse.csr_array((np.tile(_WEIGHTS, len(nearest)), nearest.ravel(), starts), (len(nearest), anchors))
