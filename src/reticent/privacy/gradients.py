"""The sum of all units' clipped gradients, as integers, computed without any rounding that depends on other units.

Features, weights and residuals are each rounded to a grid on which the matrix products are exact. A row's gradient is
its residual times its features, so its length is the product of their lengths, and clipping is applied to the
rounded values. Adding or removing a unit therefore moves the sum by at most SENSITIVITY, exactly.
"""

import copy
import math
from collections.abc import Callable, Iterable, Iterator
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
import scipy

from reticent.privacy import purposes
from reticent.privacy.dataset import PrivateDataset, RowFunction, by_block, whole_units
from reticent.privacy.workers.cluster import Cluster
from reticent.privacy.workers.processes import cut
from reticent.privacy.workers.scratch import BlockStore
from reticent.progress import in_steps, muted
from reticent.tables import Table
from reticent.tables.units import Units

SENSITIVITY = 2**17
LOGITS = "\0logits"  # the column of a model's outputs; no file's column can have this name
_BLOCK = 2**24 // SENSITIVITY  # so many rows' gradients add up exactly in float32
_FEATURE_GRID = 256
_FEW_OUTPUTS = 4
_IN_CACHE = 250_000  # so many features stay in the cache between the two products that read them
_SLACK = 1 - 1e-3  # covers the float32 rounding of a residual's length and scale

# From logits (outputs by rows) and targets to the loss's slope in each logit. It is a row function too.
Loss = Callable[[np.ndarray, np.ndarray], np.ndarray]


class Examples(NamedTuple):
    """What a row function gives for learning. Each row of `dense` and `wide` together should have length 1 or less."""

    dense: np.ndarray  # float32
    wide: "scipy.sparse.csr_array | None"
    targets: np.ndarray
    weights: np.ndarray  # from 0, for a row that is not learnt from, to 1


class GradientSum:
    """A data set's examples, kept in memory, on disk or on the workers. Weights are features by outputs.

    A unit lies in one block of rows, and each block's sum is an exact integer. So the total is the same to the last
    bit wherever the examples are kept, and that choice may rest on the table's true size.
    """

    def __init__(self, data: PrivateDataset, examples: RowFunction, loss: Loss, *, is_large: bool) -> None:
        self._data, self._build, self._store = data, partial(_blocks, examples, loss, data.unit), BlockStore()
        self._parts = cut(data._range, len(data._range) if is_large or data._cluster else 1)
        self._kept: dict[range, Any] = {}

    def paid(self, share: float, rounds: int, buckets: int | None = None) -> Callable[[np.ndarray, float], np.ndarray]:
        """From weights and a clipping norm to the noisy sum of units' gradients, each of length 1 at most.

        Each round of a large table may read only its next few `buckets`. It pays as if it read them all.
        """
        event, count = self._data._charged()._pay(purposes.GRADIENTS, share, SENSITIVITY, rounds), len(self._parts)
        each = min(buckets or count, count)
        turns = (range(turn * each, (turn + 1) * each) for turn in range(rounds))

        def noisy_sum(weights: np.ndarray, clip: float) -> np.ndarray:
            if (turn := next(turns, None)) is None:
                raise RuntimeError("Every round that was paid for has been taken.")
            parts = [(self._parts[at % count], each == count or at + count < rounds * each) for at in turn]
            with muted(each < count):  # preparing features is then part of every round
                return np.asarray(self._data._noisy(event, self._total(weights, clip, parts)) / SENSITIVITY)

        return noisy_sum

    def close(self) -> None:
        self._kept.clear()
        self._store.close()

    def _total(self, weights: np.ndarray, clip: float, parts: list[tuple[range, bool]]) -> np.ndarray:
        """Each part comes with whether it will be read again."""
        if cluster := self._data._cluster:
            totals = [cluster.start(_total, weights, clip, after=[self._on_workers(cluster, *part)]) for part in parts]
            return sum(cluster.results(totals), np.zeros(weights.shape))
        return _total((block for part in in_steps(parts) for block in self._here(*part)), weights, clip)

    def _here(self, part: range, is_kept: bool) -> Iterable["Gradients"]:
        if part not in self._kept:
            blocks = self._build(self._data._table() if part == self._data._range else self._data._read(part))
            if not is_kept:
                return blocks
            self._kept[part] = list(map(self._store.put, blocks))
        return (get() for get in (self._kept[part] if is_kept else self._kept.pop(part)))

    def _on_workers(self, cluster: Cluster, part: range, is_kept: bool) -> Any:
        build = self._build
        if part not in self._kept:
            self._kept[part] = self._data._started(cluster, lambda rows: list(build(rows)), part.start)
        return self._kept[part] if is_kept else self._kept.pop(part)


def _blocks(examples: RowFunction, loss: Loss, unit: str | None, table: Table) -> Iterator["Gradients"]:
    for block, units in whole_units(table, unit, "Preparing features"):
        yield Gradients(by_block(examples, [block])[0], copy.deepcopy(loss), units)


def _total(blocks: Iterable["Gradients"], weights: np.ndarray, clip: float) -> np.ndarray:
    return sum((block.total(weights, clip) for block in blocks), np.zeros(weights.shape))


class Gradients:
    def __init__(self, examples: Examples, loss: Loss, units: Units | None) -> None:
        dense, wide, self._targets, weights = examples
        np.rint(np.multiply(dense, _FEATURE_GRID, out=dense), out=dense)
        squares = np.einsum("ij,ij->i", dense, dense).astype(np.float64)
        # The sums above, and the logits, are exact only for rows no longer than this; no sound feature map makes one.
        self._longest = 1.5 * _FEATURE_GRID + math.sqrt(dense.shape[1]) / 2
        usable = squares <= self._longest**2
        self._wide = None
        if wide is not None:
            rounded = np.rint(np.clip(np.nan_to_num(wide.data.astype(np.float64)), -1, 1) * _FEATURE_GRID)
            self._wide = scipy.sparse.csr_array((rounded, wide.indices, wide.indptr), wide.shape)
            squares += self._wide.power(2).sum(axis=1)
        dense[~usable], squares[~usable] = 0, 0
        self._dense = dense.astype(np.int16)  # which loses nothing, and halves what each round reads
        self._reach = (usable * _SLACK * SENSITIVITY / np.maximum(np.sqrt(squares), _FEATURE_GRID)).astype(np.float32)
        self._weights = np.clip(np.nan_to_num(weights), 0, 1).astype(np.float32)
        self._loss, self._units = loss, units

    def __sizeof__(self) -> int:  # which decides what is moved, or spilled to disk
        return self._dense.nbytes + self._targets.nbytes + (0 if self._wide is None else 2 * self._wide.data.nbytes)

    def total(self, weights: np.ndarray, clip: float) -> np.ndarray:
        """A residual at least `clip` long counts in full, and a shorter one in proportion."""
        (count, width), total = self._dense.shape, np.zeros(weights.shape[::-1])
        longest = float(np.linalg.norm(weights[:width], axis=0).max())
        grid = (2**24 / self._longest - math.sqrt(width)) / max(longest, 1e-6)
        rounded, step = np.rint(weights[:width].T * grid).astype(np.float32), np.float32(1 / (grid * _FEATURE_GRID))
        # A unit's rows are clipped together, and wide features are not cut up, so both need the whole block at once.
        is_whole = self._units or self._wide is not None
        size = count + 1 if is_whole else _BLOCK * (1 + _IN_CACHE // (_BLOCK * width))
        for rows in (slice(start, start + size) for start in range(0, count, size)):
            dense = self._dense[rows].astype(np.float32)
            logits = np.multiply(rounded @ dense.T, step, order="C")
            if self._wide is not None:
                logits += (self._wide @ (weights[width:] / _FEATURE_GRID)).T.astype(np.float32)
            residuals = self._residuals(logits, rows, dense, clip)
            each = size if self._adds_up_at_once(residuals) else _BLOCK
            for start in range(0, len(dense), each):
                total[:, :width] += residuals[:, start : start + each] @ dense[start : start + each]
            if self._wide is not None:
                total[:, width:] = (self._wide.T @ residuals.T.astype(np.float64)).T
        return total.T

    def _adds_up_at_once(self, residuals: np.ndarray) -> bool:
        """Whether one float32 product over all these rows is exact, as it is while no partial sum reaches 2**24.

        With few outputs, finding that out costs more than the shorter products do.
        """
        if len(residuals) <= _FEW_OUTPUTS:
            return False
        return bool(np.abs(residuals).sum(axis=1).max() * self._longest < 2**24)

    def _residuals(self, logits: np.ndarray, rows: slice, dense: np.ndarray, clip: float) -> np.ndarray:
        """Whole numbers, outputs by rows."""
        residuals = np.asarray(self._loss(logits, self._targets[rows]), dtype=np.float32).reshape(logits.shape)
        residuals = np.where(np.abs(residuals) < 1e15, residuals, 0)
        # NumPy's own sum changes its order of additions with the number of rows.
        lengths = np.sqrt(reduce(np.add, np.square(residuals)))
        scales = self._weights[rows] / np.maximum(lengths, np.float32(max(clip, 1e-6)))
        residuals = np.trunc(residuals * (scales * self._reach[rows]))  # toward zero, which cannot lengthen
        if self._units:
            residuals = np.trunc(residuals * self._unit_scales(self._units, dense, residuals, lengths * scales))
        return np.asarray(residuals)

    def _unit_scales(self, units: Units, dense: np.ndarray, residuals: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """For each row, what brings its unit's gradient within length 1. `lengths` are those of the rows' own."""
        loads = np.bincount(units.of_row, lengths, units.count)  # a bound, by the triangle inequality
        scales, sizes = 1 / np.maximum(loads, 1), np.bincount(units.of_row, minlength=units.count)
        # A unit's rows partly cancel, so its true length is used where that is exact: in few, dense rows.
        if self._wide is None and len(rows := np.flatnonzero(((loads > 1) & (sizes <= _BLOCK))[units.of_row])):
            (owners, places), dense = np.unique(units.of_row[rows], return_inverse=True), dense[rows]
            sums = (scipy.sparse.csr_array((r[rows], (places, np.arange(len(rows))))) @ dense for r in residuals)
            squares = sum(np.square(total, dtype=np.float64).sum(axis=1) for total in sums)
            # Rounding the scaled residuals moves each by less than 1, which may undo some of the cancelling.
            room = _SLACK * SENSITIVITY - sizes[owners] * self._longest * math.sqrt(len(residuals))
            scales[owners] = np.clip(room / np.sqrt(squares + 1), scales[owners], 1)
        return scales.astype(np.float32)[units.of_row]
