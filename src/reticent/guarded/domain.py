"""The inputs that a certificate covers. The domain is fixed on pilot rows, and no query outside it is answered."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import scipy.linalg

from reticent.errors import InputError
from reticent.features.columns import CategoryEncoding, NumberEncoding
from reticent.features.encoding import Encoder
from reticent.features.geometry import closeness, spread_landmarks
from reticent.tables import Column, NumberColumn, Table

_LANDMARKS = 60
_EXTREMES = 5
_ROUNDING = 1e-6


@dataclass(frozen=True)
class Box:
    """Maps any row into [-1, 1] in each coordinate."""

    encoder: Encoder
    kept: np.ndarray
    centres: np.ndarray
    reaches: np.ndarray

    @classmethod
    def fit(cls, encoder: Encoder, declared: Mapping[str, Column | None], pilot: Table) -> "Box":
        """The encoder must hide no cell of these rows. A declared range is taken as it is."""
        columns, extents = [], []
        for encoding in encoder.columns:
            values = np.sort(encoding.plain(pilot), axis=0).astype(np.float64)
            # Few new rows lie further beyond the extremes than the extremes lie beyond their neighbours.
            inner = min(_EXTREMES, (len(values) + 1) // 2)
            extent = 2 * values[[0, -1]] - values[[inner - 1, -inner]]
            if isinstance(encoding, CategoryEncoding):  # the commonest follows from the others
                extent[:, values.sum(axis=0).argmax()] = 0
            elif isinstance(column := declared[encoding.name], NumberColumn) and column.bounds:
                assert isinstance(encoding, NumberEncoding)
                encoding = replace(encoding, knots=np.array(column.bounds), heights=np.zeros(2))
                extent[:, 0] = (encoding.knots - encoding.mean) / encoding.scale
            columns.append(encoding)
            extents.append(extent)
        lows, highs = np.hstack([np.empty((2, 0)), *extents])
        kept = np.flatnonzero(lows < highs)
        if not len(kept):
            raise InputError("No column varies among the pilot rows. Give more rows, or columns that differ.")
        return cls(Encoder(tuple(columns)), kept, (lows + highs)[kept] / 2, (highs - lows)[kept] / 2)

    def __call__(self, table: Table) -> np.ndarray:
        return np.clip(self._unclipped(table), -1, 1)

    def holds(self, table: Table) -> np.ndarray:
        return np.asarray((np.abs(self._unclipped(table)) <= 1 + _ROUNDING).all(axis=1))

    def _unclipped(self, table: Table) -> np.ndarray:
        return np.asarray((self.encoder.matrix(table)[:, self.kept] - self.centres) / self.reaches)

    def centred_on(self, point: np.ndarray) -> "Box":
        """The box that has this point of the old one at its centre, and holds all of the old one."""
        return replace(self, centres=self.centres + point * self.reaches, reaches=self.reaches * (1 + np.abs(point)))


@dataclass(frozen=True)
class Nystrom:
    """A fixed, finite map from the box into the unit ball, whose inner products follow a Gaussian kernel."""

    scale: np.ndarray
    landmarks: np.ndarray
    whitening: np.ndarray

    @classmethod
    def fit(cls, points: np.ndarray) -> "Nystrom":
        scale = 1 / (np.maximum(points.std(axis=0), 0.1) * np.sqrt(2 * points.shape[1]))
        landmarks = spread_landmarks(points[:5000] * scale, _LANDMARKS, np.random.default_rng(0))
        values, vectors = scipy.linalg.eigh(closeness(landmarks, landmarks))
        usable = values > 1e-3
        return cls(scale, landmarks, vectors[:, usable] / np.sqrt(values[usable]))

    def __call__(self, points: np.ndarray) -> np.ndarray:
        features = closeness(points * self.scale, self.landmarks) @ self.whitening
        features = np.column_stack([0.9**0.5 * features, np.full(len(points), 0.1**0.5)])
        return np.asarray(features / np.maximum(np.linalg.norm(features, axis=1, keepdims=True), 1))
