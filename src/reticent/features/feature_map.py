"""A design as a row function: quick, and each row's features depend on that row alone, to the last bit."""

from typing import NamedTuple

import numpy as np

from reticent.features.columns import CategoryEncoding, Encoding, NumberEncoding
from reticent.features.design import LANDMARK_GRID, Design, Kernel
from reticent.features.encoding import Encoder
from reticent.features.exact import IntegerMatrix, IntegerRows, product, scale_for, snap, snap_fractions
from reticent.tables import Table

_BLOCK = 512  # rows; a block's kernel values stay in the processor's cache
_SAMPLE, _ROOM = 500, 1.1  # rows somewhat longer than the longest of so many still take the quick way


class FeatureMap:
    """Coordinates times `additive`, plus a kernel's values times their `curved` weights, plus `offset`.

    The `points` are public or synthetic coordinates, like those that it will be given.
    """

    @classmethod
    def of(cls, design: Design, raw_weights: np.ndarray, points: np.ndarray) -> "FeatureMap":
        """A design's raw features times these weights."""
        additive, curved, offset = design.unfolded(raw_weights)
        return cls(points, additive, offset, design.kernel and (design.kernel, curved))

    def __init__(
        self, points: np.ndarray, additive: np.ndarray, offset: np.ndarray, curved: tuple[Kernel, np.ndarray] | None
    ) -> None:
        centre = points[:_SAMPLE].mean(axis=0)
        longest = float(np.linalg.norm(points[:_SAMPLE] - centre, axis=1).max())
        self._scale = np.float32(scale_for(max(_ROOM * longest, 1), points.shape[1]))
        self._centre = np.rint(centre * self._scale) / self._scale  # so that zeros, the commonest values, stay exact
        self._additive, offset = IntegerMatrix.of(additive / self._scale), offset + self._centre @ additive
        self._kernel = curved and _KernelTerm(*curved, self._centre, self._scale)
        self._offset = offset.astype(np.float32)

    def __call__(self, coordinates: np.ndarray) -> np.ndarray:
        features = np.empty((len(coordinates), len(self._offset)), dtype=np.float32)
        for start in range(0, len(coordinates), _BLOCK):
            centred = np.subtract(coordinates[start : start + _BLOCK], self._centre, dtype=np.float32)
            rows = IntegerRows(np.multiply(centred, self._scale, out=centred))
            block = self._additive.after(rows)
            if self._kernel:
                block += self._kernel(rows)
            np.add(block, self._offset, out=features[start : start + _BLOCK])
        return features


class _KernelTerm:
    """Its rows are coordinates less the `centre`, times `scale`."""

    def __init__(self, kernel: Kernel, weights: np.ndarray, centre: np.ndarray, scale: np.float32) -> None:
        # Whitening magnifies any error in the landmarks, so they stay on the grid that they were put on.
        origin = np.rint((placed := centre @ kernel.metric) * LANDMARK_GRID) / LANDMARK_GRID
        landmarks = kernel.landmarks - origin
        grid = min(float(scale_for(np.linalg.norm(landmarks, axis=1).max(), len(origin))), LANDMARK_GRID)
        self._metric, self._shift = IntegerMatrix.of(kernel.metric * (grid / scale)), (placed - origin) * grid
        self._landmarks, self._step = np.rint(landmarks.T * grid).astype(np.float32), np.float32(grid**-2)
        self._heights = np.square(self._landmarks).sum(axis=0) * self._step
        self._weights = snap(weights, 0)

    def __call__(self, rows: IntegerRows) -> np.ndarray:
        placed = self._metric.after(rows)
        whole = IntegerRows(np.add(placed, self._shift, out=placed))
        powers = whole.times(self._landmarks)
        powers *= 2 * self._step
        powers -= self._heights
        powers -= (whole.squares * self._step)[:, None]
        values = np.exp(powers.clip(-40, 0, out=powers), out=powers)
        # It magnifies errors in the values too, so three digits are too few here.
        return product(snap_fractions(values.astype(np.float64)), self._weights).astype(np.float32)


# Coordinates in a form that is small enough to keep for every row, and far quicker to unpack than cells are to read.
#
# A category is kept as its code, and a number's ramps as its position among the knots.


class _Spread(NamedTuple):
    """One packed value, and the coordinates that it becomes."""

    source: int
    start: int
    width: int
    ramp_height: float | None  # None for the marks of categories


class Packing:
    """`row` is any one row of the encoder's columns."""

    def __init__(self, encoder: Encoder, row: Table) -> None:
        self._spreads: list[_Spread] = []
        copied, source, start = [], 0, 0
        for column in (column for column in encoder.columns if not column.is_wide):
            for place in range(_packed(column, row).shape[1]):
                if isinstance(column, CategoryEncoding):
                    self._spreads.append(_Spread(source, start, count := len(column.values), None))
                elif isinstance(column, NumberEncoding) and column.ramp_count and place == 1:
                    self._spreads.append(_Spread(source, start, count := column.ramp_count, column.ramp_height))
                else:
                    copied.append((source, start))
                    count = 1
                source, start = source + 1, start + count
        self._copied, self.width = np.array(copied, dtype=np.int64).reshape(-1, 2).T, start

    def unpacked(self, packed: np.ndarray) -> np.ndarray:
        """The same as the encoder's coordinates, to the last bit."""
        # With a line for each coordinate, every step runs along memory.
        values, lines = np.ascontiguousarray(packed.T), np.empty((self.width, len(packed)), dtype=np.float32)
        lines[self._copied[1]] = values[self._copied[0]]
        for source, start, count, ramp_height in self._spreads:
            own, steps = lines[start : start + count], np.arange(count, dtype=np.float32)[:, None]
            if ramp_height is None:
                own[:] = values[source] == steps
            else:
                np.subtract(values[source], steps, out=own).clip(0, 1, out=own)
                own *= np.float32(ramp_height)
        return lines.T


def packed(encoder: Encoder, table: Table) -> np.ndarray:
    parts = [_packed(column, table) for column in encoder.columns if not column.is_wide]
    return np.hstack([np.empty((len(table), 0), dtype=np.float32), *parts], dtype=np.float32)


def _packed(column: Encoding, table: Table) -> np.ndarray:
    if isinstance(column, CategoryEncoding):
        return column.codes(table)[:, None]
    if not isinstance(column, NumberEncoding):
        return column.coordinates(table)
    height, position, marks = column.placed(table)
    return np.column_stack([height, *[position] * bool(column.ramp_count), *marks])
