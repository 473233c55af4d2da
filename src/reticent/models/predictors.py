"""What turns a student's encoded rows into probabilities, or into a number."""

import math
from dataclasses import dataclass, replace

import numpy as np
import scipy

from reticent.features.encoding import Encoder
from reticent.features.exact import product, snap, snap_fractions
from reticent.features.kernel import KernelFeatures
from reticent.learners.fitting import Fitted, rows_of
from reticent.learners.regressors import FittedRegressor
from reticent.tables import Table
from reticent.user_code import each_apart, one_thread


@dataclass(frozen=True)
class KernelModel:
    """The built-in model. Its logits add up a term for each column and, if it has `features`, a kernel's."""

    features: KernelFeatures | None
    weights: np.ndarray  # features by classes
    intercepts: np.ndarray
    wide_weights: np.ndarray | None = None  # for the encoder's wide columns
    additive: np.ndarray | None = None  # coordinates by classes
    bends: np.ndarray | None = None  # for two classes: knots in the log-odds, and under them what is added there

    def logits(self, encoder: Encoder, table: Table) -> np.ndarray:
        return self.logits_at(encoder.coordinates(table), None if self.wide_weights is None else encoder.wide(table))

    logits_apart = logits  # its arithmetic already keeps rows apart

    def terms_at(self, coordinates: np.ndarray) -> np.ndarray:
        """The logits, but for the wide columns and the bends."""
        logits = np.tile(self.intercepts.astype(np.float64), (len(coordinates), 1))
        if self.features:
            features = self.features(coordinates, np.float64)
            rounded = snap_fractions(features) if self.features.is_normalised else snap(features, 1)
            logits += product(rounded, snap(self.weights, 0))
        if self.additive is not None:
            logits += product(snap(coordinates, 1), snap(self.additive, 0))
        return logits

    def logits_at(self, coordinates: np.ndarray, wide: "scipy.sparse.csr_array | None") -> np.ndarray:
        logits = self.terms_at(coordinates)
        if wide is not None:
            logits += wide @ self.wide_weights
        if self.bends is not None:
            logits[:, 1] += np.interp(logits[:, 1] - logits[:, 0], *self.bends)
        return logits

    def probabilities(self, encoder: Encoder, table: Table) -> np.ndarray:
        logits = self.logits(encoder, table)
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        return np.asarray(odds / odds.sum(axis=1, keepdims=True))

    def bend_ramps(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The bends as ramps in the log-odds: where each starts, how wide it is, and what it adds to each logit."""
        assert self.bends is not None
        knots, heights = self.bends
        return knots[:-1], np.diff(knots), np.outer(np.diff(heights), [0, 1])

    def mixed(self, matrix: np.ndarray) -> "KernelModel":
        """The model whose logits are these times the matrix. It must have no bends yet."""
        assert self.bends is None
        parts = {name: getattr(self, name) for name in ("weights", "intercepts", "wide_weights", "additive")}
        return replace(self, **{name: part @ matrix for name, part in parts.items() if part is not None})

    def reversed(self) -> "KernelModel":
        """With its two classes in the other order."""
        negated = replace(self, bends=None).mixed(-np.eye(2))
        return replace(negated, bends=None if self.bends is None else -self.bends[:, ::-1])

    def adjusted(self, scale: float, shift: np.ndarray) -> "KernelModel":
        """The model whose logits are `scale` times these, plus `shift`."""
        scaled = replace(self, bends=None).mixed(scale * np.eye(len(shift)))
        bends = None if self.bends is None else scale * self.bends + [[shift[1] - shift[0]], [0]]
        return replace(scaled, intercepts=scaled.intercepts + shift, bends=bends)


@dataclass(frozen=True)
class LearnerModel:
    name: str
    fitted: Fitted
    wants_frame: bool
    class_count: int
    keeps_state: bool = False  # whether answering changes it

    def probabilities(self, encoder: Encoder, table: Table) -> np.ndarray:
        return self.fitted.probabilities(encoder.inputs(table, as_frame=self.wants_frame), self.class_count)

    def reversed(self) -> "LearnerModel":
        """With its two classes in the other order."""
        return replace(self, fitted=replace(self.fitted, seen=1 - self.fitted.seen))

    def probabilities_apart(self, encoder: Encoder, table: Table) -> np.ndarray:
        """For private rows, of which a learner might mix or remember some. A failure is NaN."""
        inputs = encoder.inputs(table, as_frame=self.wants_frame)

        def ask(copy: Fitted, row: int) -> np.ndarray:
            return copy.probabilities(rows_of(inputs, np.array([row])), self.class_count)[0]

        with one_thread():
            found = list(each_apart(self.fitted, self.keeps_state, ask, len(table), "Scoring held-out rows"))
        unknown = np.full(self.class_count, np.nan)
        return np.array([unknown if row is None else row for row in found]).reshape(len(table), self.class_count)


@dataclass(frozen=True)
class RegressorModel:
    """The user's regressor. Like the built-in model of a number, it has one logit."""

    name: str
    fitted: FittedRegressor
    wants_frame: bool
    keeps_state: bool = False

    def logits(self, encoder: Encoder, table: Table) -> np.ndarray:
        if not len(table):
            return np.zeros((0, 1))
        return self.fitted.values(encoder.inputs(table, as_frame=self.wants_frame))[:, None]

    def logits_apart(self, encoder: Encoder, table: Table) -> np.ndarray:
        """For private rows, of which a learner might mix or remember some. A failure is NaN."""
        inputs = encoder.inputs(table, as_frame=self.wants_frame)

        def ask(copy: FittedRegressor, row: int) -> float:
            return float(copy.values(rows_of(inputs, np.array([row])))[0])

        with one_thread():
            found = list(each_apart(self.fitted, self.keeps_state, ask, len(table), "Scoring held-out rows"))
        return np.array(found, dtype=float).reshape(len(table), 1)


# The model that can be printed: a curve or a table of points for each column, which add up.

POINTS_TO_DOUBLE = 20  # the odds
POINTS_IN_A_LOGIT = POINTS_TO_DOUBLE / math.log(2)


@dataclass(frozen=True)
class Scorecard(KernelModel):
    """It has only `additive` weights. The last logit never falls along an `increasing` column, nor rises along a
    `decreasing` one.
    """

    name = "scorecard"
    increasing: tuple[str, ...] = ()
    decreasing: tuple[str, ...] = ()

    def reversed(self) -> "Scorecard":
        card = super().reversed()
        assert isinstance(card, Scorecard)
        return replace(card, increasing=self.decreasing, decreasing=self.increasing)

    def logits_at(self, coordinates: np.ndarray, wide: "scipy.sparse.csr_array | None") -> np.ndarray:
        # A sparse product adds each row's terms in order, so rounding cannot break a monotone curve.
        return np.asarray(scipy.sparse.csr_array(coordinates.astype(np.float64)) @ self.additive + self.intercepts)
