"""Linear scores, with the width of each query's band."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from reticent.features.encoding import Encoder
from reticent.guarded.band.basis import Basis
from reticent.guarded.band.fit import class_pairs
from reticent.guarded.gate import MARGINS
from reticent.guarded.support import Support
from reticent.tables import Table

_BLOCK = 4096  # rows; their features stay in the processor's cache


@dataclass(frozen=True)
class BandScorer:
    basis: Basis
    weights: np.ndarray  # features by scores
    # A query's width is the length of its features times one of these upper triangular matrices. There is one for
    # each pair of classes, or one for all.
    shapes: np.ndarray
    kind: str = MARGINS
    estimator = None

    @property
    def inputs(self) -> Encoder:
        return self.basis.encoder

    @property
    def support(self) -> Support | None:
        return self.basis.support

    @property
    def identity(self) -> bytes:
        return self.weights.tobytes() + self.shapes.tobytes()

    def scores(self, table: Table) -> np.ndarray:
        return np.asarray(self.basis(table) @ self.weights)

    def readings(self, table: Table) -> np.ndarray:
        features, has_evidence = self.basis.with_evidence(table)
        readings = np.vstack([self.read(features[at : at + _BLOCK]) for at in range(0, max(len(table), 1), _BLOCK)])
        readings[~has_evidence, -1] = np.inf
        return readings

    def read(self, features: np.ndarray) -> np.ndarray:
        scores = features @ self.weights
        if len(self.shapes) == 1:
            return np.column_stack([scores, _lengths(features, self.shapes[0])])
        # The winner must clear every rival's band. Each is restated as a width on its lead over the runner-up.
        winners, widths = scores.argmax(axis=1), np.empty(len(scores))
        for winner, (rivals, shapes) in enumerate(self._contests):
            rows = np.flatnonzero(winners == winner)
            own = features.take(rows, axis=0).T  # a column for each query, so that the sums run along memory
            by_class, shaped = scores.take(rows, axis=0).T, (shapes @ own).reshape(len(rivals), *own.shape)
            leads = by_class[winner] - by_class[rivals]
            shares = np.divide(leads.min(axis=0), leads, out=np.ones_like(leads), where=leads > 0)
            widths[rows] = (shares * np.sqrt(np.einsum("ijk,ijk->ik", shaped, shaped))).max(axis=0)
        return np.column_stack([scores, widths])

    @cached_property
    def _contests(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each class, its rivals, and the transposed shapes of those pairs, one below another."""
        pairs, contests = np.array(class_pairs(self.weights)), []
        for winner in range(self.weights.shape[1]):
            is_in = (pairs == winner).any(axis=1)
            contests.append((pairs[is_in].sum(axis=1) - winner, np.vstack(self.shapes[is_in].swapaxes(1, 2))))
        return contests


def _lengths(features: np.ndarray, shape: np.ndarray) -> np.ndarray:
    shaped = features @ shape
    return np.asarray(np.sqrt(np.einsum("ij,ij->i", shaped, shaped)))
