"""No response where the score's lead is within α widths of the decision threshold."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np
from scipy.special import logit

from reticent.features.encoding import Encoder
from reticent.guards.band.basis import BandFeatures
from reticent.guards.band.fits import class_pairs
from reticent.guards.calibration import GateSettings, with_evidence
from reticent.guards.gate import BAND, MARGINS, MarginGate, confidence, margins
from reticent.guards.support import Support
from reticent.privacy.noise import Entropy
from reticent.tables import Table

_PAST_ROUNDING = 1 - 1e-4


@dataclass(frozen=True)
class BandGate:
    """A reading is a row's scores and then their width. In units of that width, this is the margin gate.

    The width is infinite where the fit has no evidence.
    """

    name: ClassVar[str] = BAND
    kind: str
    alpha: float
    tau: float = 0.0
    threshold: float = 0.5  # the probability from which the second of two classes wins

    @classmethod
    def aimed(cls, kind: str, readings: np.ndarray, aim: GateSettings) -> "BandGate":
        """As wide as the no-response rate allows, where no certificate sets the width."""
        gate, (known, aim) = cls(kind, 0.0, threshold=aim.threshold), with_evidence(readings, aim)
        return replace(gate, alpha=gate.alpha_for(known, aim.rate))

    @property
    def rule(self) -> str:
        boundary = "the decision boundary" if self.threshold == 0.5 else f"the threshold of {self.threshold:g}"
        rule = f"It answers only if the score is clear of {boundary}, by more where the model is less certain."
        if self.tau:
            return f"{rule} Scores get noise first, so asking again may change the answer."
        return f"{rule} A repeated query gets the same answer."

    @property
    def identity(self) -> bytes:
        return repr(self).encode()

    def leads(self, readings: np.ndarray) -> np.ndarray:
        return np.asarray((margins(readings[:, :-1], self.kind) - logit(self.threshold)) / readings[:, -1:])

    def noisy(self, readings: np.ndarray, entropy: Entropy) -> np.ndarray:
        """Only margins get noise. No noise is enough for a row without evidence, so its score says nothing."""
        if not self.tau:
            return readings
        leads, widths = MarginGate(MARGINS, self.alpha, self.tau).noisy(self.leads(readings), entropy), readings[:, -1:]
        return np.hstack([leads * np.nan_to_num(widths, posinf=0) + logit(self.threshold), widths])

    def codes(self, readings: np.ndarray) -> np.ndarray:
        return MarginGate(MARGINS, self.alpha, self.tau).codes(self.leads(readings))

    def by_class(self, readings: np.ndarray) -> np.ndarray:
        return MarginGate(self.kind, self.alpha, self.tau).by_class(readings[:, :-1])

    def alpha_for(self, readings: np.ndarray, no_response: float) -> float:
        """Nearly the widest band that leaves at most this share unanswered. No row is so near that rounding decides."""
        return _PAST_ROUNDING * float(
            np.quantile(confidence(self.leads(readings), MARGINS), no_response, method="lower")
        )


# Linear scores, with the width of each query's band.

_BLOCK = 4096  # rows; their features stay in the processor's cache


@dataclass(frozen=True)
class BandScorer:
    basis: BandFeatures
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
